"""The stages that spot brief facial movements, and classify them."""

from typing import Any

import numpy as np
import pyarrow as pa

from emotion_core.inference.parallel import map_with_prefetch
from emotion_core.micro.labels import CATEGORIES, EMOTIONS
from emotion_core.micro.spotting import Spotter, SpottingResult
from emotion_core.pipeline.batch import FrameBatch
from emotion_core.pipeline.measures import is_measurable
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.settings import Settings
from emotion_core.pipeline.stage import SequenceStage, Tables, TableStage
from emotion_core.storage import schemas
from emotion_core.storage.analysis_store import AnalysisStore
from emotion_core.storage.checkpoints import Arrays
from emotion_core.storage.tables import Records, build_records

_CLASSES = schemas.build_movement_class_schema(CATEGORIES, EMOTIONS)
_BATCH_SIZE = 4  # small, so that a short clip's few movements still use every core


class MovementStage(SequenceStage):
    name, inputs = "movements", ("tracks", "attributes")

    def __init__(self, models: ModelSet, settings: Settings) -> None:
        super().__init__(models, settings)
        self._spotter = Spotter(models.micro.crop)

    @property
    def is_enabled(self) -> bool:
        return self.settings.events

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {"movements": schemas.MOVEMENTS, "spotted_spans": schemas.SPOTTED_SPANS}

    def get_parameters(self) -> dict[str, Any]:
        return {"crop": self.models.micro.config.crop}

    def process_batch(self, batch: FrameBatch) -> Tables:
        observations = [o.select_faces(is_measurable(o.columns)) for o in batch.split_by_frame()]
        return _to_tables(self._spotter.update(observations))

    def finish(self) -> Tables:
        return _to_tables(self._spotter.finish())

    def get_state(self) -> Arrays:
        return self._spotter.get_state()

    def restore_state(self, state: Arrays) -> None:
        self._spotter.restore_state(state)


class MovementClassStage(TableStage):
    name, inputs = "movement_classes", ("movements",)

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {self.name: _CLASSES}

    def get_parameters(self) -> dict[str, Any]:
        return {"weights": self.models.micro.source.digest, "backend": self.models.backend}

    def compute_tables(self, store: AnalysisStore) -> Tables:
        movements = store.get_table("movements")

        def classify_batch(start: int) -> Records:
            flows = movements.read(start, start + _BATCH_SIZE, ["flow"])["flow"]
            scores = self.models.micro.classify(np.ascontiguousarray(flows))
            columns = {
                "category": scores.category_index,
                "emotion": scores.emotion_index,
                "score": scores.score,
                "emotion_scores": scores.emotion_scores,
            }
            return build_records(_CLASSES, columns)

        futures = map_with_prefetch(classify_batch, range(0, len(movements), _BATCH_SIZE))
        chunks = [future.result() for future in futures]
        return {self.name: np.concatenate([build_records(_CLASSES), *chunks])}


def _to_tables(result: SpottingResult) -> Tables:
    return {"movements": result.events, "spotted_spans": result.spans}
