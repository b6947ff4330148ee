import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from emotion_core import Analysis, Segment, Video
from emotion_core.media.frame import encode_jpeg
from emotion_core.results.output_directory import choose_output_directory
from mien import examples
from tests.support.clips import write_clip
from tests.support.tables import read_csv_rows, read_stored_tables, read_top_level_files

OUTPUT = {"frames.csv", "events.csv", "people.csv", "summary.csv", "timeline.html", "run.json"}


@pytest.fixture
def write_short_clip(tmp_path):
    def write_named_clip(name, frames=10):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        return write_clip(tmp_path / name, [examples.create_photo()] * frames)

    return write_named_clip


def read_frame_count(directory):
    return json.loads((directory / "run.json").read_text())["frames"]


def test_a_batch_continues_past_a_bad_file(mien, write_short_clip, tmp_path):
    (tmp_path / "bad.mp4").write_text("no")
    status, out, err = mien(
        "video", tmp_path / "bad.mp4", write_short_clip("good.mp4"), "--out", tmp_path / "o"
    )
    assert (status, out) == (1, "")
    assert err.splitlines()[0].startswith(f"mien: {tmp_path / 'bad.mp4'}: not a video")
    assert {path.name for path in (tmp_path / "o").iterdir()} == {"good"}
    assert {path.name for path in (tmp_path / "o" / "good").iterdir()} == OUTPUT | {"data"}


def test_clips_with_one_stem_stay_apart_and_a_rerun_skips_both(mien, write_short_clip, tmp_path):
    clips, out = (
        [write_short_clip("a/clip.mp4", 10), write_short_clip("b/clip.mkv", 12)],
        tmp_path / "o",
    )
    assert mien("video", *clips, "--out", out)[0] == 0
    assert [read_frame_count(directory) for directory in sorted(out.iterdir())] == [10, 12]
    written = {path: path.stat().st_mtime_ns for path in out.glob("*/*.*")}
    assert mien("video", *reversed(clips), "--out", out)[2].count("skipped") == 2
    assert written == {path: path.stat().st_mtime_ns for path in out.glob("*/*.*")}


def test_processes_share_a_directory_even_for_clips_of_one_name(mien, write_short_clip, tmp_path):
    (tmp_path / "bad.mp4").write_text("no")
    clips = [
        write_short_clip("a/clip.mp4", 10),
        write_short_clip("b/clip.mp4", 12),
        tmp_path / "bad.mp4",
    ]
    status, _, err = mien("video", *clips, "--out", tmp_path / "o", "--jobs", "2")
    assert status == 1 and "bad.mp4: not a video" in err
    assert sorted(read_frame_count(directory) for directory in (tmp_path / "o").iterdir()) == [
        10,
        12,
    ]


def test_a_name_is_claimed_before_anything_is_analysed(write_short_clip, tmp_path):
    videos = [Video(write_short_clip("a/clip.mp4", 10)), Video(write_short_clip("b/clip.mp4", 12))]
    directories = [choose_output_directory(tmp_path / "o", video) for video in videos * 2]
    assert directories[0] != directories[1] and directories[:2] == directories[2:]


def test_a_claim_that_was_never_written_is_taken_over(write_short_clip, tmp_path):
    (data := tmp_path / "o" / "clip" / "data").mkdir(parents=True)
    (data / "claim").touch()
    assert (
        choose_output_directory(tmp_path / "o", Video(write_short_clip("clip.mp4"))) == data.parent
    )


def test_a_directory_of_photos_comes_out_in_order(mien, tmp_path):
    for number in range(30):
        (tmp_path / f"{number:02}.jpg").write_bytes(
            encode_jpeg(examples.create_photo()[: 60 + number, :60])
        )
    lines = mien("image", tmp_path, "--cropped")[1].splitlines()
    assert [json.loads(line)["faces"][0]["box"][3] for line in lines] == [*range(60, 90)]


def test_a_rerun_restores_a_missing_file_and_follows_new_settings(mien, write_short_clip, tmp_path):
    clip, directory = write_short_clip("clip.mp4"), tmp_path / "o" / "clip"
    mien("video", clip, "--out", directory.parent, "--overlay")
    (directory / "people.csv").unlink()
    mien("video", clip, "--out", directory.parent)
    assert (directory / "people.csv").exists() and Video(directory / "overlay.mp4").codec == "h264"
    mien("video", clip, "--out", directory.parent, "--end", "0.2")
    assert read_frame_count(directory) == 5 and not (directory / "overlay.mp4").exists()


