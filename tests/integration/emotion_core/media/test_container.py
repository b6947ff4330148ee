import av
import pytest
from av.stream import Disposition

from emotion_core import Video
from emotion_core.media.playback import create_playback
from tests.support.clips import (
    HEIGHT,
    WIDTH,
    create_tone,
    draw_numbered_frame,
    measure_loudness,
    read_frame_number,
)


def add_video_stream(output, scale, is_default, codec="libx264"):
    stream = output.add_stream(codec, rate=25)
    stream.cctx.width, stream.cctx.height = scale * WIDTH, scale * HEIGHT
    stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    stream.disposition = Disposition.default if is_default else Disposition(0)
    return stream


def encode_numbers(output, stream, numbers):
    for index, number in enumerate(numbers):
        picture = draw_numbered_frame(number, stream.cctx.width, stream.cctx.height)
        frame = av.VideoFrame.from_ndarray(picture, "bgr24")
        frame.pts = index
        output.mux(stream.encode(frame))
    output.mux(stream.encode(None))


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_default_streams_are_analysed_and_played(tmp_path, suffix):
    path = tmp_path / f"cameras{suffix}"
    with av.open(str(path), "w") as output:
        other_camera = add_video_stream(output, 2, is_default=False)
        main_camera = add_video_stream(output, 1, is_default=True)
        silence, tone = (output.add_stream("aac", rate=48000, layout="stereo") for _ in range(2))
        tone.disposition = Disposition.default
        encode_numbers(output, other_camera, [255] * 20)
        encode_numbers(output, main_camera, range(20))
        for stream, amplitude in ((silence, 0), (tone, 0.5)):
            for index in range(36):
                output.mux(stream.encode(create_tone(1024 * index, amplitude)))
    playback = create_playback(Video(path), tmp_path, lambda _: None)
    for video in (Video(path), Video(playback)):
        assert [read_frame_number(frame) for frame in video.frames()] == list(range(20))
    assert measure_loudness(playback)[1] > 0.2


@pytest.mark.parametrize("codec", ["mjpeg", "libx264"])
@pytest.mark.parametrize("is_default", [False, True])
def test_cover_picture_stored_as_a_track_is_skipped(tmp_path, codec, is_default):
    with av.open(str(tmp_path / "cover.mkv"), "w") as output:
        cover = add_video_stream(output, 3, is_default, codec)
        camera = add_video_stream(output, 1, is_default=False)
        encode_numbers(output, cover, [255])
        encode_numbers(output, camera, range(20))
    frames = Video(tmp_path / "cover.mkv").frames()
    assert [read_frame_number(frame) for frame in frames] == list(range(20))
