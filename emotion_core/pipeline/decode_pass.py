"""The one pass over a video's pixels, which every stage that needs them shares."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from emotion_core.errors import MienError
from emotion_core.inference.parallel import get_worker_count, map_with_prefetch, prefetch
from emotion_core.media.frame import Frame
from emotion_core.pipeline.batch import FrameBatch, Observation
from emotion_core.pipeline.face_columns import drop_non_faces, run_face_stages
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.settings import Settings
from emotion_core.pipeline.stage import FaceStage, SequenceStage, Stage
from emotion_core.pipeline.stages import create_stages
from emotion_core.pipeline.stages.detections import DetectionStage, to_detections
from emotion_core.pipeline.stages.movements import MovementStage
from emotion_core.pipeline.stages.screening import ScreeningStage
from emotion_core.storage.analysis_store import AnalysisStore
from emotion_core.storage.tables import Records

_BATCH_DURATION_S = 0.5  # also the longest time between two full searches
_MAX_BATCH_PIXELS = 70e6  # shortens batches of 4K
_MAX_PIXELS_IN_FLIGHT = 250e6
_DECODE_DEPTH = 1  # batches; the pool's queue holds more

MarkedFrames = Iterable[tuple[Frame, bool]]  # each frame, and whether it starts a shot
BatchResult = tuple[FrameBatch, dict[str, Records]]


class StoredFaces:
    """Fills batches from the per-face `tables` of stages that need no rerun."""

    def __init__(self, store: AnalysisStore, tables: Sequence[str]) -> None:
        self._store, self._tables = store, tables
        self._times = store.get_table("frames").read()["time"]
        rows = store.get_table("detections").read(columns=["row"])["row"]
        self._offsets = np.searchsorted(rows, np.arange(len(self._times) + 1))

    def fill_batch(self, batch: FrameBatch) -> None:
        low, high = batch.first_row, batch.first_row + len(batch.frames)
        if self._times[low:high].tolist() != [frame.time for frame in batch.frames]:
            raise MienError(
                f"{self._store.state.video['name']}: its frames decode differently than in its"
                " earlier analysis; delete that analysis, or choose another output directory"
            )
        offsets = self._offsets[low : high + 1]
        for name in self._tables:
            batch.add_columns(self._store.get_table(name).read(offsets[0], offsets[-1]))
        records = self._store.get_table("detections").read(offsets[0], offsets[-1])
        batch.detections = [*map(to_detections, np.split(records, offsets[1:-1] - offsets[0]))]


def split_into_batches(
    marked_frames: MarkedFrames, previous: Frame | None = None, first_row: int = 0, shot: int = -1
) -> Iterator[FrameBatch]:
    """Batches end at cuts and on a fixed time grid, so a resumed pass splits as the first did.

    To resume, give the last frame that was processed, the rows so far, and that frame's shot.
    """
    batch = None
    for frame, is_cut in marked_frames:
        if batch and (
            is_cut
            or frame.time // _BATCH_DURATION_S != batch.frames[-1].time // _BATCH_DURATION_S
            or batch.pixel_count > _MAX_BATCH_PIXELS
        ):
            previous, first_row = batch.frames[-1], first_row + len(batch.frames)
            yield batch
            batch = None
        if batch is None:
            previous = None if is_cut else previous
            shot += previous is None
            batch = FrameBatch([], previous_frame=previous, first_row=first_row, shot=shot)
        batch.frames.append(frame)
    if batch:
        yield batch


def process_batches(
    batches: Iterator[FrameBatch], stages: Sequence[Stage], stored: StoredFaces | None = None
) -> Generator[BatchResult]:
    """Run `stages`, and yield each batch in order with its new rows by table name.

    Decoding runs ahead in one thread, detection and the face stages run in a pool, and the
    sequence stages run in the caller's thread.
    """
    detection_stage = next((stage for stage in stages if isinstance(stage, DetectionStage)), None)
    face_stages = [stage for stage in stages if isinstance(stage, FaceStage)]

    def process_faces(batch: FrameBatch) -> BatchResult:
        if detection_stage:
            batch.detections = detection_stage.detect_faces(batch)
        elif stored:
            stored.fill_batch(batch)
        return batch, run_face_stages(face_stages, batch)

    decoded = prefetch(batches, _DECODE_DEPTH)
    futures = map_with_prefetch(
        process_faces,
        decoded,
        depth=get_worker_count() + 1,
        get_cost=lambda batch: batch.pixel_count,
        max_cost=_MAX_PIXELS_IN_FLIGHT,
    )
    with closing(decoded), closing(futures):
        for future in futures:
            batch, tables = future.result()
            for stage in stages:
                if isinstance(stage, SequenceStage):
                    tables |= stage.process_batch(batch)
                    if stage.face_table:
                        batch.add_columns(tables[stage.face_table])
            yield batch, tables


def observe_frames(models: ModelSet, marked_frames: MarkedFrames) -> Iterator[list[Observation]]:
    """Each batch's detected, scored and tracked faces, without storing anything."""
    stages = create_stages(models, Settings(), Stage)
    stages = [stage for stage in stages if not isinstance(stage, MovementStage | ScreeningStage)]
    for batch, _ in process_batches(split_into_batches(marked_frames), stages):
        yield [drop_non_faces(observation) for observation in batch.split_by_frame()]
