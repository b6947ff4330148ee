import numpy as np
import pandas as pd
import pytest

from emotion_core import MienError, Segment, Settings
from emotion_core.expression.config import EXPRESSIONS
from emotion_core.results.timeline import build_timeline
from tests.support.tables import get_screen_times, read_csv_rows


def test_example_has_two_people_across_cuts(analysis):
    assert get_screen_times(analysis) == pytest.approx({"Person 1": 8.52, "Person 2": 7.48})
    assert analysis.reader.cuts.tolist() == [3.52, 6, 7]
    thumbnails = {person.thumbnail for person in analysis.people}
    assert len(thumbnails) == 2 and all(jpeg.startswith(b"\xff\xd8") for jpeg in thumbnails)


def test_frames_csv_has_one_row_per_face_and_one_per_empty_frame(analysis, tmp_path):
    analysis.export(tmp_path)
    rows = read_csv_rows(tmp_path / "frames.csv")
    leading = ["frame", "time", "shot", "person", "x", "y", "width", "height", "expression"]
    assert list(rows[0])[:17] == [*leading, *EXPRESSIONS]
    assert [int(row["frame"]) for row in rows] == [*range(175), *np.repeat(range(175, 300), 2)]
    assert all(float(row["time"]) == pytest.approx(int(row["frame"]) / 25) for row in rows)
    assert [set(list(row.values())[3:]) for row in rows[150:175]] == [{""}] * 25
    for row in rows[:150]:
        scores = {name: float(row[name]) for name in EXPRESSIONS}
        assert sum(scores.values()) == pytest.approx(1, abs=1e-3)
        assert scores[row["expression"]] == max(scores.values())
    assert rows[5]["expression"] == "happy" and rows[46]["expression"] != "happy"
    face = next(analysis.frames(1, 2))["faces"][0]
    for name in ("track", "speaking", "head_turn"):
        assert face[name] == int(rows[25][name])


@pytest.mark.parametrize("name", ["frames", "events", "summary", "people"])
def test_dataframe_and_parquet_equal_the_csv(analysis, tmp_path, name):
    analysis.add_segments([Segment("Gap", 6, 7)])
    analysis.export(tmp_path / "csv")
    analysis.export(tmp_path / "parquet", format="parquet")
    dataframe = analysis.to_dataframe(name)
    expected = pd.read_csv(tmp_path / "csv" / f"{name}.csv", dtype=dict(dataframe.dtypes))
    assert len(dataframe)
    pd.testing.assert_frame_equal(dataframe, expected)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "parquet" / f"{name}.parquet"), expected
    )


def test_unknown_table_name_is_refused(analysis):
    with pytest.raises(MienError, match=r"one of frames, .* got 'faces'"):
        analysis.to_dataframe("faces")


def test_tables_do_not_depend_on_the_chunk_length(analysis, tmp_path, monkeypatch):
    analysis.export(tmp_path / "whole")
    monkeypatch.setattr("emotion_core.pipeline.measures._MAX_CHUNK_LENGTH", 7)
    analysis.export(tmp_path / "split")
    for name in ("frames.csv", "summary.csv"):
        assert (tmp_path / "whole" / name).read_text() == (tmp_path / "split" / name).read_text()


def test_segments_get_their_own_figures_and_pool_by_name(analysis):
    analysis.add_segments([Segment("Q", 0, 2), Segment("Q", 1, 3), Segment("Gap", 6, 7)])
    assert get_screen_times(analysis, "Q") == {"Person 1": 3, "Person 2": 0}
    gap = next(row for row in analysis.summary() if row["segment"] == "Gap")
    assert gap["neutral"] is gap["events"] is gap["events_per_minute"] is None
    whole = analysis.summary()[0]
    assert sum(whole[name] for name in (*EXPRESSIONS, "unclear")) == pytest.approx(1, abs=1e-3)


def test_unmeasured_figures_are_empty(engine, example_clip):
    analysis = engine.analyse_video(example_clip, Settings(end=1, events=False))
    analysis.add_segments([Segment("Partly", 0.6, 3), Segment("Outside", 8, 9)])
    whole, partly, outside = analysis.summary()
    assert whole["spotted_time"] is whole["events"] is None
    assert partly["analysed_time"] == partly["screen_time"] == 0.4
    measured = {name for name, value in outside.items() if value is not None}
    assert measured == {"person", "segment", "start", "end", "analysed_time"}


def test_planted_brow_raises_reach_events_csv_and_the_rates(analysis, tmp_path):
    analysis.export(tmp_path)
    rows = [row for row in read_csv_rows(tmp_path / "events.csv") if row["region"] == "brow"]
    leading = "person onset apex offset region strength category emotion score"
    assert " ".join(rows[0]).startswith(leading)
    planted = [("Person 1", 1.85), ("Person 2", 5.5), ("Person 1", 9.25), ("Person 2", 9.25)]
    for person, apex in planted:
        (row,) = (r for r in rows if r["person"] == person and abs(float(r["apex"]) - apex) < 0.1)
        assert (row["category"], row["emotion"], row["speaking"]) == ("surprise", "surprise", "0")
    first = analysis.summary()[0]
    assert first["events_per_minute"] == pytest.approx(60 * first["events"] / 8.52, rel=0.02)
    analysis.merge("Person 2", "Person 1")  # as if a video wall repeated the movement
    assert sum(abs(event.apex - 9.25) < 0.1 for event in analysis.events()) == 1
    analysis.set_least_strength(50)
    assert analysis.events() == [] and analysis.summary()[0]["events"] == 0


def test_timeline_shows_gaps_and_bounds_its_bins(analysis):
    zoomed = build_timeline(analysis.get_report_context(), 5.9, 7.1, 500, [])
    gaps = [edge for edge, gap in zip(zoomed["edges"], zoomed["noFace"], strict=False) if gap]
    assert gaps == pytest.approx(np.arange(6, 6.99, 0.04))
    assert len(build_timeline(analysis.get_report_context(), 0, 12, 20, [])["edges"]) == 21
