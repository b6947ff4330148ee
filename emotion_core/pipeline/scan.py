"""Running the decode pass into tables on disk, with checkpoints to resume from."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from typing import Any

from emotion_core.errors import Cancelled, MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import Frame
from emotion_core.media.shots import CUT_RUN_UP_S, mark_cuts
from emotion_core.media.timestamps import format_time
from emotion_core.media.video import Video
from emotion_core.pipeline.batch import FrameBatch
from emotion_core.pipeline.decode_pass import StoredFaces, process_batches, split_into_batches
from emotion_core.pipeline.settings import Settings
from emotion_core.pipeline.stage import SequenceStage, Stage
from emotion_core.storage.analysis_store import PENDING_DIRECTORY, STATE_FILE, AnalysisStore
from emotion_core.storage.checkpoints import Arrays, CheckpointStore
from emotion_core.storage.tables import write_table

CHECKPOINT_INTERVAL_S = 2.0


class EmptyRangeError(MienError):
    """The requested time range holds no frame."""


def scan_video(
    video: Video,
    settings: Settings,
    stages: Sequence[Stage],
    store: AnalysisStore,
    reused_tables: Collection[str],
    on_progress: ProgressCallback | None,
) -> None:
    """Write the tables of `stages`. Their other inputs must be among `reused_tables`."""
    state, pending_directory = store.state, store.data_directory / PENDING_DIRECTORY
    schemas = {name: schema for stage in stages for name, schema in stage.get_schemas().items()}
    key = json.dumps([state.files[name] for name in schemas])
    checkpoints = CheckpointStore(pending_directory / "parts", key, schemas)
    sequence_stages = [stage for stage in stages if isinstance(stage, SequenceStage)]
    earlier_notes, stored_faces = [], None
    if "detections" not in schemas:
        stored_tables = [name for name in state.face_tables if name in reused_tables]
        stored_faces = StoredFaces(store, stored_tables)
    if checkpoint := checkpoints.load():
        position, arrays = checkpoint
        _restore_states(sequence_stages, arrays)
        earlier_notes, state.reached = position["notes"], position["time"]
        batches = _resume_batches(video, settings, position)
    else:
        batches = split_into_batches(mark_cuts(video.frames(settings.start, settings.end)))
    state.save(pending_directory / STATE_FILE)

    def collect_notes() -> list[str]:
        return list(dict.fromkeys([*earlier_notes, *video.notes]))

    def save_checkpoint(batch: FrameBatch) -> None:
        last, row_count = batch.frames[-1], batch.first_row + len(batch.frames)
        position = {"time": last.time, "index": last.index, "shot": batch.shot, "rows": row_count}
        checkpoints.save(position | {"notes": collect_notes()}, _collect_states(sequence_stages))
        state.save(pending_directory / STATE_FILE)

    total = min(settings.end or state.video["duration"], state.video["duration"]) - settings.start
    saved_at, has_frames = time.monotonic(), checkpoint is not None
    with closing(process_batches(batches, stages, stored_faces)) as results:
        for batch, tables in results:
            for name, records in tables.items():
                checkpoints.append(name, records)
            state.reached, has_frames = batch.frames[-1].time, True
            try:
                if on_progress:
                    on_progress(min(state.reached - settings.start, total), total)
            except Cancelled:
                save_checkpoint(batch)
                raise
            if time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
                save_checkpoint(batch)
                saved_at = time.monotonic()
    if not has_frames:
        end = "on" if settings.end is None else f"to {format_time(settings.end)}"
        raise EmptyRangeError(f"{video.name}: no frames from {format_time(settings.start)} {end}")
    for stage in sequence_stages:
        for name, records in stage.finish().items():
            checkpoints.append(name, records)
    for name, schema in schemas.items():
        attributes = {"notes": collect_notes()} if name == "frames" else None
        path = store.data_directory / state.files[name]
        write_table(path, schema, checkpoints.iter_chunks(name), attributes)


def _resume_batches(
    video: Video, settings: Settings, position: dict[str, Any]
) -> Iterator[FrameBatch]:
    """Decoding starts a little early, so that cuts are judged as in an uninterrupted pass."""
    start = max(settings.start, position["time"] - CUT_RUN_UP_S)
    marked_frames = mark_cuts(video.frames(start, settings.end, exact_index=False))
    previous = next((frame for frame, _ in marked_frames if frame.time >= position["time"]), None)

    def renumber_frames() -> Iterator[tuple[Frame, bool]]:
        for index, (frame, is_cut) in enumerate(marked_frames, start=position["index"] + 1):
            frame.index = index
            yield frame, is_cut

    return split_into_batches(renumber_frames(), previous, position["rows"], position["shot"])


def _collect_states(stages: Sequence[SequenceStage]) -> Arrays:
    return {
        f"{stage.name}/{name}": array
        for stage in stages
        for name, array in stage.get_state().items()
    }


def _restore_states(stages: Sequence[SequenceStage], arrays: Arrays) -> None:
    for stage in stages:
        prefix = f"{stage.name}/"
        names = [name for name in arrays if name.startswith(prefix)]
        stage.restore_state({name.removeprefix(prefix): arrays[name] for name in names})
