import wave
from contextlib import suppress
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from emotion_core import MienError, Video
from emotion_core.media.encode import encode_video
from emotion_core.media.frame import Frame
from emotion_core.media.playback import create_playback
from tests.support.clips import (
    HEIGHT,
    WIDTH,
    add_clean_aperture,
    concatenate_clips,
    draw_numbered_frame,
    is_upright,
    measure_loudness,
    read_frame_number,
    write_clip,
)

CONSTANT_TIMES = [n / 25 for n in range(50)]
VARIABLE_TIMES = (
    np.cumsum([0, *np.random.default_rng(0).choice([0.02, 0.04, 0.13], 49)]).round(3).tolist()
)
PICTURES = [draw_numbered_frame(n) for n in range(50)]
QUIET_X265 = {"x265-params": "log-level=none", "preset": "ultrafast"}


def create_rotated_settings(quarter_turns):
    return {
        "pictures": [np.rot90(p, -quarter_turns) for p in PICTURES],
        "rotation": 90 * quarter_turns,
    }


CLIP_SETTINGS = {
    "plain.mp4": {"sound": "aac"},
    "débat 討論 %d.mov": {"sound": "pcm_s16le"},
    "concat:a|b.mkv": {"sound": "libopus"},
    "vp8.webm": {"codec": "libvpx", "sound": "libopus", "muxer": {"live": "1"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime"}},
    "broadcast.ts": {"sound": "ac3"},
    "broadcast_aac.ts": {"sound": "aac"},
    "old.avi": {"codec": "mpeg4", "options": {"bf": "2", "b": "2M"}, "sound": "mp3"},
    "h264.avi": {},
    "hevc.mp4": {"codec": "libx265", "options": QUIET_X265},
    "hevc_10bit.mkv": {"codec": "libx265", "options": QUIET_X265, "pix_fmt": "yuv420p10le"},
    "av1.mp4": {"codec": "libsvtav1", "options": {"preset": "12"}},
    "full_range.mov": {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
    "rotated_90.mp4": create_rotated_settings(1),
    "rotated_180.mp4": create_rotated_settings(2),
    "rotated_270.mp4": create_rotated_settings(3),
    "mirrored.mp4": {"pictures": [p[:, ::-1] for p in PICTURES], "rotation": 0, "mirrored": True},
    "variable_rate.mp4": {"times": VARIABLE_TIMES},
    "variable_rate.mkv": {"times": VARIABLE_TIMES},
    "late_start.mp4": {"times": [t + 100 for t in CONSTANT_TIMES], "sound": "aac"},
    "late_start.mkv": {"times": [t + 100 for t in CONSTANT_TIMES], "sound": "aac"},
    "late_start.ts": {"times": [t + 5000 for t in CONSTANT_TIMES], "sound": "mp2"},
    "interlaced.ts": {"options": {"flags": "+ildct+ilme"}},
    "wide_pixels.mp4": {
        "pictures": [cv2.resize(p, (WIDTH * 3 // 4, HEIGHT)) for p in PICTURES],
        "pixel_aspect": Fraction(4, 3),
    },
}


@pytest.fixture(scope="module", params=CLIP_SETTINGS)
def clip(request, tmp_path_factory):
    settings = CLIP_SETTINGS[request.param]
    times = np.array(settings.get("times", CONSTANT_TIMES))
    path = write_clip(tmp_path_factory.mktemp("clips") / request.param, **settings)
    return path, times - times[0], "sound" in settings


def assert_numbered_frames(video, times):
    frames = list(video.frames())
    assert [(frame.index, read_frame_number(frame)) for frame in frames] == [
        (n, n) for n in range(len(times))
    ]
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-3)
    assert all(frame.size_wh == (WIDTH, HEIGHT) and is_upright(frame) for frame in frames)


def test_frames_are_upright_and_keep_their_timestamps(clip):
    video = Video(clip[0])
    assert_numbered_frames(video, clip[1])
    assert video.notes == []
    assert video.measure_duration() == pytest.approx(clip[1][-1], abs=0.2)


@pytest.mark.parametrize("first", [1, 10, 27, 49])
def test_range_matches_sequential_decode(clip, first):
    path, times, _ = clip
    frames = list(Video(path).frames(times[first] - 0.005, times[first] + 0.5))
    expected = [n for n in range(first, 50) if times[n] < times[first] + 0.5 - 1e-9]
    assert [read_frame_number(f) for f in frames][: len(expected)] == expected
    assert all(
        f.index == read_frame_number(f) and abs(f.time - times[f.index]) < 1e-3 for f in frames
    )


def test_non_utf8_metadata_is_accepted(tmp_path):
    path = write_clip(tmp_path / "tagged.mov", tags={"title": "d?bat", "handler_name": "d?bat"})
    assert b"d?bat" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"d?bat", "débat".encode("latin-1")))
    assert_numbered_frames(Video(path), CONSTANT_TIMES)
    assert_numbered_frames(
        Video(create_playback(Video(path), tmp_path, lambda _: None)), CONSTANT_TIMES
    )


def test_seek_matches_sequential_decode(clip, monkeypatch):
    monkeypatch.setattr("emotion_core.media.video._MIN_SEEK_TIME_S", 0)
    path, times, _ = clip
    for first in (10, 27):
        frame = next(Video(path).frames(times[first] - 0.005, exact_index=False))
        assert (read_frame_number(frame), frame.time) == (
            first,
            pytest.approx(times[first], abs=1e-3),
        )


def test_playback_preserves_frames_timestamps_and_audio(clip, tmp_path):
    path, times, has_sound = clip
    copy = Video(create_playback(Video(path), tmp_path, lambda _: None))
    assert_numbered_frames(copy, times)
    assert copy.codec in ("h264", "vp8", "vp9") and copy.is_remuxable
    assert copy.origin == pytest.approx(0, abs=1e-3)  # so the player's clock is the analysis's
    if has_sound:
        seconds, level = measure_loudness(copy.path)
        assert seconds == pytest.approx(2, abs=0.2) and level > 0.2


def test_browser_compatible_stream_is_remuxed(tmp_path):
    source = write_clip(tmp_path / "clip.mkv", sound="ac3")
    copy = create_playback(Video(source), tmp_path, lambda _: None)
    pairs = zip(Video(source).frames(), Video(copy).frames(), strict=True)
    assert all(np.array_equal(a.grey, b.grey) for a, b in pairs)


def test_interlacing_is_removed(tmp_path):
    combed = [np.full((HEIGHT, WIDTH, 3), 30, np.uint8) for _ in range(12)]
    for n, picture in enumerate(combed):
        picture[0::2, 14 * n : 14 * n + 7] = picture[1::2, 14 * n + 7 : 14 * n + 14] = 220
    path = write_clip(tmp_path / "i.ts", combed, options={"flags": "+ildct+ilme", "crf": "5"})
    grey = list(Video(path).frames())[6].grey.astype(int)
    assert np.abs(np.diff(grey, axis=0)).mean() < 3  # 12 before deinterlacing


@pytest.mark.parametrize("second_start", [0, 1.2, 9000])
def test_timestamp_discontinuity_is_removed(tmp_path, second_start):
    later = [draw_numbered_frame(n) for n in range(50, 100)]
    first = write_clip(tmp_path / "a.ts", sound="aac")
    second = write_clip(
        tmp_path / "b.ts", later, times=[t + second_start for t in CONSTANT_TIMES], sound="aac"
    )
    video = Video(concatenate_clips(tmp_path / "jump.ts", first, second))
    assert_numbered_frames(video, [n / 25 for n in range(100)])
    assert any("timestamps jump" in note for note in video.notes)
    assert video.measure_duration() == pytest.approx(4, abs=0.1)
    assert [read_frame_number(f) for f in video.frames(2.99, 3.1, exact_index=False)] == [
        75,
        76,
        77,
    ]
    encode_video(video, video.frames(), tmp_path / "copy.mp4")
    assert measure_loudness(tmp_path / "copy.mp4")[0] == pytest.approx(4, abs=0.2)


def test_short_gap_is_preserved(tmp_path):
    times = [t + 3 * (t >= 1) for t in CONSTANT_TIMES]
    assert_numbered_frames(Video(write_clip(tmp_path / "gap.ts", times=times)), times)


def test_resolution_change_is_scaled_to_the_first_size(tmp_path):
    larger = [draw_numbered_frame(n, 2 * WIDTH, 2 * HEIGHT) for n in range(50, 100)]
    second = write_clip(tmp_path / "b.ts", larger, times=[t + 2 for t in CONSTANT_TIMES])
    video = Video(concatenate_clips(tmp_path / "sizes.ts", write_clip(tmp_path / "a.ts"), second))
    frames = list(video.frames())
    assert [read_frame_number(frame) for frame in frames] == list(range(100))
    assert {frame.size_wh for frame in frames} == {(WIDTH, HEIGHT)}
    assert any("changes size at 0:0" in note for note in video.notes)


def draw_noisy_frames(count):
    rng = np.random.default_rng(0)
    return [
        draw_numbered_frame(n) // 8 * 7 + rng.integers(0, 30, (HEIGHT, WIDTH, 3), "u1")
        for n in range(count)
    ]


@pytest.mark.parametrize("name", ["damaged.ts", "damaged.mp4", "damaged.mkv"])
def test_decoding_continues_after_corrupt_packets(tmp_path, name):
    path = write_clip(tmp_path / name, draw_noisy_frames(250), options={"crf": "15"})
    content = bytearray(path.read_bytes())
    start, length = len(content) // 3, len(content) // 8
    content[start : start + length] = np.random.default_rng(1).bytes(length)
    path.write_bytes(content)
    video = Video(path)
    frames = list(video.frames())
    assert len(frames) > 180 and np.all(np.diff([frame.time for frame in frames]) > 0)
    assert (read_frame_number(frames[-1]), frames[-1].time) == (249, pytest.approx(9.96, abs=1e-3))
    assert any("damaged" in note for note in video.notes)


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv"])
def test_truncated_file_yields_its_frames_and_a_note(tmp_path, name):
    path = write_clip(
        tmp_path / name,
        draw_noisy_frames(250),
        muxer={"movflags": "faststart"} if "mp4" in name else {},
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = Video(path)
    frames = list(video.frames())
    assert 100 < len(frames) < 140
    assert video.notes == [
        f"Reading stopped at 0:{frames[-1].time:04.1f} of 0:10.0: the file seems to be cut short."
    ]


def test_invalid_file_error_names_the_file_and_cause(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video")
    intact = write_clip(tmp_path / "intact.mp4").read_bytes()
    (tmp_path / "no_index.mp4").write_bytes(intact[: len(intact) // 2])
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile intact.mp4\n")
    with wave.open(str(tmp_path / "sound.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    write_clip(tmp_path / "long.mkv", PICTURES[:2], times=[0, 13 * 3600])
    causes = {
        "missing.mp4": "no such file",
        "empty.mp4": "empty",
        "text.mp4": "not a video",
        "no_index.mp4": "cut off",
        "playlist.mp4": "not a video",
        "sound.wav": "no video",
        "long.mkv": "limit of 12 hours",
    }
    for name, cause in causes.items():
        with pytest.raises(MienError, match=f"^{name}: .*{cause}"):
            Video(tmp_path / name)


def test_browser_recording_has_monotonic_times_and_playback(data, tmp_path):
    video = Video(data / "videos" / "browser_recording_no_face.webm")
    times = [frame.time for frame in video.frames()]
    assert video.duration is None and np.all(np.diff(times) > 0)
    with av.open(str(create_playback(video, tmp_path, lambda _: None))) as copy:
        assert copy.duration / 1e6 == pytest.approx(times[-1], abs=0.2)


@pytest.mark.parametrize("suffix", [".ts", ".mp4", ".mkv", ".avi"])
def test_random_corruption_gives_monotonic_times_or_an_error(tmp_path, suffix):
    intact = np.fromfile(
        write_clip(tmp_path / f"intact{suffix}", options={"threads": "1"}), np.uint8
    )
    readable_count = 0
    for seed in range(40):
        rng, content = np.random.default_rng(seed), intact.copy()
        content[rng.integers(len(intact), size=12)] = rng.integers(256, size=12)
        content.tofile(path := tmp_path / f"{seed}{suffix}")
        with suppress(MienError):
            video = Video(path)
            frames = list(video.frames())
            assert np.all(np.diff([frame.time for frame in frames]) > 0), seed
            assert {frame.bgr().shape[1::-1] for frame in frames} == {video.size_wh}, seed
            readable_count += 1
    assert readable_count > 10


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize("rate", [0.5, 1])
def test_low_frame_rate_keeps_its_timestamps_without_a_note(tmp_path, suffix, rate):
    video = Video(write_clip(tmp_path / f"slow{suffix}", PICTURES[:20], rate=rate))
    assert_numbered_frames(video, np.arange(20) / rate)
    assert video.notes == []
    assert video.measure_duration() == pytest.approx(20 / rate, abs=1 / rate)
    copy = Video(create_playback(video, tmp_path, lambda _: None))
    assert_numbered_frames(copy, np.arange(20) / rate)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_start_offset_is_the_delay_of_the_picture_after_the_audio(tmp_path, suffix):
    times = [time + 1.5 for time in CONSTANT_TIMES]
    path = write_clip(tmp_path / f"late{suffix}", times=times, sound="aac", sound_start=0)
    assert Video(path).start_offset == pytest.approx(1.5, abs=0.03)
    assert Video(write_clip(tmp_path / f"plain{suffix}")).start_offset == 0


def read_stored_frame(path):
    """Decode the first frame, ignoring the container's display matrix and crop."""
    with av.open(str(path)) as container:
        return Frame(next(container.decode(video=0)))


def test_mirrored_video_is_transcoded_for_playback(tmp_path):
    video = Video(write_clip(tmp_path / "mirrored.mp4", **CLIP_SETTINGS["mirrored.mp4"]))
    assert is_upright(read_stored_frame(create_playback(video, tmp_path, lambda _: None)))


def test_container_crop_applies_to_frames_and_playback(tmp_path):
    padded = [np.pad(picture, ((16, 16), (40, 40), (0, 0))) for picture in PICTURES]
    video = Video(add_clean_aperture(write_clip(tmp_path / "crop.mp4", padded), WIDTH, HEIGHT))
    assert_numbered_frames(video, CONSTANT_TIMES)
    stored = read_stored_frame(create_playback(video, tmp_path, lambda _: None))
    assert stored.size_wh == (WIDTH, HEIGHT) and is_upright(stored)
