"""The interfaces of a stage, which is what writes an analysis's tables."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa
from numpy.typing import ArrayLike

from emotion_core.pipeline.batch import FrameBatch
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.settings import Settings
from emotion_core.storage.analysis_store import AnalysisStore
from emotion_core.storage.checkpoints import Arrays
from emotion_core.storage.tables import Records

Tables = Mapping[str, Records]  # rows by table name


class Stage:
    """One instance serves one run. It is rerun only if its fingerprint changes.

    The fingerprint covers `name`, `version`, `get_parameters()`, and its inputs' fingerprints.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # increment it when the same input gives another output
    inputs: ClassVar[tuple[str, ...]] = ()  # stage names
    face_table: ClassVar[str | None] = None  # its table with one row per detection, if any

    def __init__(self, models: ModelSet, settings: Settings) -> None:
        self.models, self.settings = models, settings

    @property
    def is_enabled(self) -> bool:
        """A disabled stage does not run, and its tables are empty."""
        return True

    def get_schemas(self) -> dict[str, pa.Schema]:
        """By table name."""
        raise NotImplementedError

    def get_parameters(self) -> dict[str, Any]:
        """The settings, weight digests and precision that the output depends on, as JSON values."""
        return {}


class FaceStage(Stage):
    """Computes per-face values without state: in worker threads, and for photos and cameras too.

    Besides the detections, its inputs can be other face stages, whose values are in the batch.
    """

    inputs = ("detections",)

    def __init_subclass__(cls) -> None:
        cls.face_table = cls.name

    def get_schema(self) -> pa.Schema:
        raise NotImplementedError

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {self.name: self.get_schema()}

    def compute_columns(self, batch: FrameBatch) -> Mapping[str, ArrayLike]:
        """Each of the schema's columns, for a batch with at least one face."""
        raise NotImplementedError


class SequenceStage(Stage):
    """Sees the batches of the decode pass in order, and may carry state between them."""

    def process_batch(self, batch: FrameBatch) -> Tables:
        """The rows to append."""
        raise NotImplementedError

    def finish(self) -> Tables:
        """The rows to append after the last batch."""
        return {}

    def get_state(self) -> Arrays:
        """What `restore_state` needs in order to continue with identical results."""
        return {}

    def restore_state(self, state: Arrays) -> None:
        pass


class TableStage(Stage):
    """Reads its inputs' tables after the decode pass, and needs no pixels."""

    def compute_tables(self, store: AnalysisStore) -> Tables:
        raise NotImplementedError
