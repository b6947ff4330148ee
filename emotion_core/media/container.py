"""Opening a media container, selecting its streams, and demuxing on a monotonic clock."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import av
from av import AVRational
from av.container import InputContainer
from av.stream import Disposition, Stream

from emotion_core.errors import MienError
from emotion_core.media.timestamps import parse_time

# No playlist formats: they make FFmpeg open other files and URLs.
_FORMATS = "mov,matroska,mpegts,mpeg,avi,flv,asf,ogg,mxf,gif,h264,hevc,ivf,mp3,wav,flac,aac"
_IMAGE_CODECS = ("mjpeg", "png", "bmp", "webp", "gif")
# In a broadcast stream a longer forward jump is a clock reset, as FFmpeg also assumes.
_MAX_GAP_S = 10
_MAX_REORDERED_FRAMES = 8
_MIN_FRAME_RATE, _MAX_FRAME_RATE, _DEFAULT_FRAME_RATE = 0.01, 240, 30


def open_container(path: Path, name: str | None = None) -> InputContainer:
    name = name or path.name
    if not path.is_file():
        cause = "a directory, not a video" if path.is_dir() else "no such file"
        raise MienError(f"{name}: {cause}")
    if not path.stat().st_size:
        raise MienError(f"{name}: the file is empty")
    try:
        return av.open(f"file:{path.resolve()}", container_options={"format_whitelist": _FORMATS})
    except av.FFmpegError as error:
        raise MienError(f"{name}: not a video, or cut off before its index was written") from error


def select_video_stream(container: InputContainer, name: str) -> av.VideoStream:
    """Return the default video stream, or else the first. Cover pictures are passed over."""
    streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    if not streams:
        raise MienError(f"{name}: there is no video in this file, only sound or data")
    streams = [stream for stream in streams if stream.cctx is not None]
    if not streams:
        raise MienError(f"{name}: no decoder for this video's codec")

    def rank_stream(stream: av.VideoStream) -> tuple[bool, ...]:
        # Matroska can store a cover picture as an ordinary track with one frame.
        duration = read_stated_duration(container, stream) or math.inf
        is_still = stream.frames == 1 or duration < 1.5 * estimate_frame_interval(stream)
        return (
            stream.cctx.width > 0 and not is_still,
            Disposition.default in stream.disposition,
            stream.cctx.codec.canonical_name not in _IMAGE_CODECS,
        )

    return max(streams, key=rank_stream)


def select_audio_stream(container: InputContainer) -> av.AudioStream | None:
    """Return the default audio stream, or else the first, of those that can be decoded."""
    streams = [s for s in container.streams.audio if s.cctx and s.cctx.rate and s.time_base]
    return max(streams, key=lambda stream: Disposition.default in stream.disposition, default=None)


def estimate_frame_interval(stream: av.VideoStream) -> float:
    """Return the nominal seconds between frames."""
    rate = float(stream.average_rate or stream.guessed_rate or 0)
    return 1 / (rate if _MIN_FRAME_RATE <= rate <= _MAX_FRAME_RATE else _DEFAULT_FRAME_RATE)


def read_stated_duration(container: InputContainer, stream: av.VideoStream) -> float | None:
    """Return the stream's duration according to the header. Other streams may be longer."""
    start = float((stream.start_time or 0) * (stream.time_base or 0))
    if container.format.name.startswith("matroska"):
        with suppress(MienError):  # the tag holds the end time
            return parse_time(stream.metadata.get("DURATION", "")) - start
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return container.duration / av.time_base - start if container.duration else None


def allows_discontinuities(container: InputContainer) -> bool:
    """Whether this is a broadcast format, whose timestamps may restart anywhere."""
    return av.format.Flags.ts_discont in av.format.Flags(container.format.flags)


@dataclass
class StreamClock:
    """Removes the discontinuities from a stream's timestamps."""

    time_base: AVRational
    packet_interval: float
    allows_resets: bool
    stated_end: float = math.inf  # a later timestamp is corrupt, not a gap
    offset: float = 0.0  # seconds added to the stored timestamps
    last: float | None = None  # the latest packet's corrected time
    jump_times: list[float] = field(default_factory=list)  # on the corrected clock
    has_read_error: bool = False

    def update(self, packet: av.Packet) -> None:
        timestamp = packet.dts if packet.dts is not None else packet.pts
        if timestamp is None:
            return
        reorder_window = _MAX_REORDERED_FRAMES * self.packet_interval
        max_gap = max(_MAX_GAP_S, reorder_window)
        display_time = float((packet.pts or timestamp) * self.time_base)
        time = float(timestamp * self.time_base)
        if self.allows_resets and abs(display_time - time) > max_gap:
            packet.pts = timestamp  # one of the two is corrupt; a jump in either is removed below
        time += self.offset
        if self.last is not None:
            # Where only display times are stored, reordered frames make time step backward.
            is_decode_order = self.allows_resets and packet.dts is not None
            tolerance = self.packet_interval if is_decode_order else max(1.0, reorder_window)
            is_plausible_gap = not self.allows_resets and time <= self.stated_end
            if time < self.last - tolerance or (
                time > self.last + max_gap and not is_plausible_gap
            ):
                self.offset += self.last + self.packet_interval - time
                time = self.last + self.packet_interval
                self.jump_times.append(time)
        self.last = time


def create_clock(container: InputContainer, stream: av.VideoStream) -> StreamClock:
    stated_end = math.inf
    if container.duration:
        stated_end = (container.duration + abs(container.start_time or 0)) / av.time_base
    time_base = stream.time_base or AVRational(1, 1000)
    interval = estimate_frame_interval(stream)
    return StreamClock(time_base, interval, allows_discontinuities(container), stated_end)


def iter_packets(
    container: InputContainer, stream: Stream, clock: StreamClock
) -> Iterator[av.Packet]:
    """Yield the stream's packets in file order with corrected timestamps, up to a read error."""
    try:
        for packet in container.demux(stream):
            if packet.size:
                clock.update(packet)
                yield shift_timestamps(packet, clock.offset)
    except av.FFmpegError:
        clock.has_read_error = True
    except IndexError:  # PyAV raises it at the end of a file in which a stream appeared midway
        return


def shift_timestamps(packet: av.Packet, seconds: float) -> av.Packet:
    """Add `seconds` to the packet's timestamps, in place."""
    if seconds and packet.time_base:
        ticks = round(seconds / packet.time_base)
        packet.pts = None if packet.pts is None else packet.pts + ticks
        packet.dts = None if packet.dts is None else packet.dts + ticks
    return packet
