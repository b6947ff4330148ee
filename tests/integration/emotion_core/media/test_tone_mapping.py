import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc

from emotion_core import Video
from emotion_core.media.playback import create_playback

# RGB patches below the tone curve's knee: skin tones, greys and saturated colours.
COLOURS = np.array(
    [(194, 150, 130), (115, 82, 68), (20, 20, 20), (128, 128, 128), (175, 54, 60), (40, 70, 160)]
)
BT709_TO_BT2020 = np.array(
    [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
)
BT2020_WEIGHTS = np.array([0.2627, 0.6780, 0.0593])
PATCH_SIZE = 32


def encode_signal(light, transfer):
    """Encode BT.2020 linear light, where 1 is reference white, as BT.2100 and BT.2408 define."""
    if transfer == ColorTrc.SMPTE2084:
        power = (light * 203 / 10_000) ** (2610 / 16384)
        return ((3424 + 77216 * power) / (4096 + 76544 * power)) ** (2523 / 32)
    if transfer == ColorTrc.ARIB_STD_B67:
        display = light * 203 / 1000
        scene = display * (display @ BT2020_WEIGHTS)[:, None] ** (-1 / 6)
        highlights = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), highlights)
    return light ** (1 / 2.4)


def write_hdr_clip(path, light, transfer, pixel_format="yuv420p10le", rotation=0):
    signal = encode_signal(light, transfer)
    luma = signal @ BT2020_WEIGHTS
    u, v = (signal[:, 2] - luma) / 1.8814, (signal[:, 0] - luma) / 1.4746
    frame = av.VideoFrame(PATCH_SIZE * len(light), PATCH_SIZE, "yuv420p10le")
    codes = (64 + 876 * luma, 512 + 896 * u, 512 + 896 * v)
    for plane, values in zip(frame.planes, codes, strict=True):
        rows = np.zeros((plane.height, plane.line_size // 2), "<u2")
        rows[:, : plane.width] = values.round().repeat(plane.height)
        plane.update(rows)
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", rate=25, options={"crf": "5"})
        stream.set_display_rotation(rotation)
        codec = stream.cctx
        codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, pixel_format
        for target in (codec, frame):
            target.color_trc, target.color_primaries = transfer, ColorPrimaries.BT2020
            target.colorspace, target.color_range = 9, 1  # BT.2020, limited range
        for index in range(3):
            frame.pts = index
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def read_patches(path):
    bgr = next(Video(path).frames()).bgr()
    return bgr[PATCH_SIZE // 2, PATCH_SIZE // 2 :: PATCH_SIZE, ::-1].astype(int)


@pytest.mark.parametrize(
    "transfer", [ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67, ColorTrc.BT2020_10]
)
@pytest.mark.parametrize(
    ("pixel_format", "rotation"), [("yuv420p10le", 0), ("yuv420p10le", 180), ("yuv420p", 0)]
)
def test_frames_and_playback_have_the_original_colours(tmp_path, transfer, pixel_format, rotation):
    light = (COLOURS / 255) ** 2.4 @ BT709_TO_BT2020.T
    path = write_hdr_clip(tmp_path / "hdr.mp4", light, transfer, pixel_format, rotation)
    playback = create_playback(Video(path), tmp_path, lambda _: None)
    expected = COLOURS[::-1] if rotation else COLOURS
    for source in (path, playback):
        assert np.abs(read_patches(source) - expected).max() <= 8
    with av.open(str(playback)) as container:
        assert next(container.decode(video=0)).color_trc != transfer


@pytest.mark.parametrize("transfer", [ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67])
def test_highlights_are_compressed_without_clipping(tmp_path, transfer):
    light = np.repeat([[0.5], [1], [2], [4.9]], 3, axis=1)
    levels = read_patches(write_hdr_clip(tmp_path / "hdr.mp4", light, transfer))[:, 1]
    assert np.all(np.diff(levels) > 2) and levels[1] > 225
