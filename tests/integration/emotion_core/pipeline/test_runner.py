import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from emotion_core import Analysis, Cancelled, MienError, Settings, Video
from emotion_core.inference.model_store import find_model
from emotion_core.media.frame import encode_jpeg
from emotion_core.pipeline import stages
from emotion_core.pipeline.request import AnalysisRequest
from emotion_core.pipeline.runner import run_analysis
from emotion_core.pipeline.stage import FaceStage
from emotion_core.storage.schemas import define_column
from mien import examples
from tests.support.tables import read_csv_rows, read_stored_tables


@pytest.fixture
def request_(example_clip, example_directory, workspace):
    """A request whose result is in the workspace already."""
    shutil.copytree(example_directory, workspace.root / "analyses" / example_directory.name)
    return AnalysisRequest(example_clip)


def copy_model(kind, directory):
    """The shipped model under another digest."""
    shutil.copytree(find_model(kind).directory, directory)
    (directory / "config.json").write_text((directory / "config.json").read_text() + "\n")
    return directory


def test_request_is_serialisable(request_):
    request_ = replace(request_, settings=Settings(1, 2, ((0, 0, 5, 5),)), model="a/b")
    adapter = TypeAdapter(AnalysisRequest)
    assert adapter.validate_json(adapter.dump_json(request_)) == request_
    assert pickle.loads(pickle.dumps(request_)) == request_


def test_finished_analysis_is_not_rewritten(request_, workspace):
    (state_path,) = workspace.root.glob("analyses/*/data/state.json")
    modified = state_path.stat().st_mtime_ns
    assert run_analysis(request_).computed_stages == []
    assert state_path.stat().st_mtime_ns == modified


@pytest.mark.parametrize(
    ("kind", "field", "expected"),
    [("micro", "micro_model", "movement_classes"), ("expression", "model", "expressions")],
)
def test_new_model_reruns_only_its_stage(
    request_, example_directory, tmp_path, kind, field, expected
):
    reports = []
    request_ = replace(request_, **{field: copy_model(kind, tmp_path / kind)})
    outcome = run_analysis(request_, lambda *report: reports.append(report))
    assert outcome.computed_stages == [expected]
    assert bool(reports) == (kind == "expression")  # HTNet needs no decoding
    for name in ("frames", "events"):
        tables = (Analysis(d).to_dataframe(name) for d in (outcome.directory, example_directory))
        pd.testing.assert_frame_equal(*tables, atol=2e-3)


def test_damaged_table_is_computed_again(request_, example_directory, workspace):
    (path,) = workspace.root.glob("analyses/*/data/movements-*.parquet")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(MienError, match="missing or damaged"):
        Analysis(path.parents[1])
    assert run_analysis(request_).computed_stages == ["movements"]
    assert read_stored_tables(path.parents[1]) == read_stored_tables(example_directory)


def test_registered_stage_reaches_every_output(request_, mien, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "STAGE_TYPES", list(stages.STAGE_TYPES))

    @stages.register_stage
    class BrightnessStage(FaceStage):
        name = "brightness"

        def get_schema(self):
            options = {"decimals": 1, "is_exported": True}
            return pa.schema([define_column("brightness", pa.float32(), "Mean grey", **options)])

        def compute_columns(self, batch):
            return {"brightness": batch.crops.mean((1, 2))}

    outcome = run_analysis(request_)
    assert outcome.computed_stages == ["brightness"]
    (tmp_path / "a.jpg").write_bytes(encode_jpeg(examples.create_photo()))
    faces = json.loads(mien("image", tmp_path / "a.jpg")[1])["faces"]
    assert [60 < face["brightness"] < 220 for face in faces] == [True, True]
    monkeypatch.undo()  # the stored table describes itself
    analysis = Analysis(outcome.directory, request_.workspace)
    analysis.export(tmp_path / "out")
    value = float(read_csv_rows(tmp_path / "out" / "frames.csv")[0]["brightness"])
    assert 60 < value < 220 and analysis.to_dataframe("frames").brightness[0] == value


def test_cancelled_analysis_resumes_to_identical_tables(engine, example_clip, example_directory):
    reports = []

    def cancel_periodically(done, total):
        reports.append(done)
        if len(reports) % 7 == 0:
            raise Cancelled("stop")

    for _ in range(3):
        with pytest.raises(Cancelled):
            engine.analyse_video(example_clip, on_progress=cancel_periodically)
    resumed = engine.analyse_video(example_clip, on_progress=lambda done, _: reports.append(done))
    assert reports == sorted(set(reports))  # nothing was done twice
    assert read_stored_tables(resumed.directory) == read_stored_tables(example_directory)


def test_analysis_cancelled_at_its_last_batch_finishes(engine, example_clip):
    def cancel_analysis(done, total):
        raise Cancelled("stop")

    with pytest.raises(Cancelled):
        engine.analyse_video(example_clip, Settings(end=0.2), on_progress=cancel_analysis)
    assert len(list(engine.analyse_video(example_clip, Settings(end=0.2)).frames())) == 5


def test_killed_analysis_keeps_the_old_result_and_resumes(
    engine, example_clip, example_directory, tmp_path
):
    program = """
import os, sys
from emotion_core import Engine
from emotion_core.pipeline import scan
def report(done, total):
    scan.CHECKPOINT_INTERVAL_S = 0 if done < 5 else 1e9
    if done > 8:
        os._exit(9)
Engine().analyse_video(sys.argv[1], folder=sys.argv[2], on_progress=report)
"""
    engine.analyse_video(example_clip, Settings(end=0.4), folder=tmp_path)
    assert subprocess.run([sys.executable, "-c", program, example_clip, tmp_path]).returncode == 9
    assert len(list(Analysis(tmp_path).frames())) == 10
    reports = []
    engine.analyse_video(example_clip, folder=tmp_path, on_progress=lambda t, _: reports.append(t))
    assert reports[0] > 5
    assert read_stored_tables(tmp_path) == read_stored_tables(example_directory)
    assert len(list(tmp_path.rglob("*.parquet"))) == len(read_stored_tables(tmp_path))


def test_range_and_ignored_region(engine, example_clip):
    part = engine.analyse_video(Video(example_clip), Settings(8, 10, ignore=((384, 0, 384, 432),)))
    frames = list(part.frames())
    assert [frame["frame"] for frame in frames] == list(range(200, 250))
    assert all([face["box"][0] < 384 for face in frame["faces"]] == [True] for frame in frames)
    with pytest.raises(MienError, match="past its end"):
        engine.analyse_video(example_clip, Settings(start=13))


def test_no_track_crosses_a_cut(analysis):
    frames = analysis.to_dataframe("frames")
    assert set(frames.groupby("track").shot.nunique()) == {1}
