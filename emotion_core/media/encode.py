"""Encoding frames as browser-compatible H.264, preserving their timestamps."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from emotion_core.media.audio_muxer import AudioMuxer
from emotion_core.media.container import open_container
from emotion_core.media.frame import BT709_COLORSPACE, Frame
from emotion_core.media.video import Video
from emotion_core.storage.files import write_atomically

_TIME_BASE = Fraction(1, 90_000)
_BT601_COLORSPACE = 6


def encode_video(
    video: Video,
    frames: Iterable[Frame],
    path: Path,
    start: float = 0.0,
    scale: float = 1.0,
    preset: str = "veryfast",
) -> None:
    """Write `frames` to an MP4 at `path`, with the audio of `video`. Time `start` becomes 0."""
    width, height = (max(2, int(side * scale) // 2 * 2) for side in video.size_wh)
    with (
        write_atomically(path) as temporary_path,
        av.open(
            str(temporary_path), "w", "mp4", container_options={"movflags": "faststart"}
        ) as output,
        open_container(video.path) as source,
    ):
        stream = output.add_stream(
            "libx264", rate=Fraction(1 / video.frame_interval).limit_denominator(1001)
        )
        codec = stream.cctx
        # A short GOP without B-frames makes backward seeks fast.
        codec.options = {"preset": preset, "crf": "22", "g": "30", "bf": "0"}
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.time_base = stream.time_base = _TIME_BASE
        codec.colorspace = BT709_COLORSPACE if video.is_bt709 else _BT601_COLORSPACE
        codec.color_range = ColorRange.MPEG
        codec.thread_type = "AUTO"
        audio = AudioMuxer(source, output, video.origin + start)
        colorspace = Colorspace.ITU709 if video.is_bt709 else Colorspace.ITU601
        reformatter, pts = VideoReformatter(), -1
        for frame in frames:
            picture = frame.picture
            if not isinstance(picture, av.VideoFrame):
                picture = av.VideoFrame.from_ndarray(picture, "bgr24")
            picture = reformatter.reformat(
                picture, width, height, "yuv420p", dst_colorspace=colorspace, dst_color_range="MPEG"
            )
            pts = max(pts + 1, round((frame.time - start) / _TIME_BASE))
            picture.pts, picture.time_base, picture.pict_type = pts, _TIME_BASE, PictureType.NONE
            picture.duration = round(video.frame_interval / _TIME_BASE)
            output.mux(stream.encode(picture))
            audio.write_until(frame.time - start + video.frame_interval)
        output.mux(stream.encode(None))
