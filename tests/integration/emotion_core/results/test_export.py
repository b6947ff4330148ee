import json
import re

import numpy as np
import pytest

from emotion_core import MienError, Segment, Settings, Video
from tests.support.clips import measure_loudness, write_clip
from tests.support.tables import read_csv_rows, read_top_level_files


@pytest.fixture
def talk(engine, example_clip, tmp_path):
    """The analysis of the second second of a clip with sound, and the clip's images."""
    images = [frame.bgr() for frame in Video(example_clip).frames(end=2)]
    clip = write_clip(tmp_path / "talk.mkv", images, sound="ac3")
    return engine.analyse_video(clip, Settings(start=1, events=False)), images


def test_names_stay_text_in_every_file(analysis, tmp_path):
    name = '=HYPERLINK("x"), </script> 100% $x,nan'
    analysis.rename("Person 1", name)
    analysis.add_segments([Segment("@SUM(1)", 0, 2)])
    analysis.export(tmp_path)
    for table in ("frames.csv", "people.csv", "summary.csv"):
        assert read_csv_rows(tmp_path / table)[0]["person"] == f"'{name}"
    assert read_csv_rows(tmp_path / "summary.csv")[-1]["segment"] == "'@SUM(1)"
    assert analysis.to_dataframe("people").person[0] == name
    page = (tmp_path / "timeline.html").read_text()
    assert json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["lanes"][0]["name"] == name


@pytest.mark.parametrize("is_exported", [False, True])
def test_export_refuses_the_users_file(analysis, tmp_path, is_exported):
    if is_exported:
        analysis.export(tmp_path)
        analysis.rename("Person 1", "Ada")
    (tmp_path / "summary.csv").write_text("mine")
    expected = read_top_level_files(tmp_path)
    with pytest.raises(MienError, match=r"summary\.csv"):
        analysis.export(tmp_path)
    assert read_top_level_files(tmp_path) == expected


def test_export_refuses_another_clips_results(analysis, talk, tmp_path):
    talk[0].export(tmp_path / "out")
    expected = read_top_level_files(tmp_path / "out")
    with pytest.raises(MienError, match=r"run\.json: belongs to"):
        analysis.export(tmp_path / "out")
    assert read_top_level_files(tmp_path / "out") == expected


def test_overlay_has_boxes_and_sound_and_replaces_only_itself(talk, tmp_path):
    (analysis, images), source = talk, (tmp_path / "talk.mkv").read_bytes()
    with pytest.raises(MienError, match=r"talk\.mkv: exists"):
        analysis.write_overlay(tmp_path / "talk.mkv")
    assert (tmp_path / "talk.mkv").read_bytes() == source
    for _ in range(2):
        analysis.write_overlay(tmp_path / "overlay.mp4")
    overlay = Video(tmp_path / "overlay.mp4")
    frames = list(overlay.frames())
    assert overlay.codec == "h264" and len(frames) == 25 and not overlay.notes
    x, y, width, _ = next(analysis.frames())["faces"][0]["box"]
    change = np.abs(frames[0].bgr().astype(int) - images[25]).mean(2)
    assert change[y - 20 : y, x : x + width].mean() > 5 * change[:, :200].mean()
    seconds, level = measure_loudness(overlay.path)
    assert seconds == pytest.approx(1, abs=0.15) and level > 0.2
