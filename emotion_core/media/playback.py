"""Creating a browser-compatible copy of a video, on the same clock as its analysis."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import av

from emotion_core.media.audio_muxer import AudioMuxer
from emotion_core.media.container import (
    create_clock,
    iter_packets,
    open_container,
    select_video_stream,
    shift_timestamps,
)
from emotion_core.media.encode import encode_video
from emotion_core.media.frame import Frame
from emotion_core.media.video import Video
from emotion_core.storage.files import write_atomically

# HEVC and AV1 play only in some browsers, so they are transcoded.
_CONTAINER_BY_CODEC = {"h264": "mp4", "vp8": "webm", "vp9": "webm"}
_MAX_SHORT_SIDE = 720


class _RemuxError(Exception):
    """The packets cannot be copied without decoding."""


def find_playback(directory: Path) -> Path | None:
    return next(directory.glob("playback.*"), None)


def create_playback(
    video: Video, directory: Path, on_progress: Callable[[float], None], remux: bool = True
) -> Path:
    """Remux if browsers display the stream correctly, else transcode. Progress is in seconds.

    Pass `remux=False` for a file that is damaged or that changes its format midway.
    """
    if remux and video.is_remuxable and video.codec in _CONTAINER_BY_CODEC:
        path = directory / f"playback.{_CONTAINER_BY_CODEC[video.codec]}"
        with suppress(av.FFmpegError, _RemuxError):
            _remux_video(video, path, on_progress)
            return path

    def iter_frames() -> Iterator[Frame]:
        for frame in video.frames():
            on_progress(frame.time)
            yield frame

    path, scale = directory / "playback.mp4", min(1.0, _MAX_SHORT_SIDE / min(video.size_wh))
    encode_video(video, iter_frames(), path, scale=scale, preset="superfast")
    return path


def _remux_video(video: Video, path: Path, on_progress: Callable[[float], None]) -> None:
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with (
        write_atomically(path) as temporary_path,
        av.open(str(temporary_path), "w", path.suffix[1:], container_options=options) as output,
        open_container(video.path) as video_source,
        open_container(video.path) as audio_source,
    ):
        stream = select_video_stream(video_source, video.path.name)
        output_stream = output.add_stream_from_template(stream)
        clock = create_clock(video_source, stream)
        audio = AudioMuxer(audio_source, output, video.origin)
        for index, packet in enumerate(iter_packets(video_source, stream, clock)):
            if packet.pts is None or packet.is_corrupt or (index == 0 and not packet.is_keyframe):
                raise _RemuxError
            shift_timestamps(packet, -video.origin).stream = output_stream
            time = float((packet.pts or 0) * clock.time_base)
            output.mux(packet)
            audio.write_until(time + video.frame_interval)
            on_progress(time)
