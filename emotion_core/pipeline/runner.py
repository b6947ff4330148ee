"""Running an `AnalysisRequest`: only the stages whose fingerprint has no stored tables."""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from emotion_core.errors import MienError
from emotion_core.inference.model_store import find_model
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.timestamps import format_time
from emotion_core.media.video import Video
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.request import AnalysisRequest
from emotion_core.pipeline.scan import EmptyRangeError, scan_video
from emotion_core.pipeline.stage import Stage, TableStage
from emotion_core.pipeline.stages import create_stages
from emotion_core.storage.analysis_store import (
    DATA_DIRECTORY,
    PENDING_DIRECTORY,
    STATE_FILE,
    AnalysisState,
    AnalysisStore,
    lock_directory,
    read_state,
)
from emotion_core.storage.files import write_atomically
from emotion_core.storage.tables import ParquetTable, write_table


@dataclass(frozen=True)
class AnalysisOutcome:
    directory: Path
    computed_stages: list[str]  # empty if every table was stored already
    has_replaced: bool  # a finished result with other settings or models


def run_analysis(
    request: AnalysisRequest,
    on_progress: ProgressCallback | None = None,
    models: ModelSet | None = None,
    check_replaceable: Callable[[], None] | None = None,
) -> AnalysisOutcome:
    """Analyse a video, resume an interrupted run, or find a finished result.

    `on_progress` may raise `Cancelled`. `models` are the request's, if they are loaded already.
    `check_replaceable` is called before a new result is computed, and may raise.
    """
    models = models or load_models(request.model, request.micro_model, request.device)
    video = Video(request.video_path, request.video_name, request.video_digest)
    stages = create_stages(models, request.settings, Stage)
    state = _plan_analysis(video, request, models, stages)
    directory = request.directory or request.workspace.derive_analysis_directory(*state.identity)
    store = AnalysisStore(directory / DATA_DIRECTORY, state)
    with lock_directory(directory, f"{video.name}: this video is being analysed already"):
        previous = read_state(directory) if AnalysisStore.exists(directory) else None
        if previous and previous.video["digest"] != video.digest:
            raise MienError(f"{directory}: holds the analysis of another video")
        is_finished = previous is not None and previous.finished
        is_same = previous is not None and previous.files == state.files
        if previous and is_same:
            state.created, state.video["name"] = previous.created, previous.video["name"]
        elif check_replaceable:
            check_replaceable()
        missing = [stage for stage in stages if not _restore_tables(stage, store, request)]
        _compute_stages(missing, video, request, store, on_progress)
        frames = store.get_table("frames")
        state.notes = frames.attributes["notes"]
        state.reached = float(frames.read(len(frames) - 1)["time"][0])
        if previous and is_finished and is_same and not missing:
            state.counts, state.finished = previous.counts, True
        if not state.finished or state != previous:
            store.commit()
    computed = [stage.name for stage in missing if stage.is_enabled]
    return AnalysisOutcome(directory, computed, has_replaced=is_finished and not is_same)


def load_models(
    model: str | Path | None, micro_model: str | Path | None, device: str | None
) -> ModelSet:
    """The last set stays loaded for as long as its weights do not change."""
    digests = find_model("expression", model).digest, find_model("micro", micro_model).digest
    return _load_cached_models(model, micro_model, device, digests)


@lru_cache(maxsize=1)
def _load_cached_models(
    model: str | Path | None,
    micro_model: str | Path | None,
    device: str | None,
    _digests: tuple[str, str],
) -> ModelSet:
    return ModelSet(model, micro_model, device)


def _plan_analysis(
    video: Video, request: AnalysisRequest, models: ModelSet, stages: Sequence[Stage]
) -> AnalysisState:
    duration = video.measure_duration()
    if request.settings.start >= duration:
        raise MienError(
            f"{video.name}: the start, {format_time(request.settings.start)},"
            f" is past its end at {format_time(duration)}"
        )
    state = AnalysisState(
        video={
            "name": video.name,
            "path": str(video.path.resolve()),
            "digest": video.digest,
            "width": video.size_wh[0],
            "height": video.size_wh[1],
            "duration": round(duration, 4),
        },
        settings=request.settings.to_json(),
        models=models.describe_models(),
        labels=list(models.classifier.labels),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    for stage in stages:
        inputs = [state.fingerprints[name] for name in stage.inputs]
        parameters = stage.get_parameters() if stage.is_enabled else None
        text = json.dumps([video.digest, stage.name, stage.version, parameters, inputs])
        state.fingerprints[stage.name] = hashlib.sha256(text.encode()).hexdigest()[:16]
        for table in stage.get_schemas():
            state.files[table] = f"{table}-{state.fingerprints[stage.name]}.parquet"
        if stage.face_table and stage.is_enabled:
            state.face_tables.append(stage.face_table)
    return state


def _restore_tables(stage: Stage, store: AnalysisStore, request: AnalysisRequest) -> bool:
    """Whether the stage's tables are stored, or could be copied from the workspace's analyses."""
    for table in stage.get_schemas():
        path = store.data_directory / store.state.files[table]
        if not _is_readable(path) and request.directory is None:
            siblings = request.workspace.root.glob(f"analyses/*/{DATA_DIRECTORY}/{path.name}")
            if source := next(filter(_is_readable, siblings), None):
                with suppress(FileNotFoundError), write_atomically(path) as temporary_path:
                    shutil.copyfile(source, temporary_path)
        if not _is_readable(path):
            return False
    return True


def _is_readable(path: Path) -> bool:
    try:
        ParquetTable(path)
    except MienError:
        return False
    return True


def _compute_stages(
    stages: Sequence[Stage],
    video: Video,
    request: AnalysisRequest,
    store: AnalysisStore,
    on_progress: ProgressCallback | None,
) -> None:
    pending_directory = store.data_directory / PENDING_DIRECTORY
    pixel_stages = [s for s in stages if s.is_enabled and not isinstance(s, TableStage)]
    if pixel_stages:
        reused = store.state.files.keys() - {t for stage in stages for t in stage.get_schemas()}
        try:
            scan_video(video, request.settings, pixel_stages, store, reused, on_progress)
        except EmptyRangeError:
            (pending_directory / STATE_FILE).unlink()
            raise
    for stage in stages:
        if stage in pixel_stages:
            continue
        is_computed = stage.is_enabled and isinstance(stage, TableStage)
        tables = stage.compute_tables(store) if is_computed else {}  # type: ignore[attr-defined]
        for name, schema in stage.get_schemas().items():
            chunks = [tables[name]] if name in tables else []
            write_table(store.data_directory / store.state.files[name], schema, chunks)
