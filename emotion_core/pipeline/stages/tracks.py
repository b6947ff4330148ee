"""The stage that links faces from frame to frame, and samples each track's identity."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from emotion_core.faces.appearance import APPEARANCE_SIZE
from emotion_core.faces.identity_sampling import IdentitySampler
from emotion_core.faces.tracker import Tracker
from emotion_core.pipeline.batch import FrameBatch
from emotion_core.pipeline.stage import SequenceStage, Tables
from emotion_core.storage import schemas
from emotion_core.storage.checkpoints import Arrays
from emotion_core.storage.schemas import define_column, define_tensor
from emotion_core.storage.tables import build_records


class TrackStage(SequenceStage):
    name, version, inputs, face_table = "tracks", 2, ("detections",), "face_tracks"

    @cached_property
    def _tracker(self) -> Tracker:
        return Tracker(IdentitySampler(self.models.identity))

    @cached_property
    def _embedding_schema(self) -> pa.Schema:
        """Biometric data: this table must stay in the analysis's data directory."""
        embedding = define_tensor(pa.float16(), self.models.identity.embedding_size)
        appearance = define_tensor(pa.float16(), APPEARANCE_SIZE)
        return pa.schema(
            [
                schemas.TRACK,
                define_column("quality", pa.float32(), "The samples' mean quality, from 0 to 1"),
                define_column("embedding", embedding, "The samples' mean identity embedding"),
                define_column("appearance", appearance, "Mean colour and edge histograms"),
            ]
        )

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {
            "face_tracks": schemas.FACE_TRACKS,
            "embeddings": self._embedding_schema,
            "thumbnails": schemas.THUMBNAILS,
        }

    def get_parameters(self) -> dict[str, Any]:
        return {"model": self.models.identity.source.digest, "backend": self.models.backend}

    def process_batch(self, batch: FrameBatch) -> Tables:
        if batch.previous_frame is None:
            self._tracker.end_all_tracks()
        track_ids = []
        for observation in batch.split_by_frame():
            track_ids += self._tracker.update(
                observation.frame, observation.faces, observation.crops
            )
        face_tracks = build_records(schemas.FACE_TRACKS, {"track": track_ids})
        return {"face_tracks": face_tracks, **self._summarise_ended_tracks()}

    def finish(self) -> Tables:
        self._tracker.end_all_tracks()
        return self._summarise_ended_tracks()

    def get_state(self) -> Arrays:
        return self._tracker.get_state()

    def restore_state(self, state: Arrays) -> None:
        self._tracker.restore_state(state)

    def _summarise_ended_tracks(self) -> Tables:
        if not (tracks := [track for track in self._tracker.take_ended() if track.samples.count]):
            return {}
        track_ids = [track.id for track in tracks]
        means = [track.samples.compute_mean(track.seen_at) for track in tracks]
        embeddings: dict[str, Any] = {
            "track": track_ids,
            "quality": [quality for _, quality in means],
            "embedding": [embedding for embedding, _ in means],
            "appearance": [t.samples.appearance_sum / t.samples.appearance_weight for t in tracks],
        }
        thumbnails: dict[str, Any] = {
            "track": track_ids,
            "quality": [track.portrait_quality for track in tracks],
            "jpeg": np.array([track.portrait for track in tracks], object),
        }
        return {
            "embeddings": build_records(self._embedding_schema, embeddings),
            "thumbnails": build_records(schemas.THUMBNAILS, thumbnails),
        }
