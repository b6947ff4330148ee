"""Copying a video's audio into an output container, interleaved with the video packets."""

from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
from av.container import InputContainer, OutputContainer

from emotion_core.media.container import (
    StreamClock,
    allows_discontinuities,
    iter_packets,
    select_audio_stream,
    shift_timestamps,
)

# Per output format: the codecs that browsers play, and the encoder for all others.
_CODECS = {"mp4": (("aac", "mp3"), "aac"), "webm": (("opus", "vorbis"), "libopus")}
_SAMPLE_RATE = 48_000
_PACKET_INTERVAL_S = 0.03


class AudioMuxer:
    """`origin` is the source timestamp that becomes 0. A source without audio writes nothing."""

    def __init__(self, source: InputContainer, output: OutputContainer, origin: float) -> None:
        self._output = output
        self._packets: Iterator[av.Packet] = iter(())
        self._last_time = -1.0
        stream = select_audio_stream(source)
        if stream is None:
            return
        clock = StreamClock(stream.time_base, _PACKET_INTERVAL_S, allows_discontinuities(source))
        shifted = (shift_timestamps(p, -origin) for p in iter_packets(source, stream, clock))
        packets = (p for p in shifted if p.pts is not None and p.pts + (p.duration or 0) > 0)
        browser_codecs, encoder = _CODECS[output.format.name]
        if stream.cctx.codec.canonical_name in browser_codecs:
            self._stream: av.AudioStream = output.add_stream_from_template(stream)
            self._packets = packets
        else:
            output_stream = output.add_stream(encoder, rate=_SAMPLE_RATE, layout="stereo")
            self._stream = cast(av.AudioStream, output_stream)
            self._packets = self._transcode_packets(stream, packets)

    def write_until(self, time: float) -> None:
        while self._last_time < time and (packet := next(self._packets, None)) is not None:
            packet_time = float((packet.pts or 0) * (packet.time_base or 0))
            if packet_time > self._last_time + 1e-3:  # muxers require increasing timestamps
                packet.stream, self._last_time = self._stream, packet_time
                self._output.mux(packet)

    def _transcode_packets(
        self, source: av.AudioStream, packets: Iterator[av.Packet]
    ) -> Iterator[av.Packet]:
        resamplers: dict[object, av.AudioResampler] = {}  # a broadcast can change its layout
        for packet in packets:
            position = round((packet.pts or 0) * (packet.time_base or 0) * _SAMPLE_RATE)
            try:
                frames = source.cctx.decode(packet)
            except av.FFmpegError:
                continue
            for frame in frames:
                key = (frame.format.name, frame.layout.name, frame.sample_rate)
                if key not in resamplers:
                    resamplers[key] = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE)
                frame.pts = None
                for resampled in resamplers[key].resample(frame):
                    resampled.pts, resampled.time_base = position, Fraction(1, _SAMPLE_RATE)
                    position += resampled.samples
                    yield from self._stream.encode(resampled)
        yield from self._stream.encode(None)