def test_failed_rerun_keeps_the_finished_result(mien, write_short_clip, tmp_path):
    arguments = ("video", write_short_clip("clip.mp4"), "--out", tmp_path / "o")
    directory = tmp_path / "o" / "clip"
    mien(*arguments)
    expected = read_top_level_files(directory), read_stored_tables(directory)
    status, _, err = mien(*arguments, "--start", "0.01", "--end", "0.02")
    assert status == 1 and "no frames" in err
    (directory / "summary.csv").write_text("mine")
    status, _, err = mien(*arguments, "--end", "0.2")
    assert status == 1 and "summary.csv: changed" in err
    (directory / "summary.csv").write_bytes(expected[0]["summary.csv"])
    assert (read_top_level_files(directory), read_stored_tables(directory)) == expected
    assert "replaced the earlier result" in mien(*arguments, "--end", "0.2")[2]


def test_parquet_format(mien, write_short_clip, tmp_path):
    mien("video", write_short_clip("clip.mp4"), "--out", tmp_path / "o", "--format", "parquet")
    expected = {name.replace(".csv", ".parquet") for name in OUTPUT}
    assert set(read_top_level_files(tmp_path / "o" / "clip")) == expected
    assert pq.read_table(tmp_path / "o" / "clip" / "frames.parquet").num_rows == 20


def test_segments_fit_each_clip_and_a_correction_stays(mien, write_short_clip, tmp_path):
    clips, sheet = [write_short_clip("a.mp4"), write_short_clip("b.mp4", 12)], tmp_path / "s.csv"

    def run_with_sheet(rows):
        sheet.write_text(f"video,name,start,end\n{rows}")
        return mien("video", *clips, "--out", tmp_path / "o", "--segments", sheet)

    def read_segment_ends(stem):
        rows = read_csv_rows(tmp_path / "o" / stem / "summary.csv")
        return {row["segment"]: row["end"] for row in rows if row["segment"] != "all"}

    status, _, err = run_with_sheet("a.mp4,Late,1:00,2:00\nb,Openign,0,9\n")
    assert status == 1 and "after the video's end" in err and "was cut" in err
    assert read_segment_ends("b") == {"Openign": "0.48"} and not (tmp_path / "o" / "a").exists()
    Analysis(tmp_path / "o" / "b").add_segments([Segment("Typed", 0, 0.1)])
    run_with_sheet("a.mp4,Close,0,0.3\nb,Opening,0,0.2\n")
    mien("video", *clips, "--out", tmp_path / "o")
    assert read_segment_ends("a") == {"Close": "0.3"}
    assert read_segment_ends("b") == {"Typed": "0.1", "Opening": "0.2"}


def test_other_peoples_files_are_never_overwritten(mien, write_short_clip, tmp_path):
    (tmp_path / "o" / "clip").mkdir(parents=True)
    (tmp_path / "o" / "clip" / "summary.csv").write_text("mine")
    assert mien("video", write_short_clip("clip.mp4"), "--out", tmp_path / "o")[0] == 0
    assert (tmp_path / "o" / "clip" / "summary.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--start", "soon"], "not a time"),
        (["--start", "5", "--end", "2"], "after the start"),
        (["--ignore", "1,2,3"], "four numbers"),
        (["--segments", "missing.csv"], "No such file"),
        (["--model", "./missing"], "no such model directory"),
        (["--least-strength", "0"], "least strength"),
    ],
)
def test_a_bad_option_gets_one_line(mien, write_short_clip, tmp_path, flags, cause):
    status, _, err = mien("video", write_short_clip("clip.mp4"), "--out", tmp_path / "o", *flags)
    assert status == 1 and cause in err and len(err.splitlines()) == 1
    assert not (tmp_path / "o").exists()


def test_image_prints_a_json_line_per_file(mien, tmp_path):
    (tmp_path / "a.JPG").write_bytes(encode_jpeg(examples.create_photo()))
    (tmp_path / "b.png").write_text("broken")
    (tmp_path / "._a.JPG").write_text("macOS")
    shutil.copy(tmp_path / "a.JPG", tmp_path / "c.jpeg")
    status, out, err = mien("image", tmp_path)
    lines = [json.loads(line) for line in out.splitlines()]
    assert status == 1 and err.count("\n") == 1 and "b.png: not an image" in err
    assert [(line["file"], len(line["faces"])) for line in lines] == [
        (str(tmp_path / "a.JPG"), 2),
        (str(tmp_path / "c.jpeg"), 2),
    ]
    (face,) = json.loads(mien("image", tmp_path / "a.JPG", "--cropped")[1])["faces"]
    assert face["box"] == [0, 0, 768, 432]


def test_starting_up_does_not_load_pytorch():
    program = "import sys, mien.cli, mien.ui.app; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_help_waits_for_no_heavy_library():
    heavy = "{'asyncio', 'filelock', 'numpy', 'pydantic'}"
    program = f"import sys, mien.cli; print(*{heavy} & sys.modules.keys(), end='')"
    assert subprocess.check_output([sys.executable, "-c", program]) == b""
