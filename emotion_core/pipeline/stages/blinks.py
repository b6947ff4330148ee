"""The stage that marks blinks, from each track's AU45."""

import numpy as np
import pyarrow as pa

from emotion_core.faces.attribute_blinks import MAX_FRAME_INTERVAL, detect_blinks
from emotion_core.pipeline.measures import compute_frame_durations
from emotion_core.pipeline.stage import Tables, TableStage
from emotion_core.storage.analysis_store import AnalysisStore
from emotion_core.storage.schemas import define_column
from emotion_core.storage.tables import build_records

_SCHEMA = pa.schema(
    [
        define_column(
            "blink",
            pa.float32(),
            "The peak of a blink. Empty if the face is not measurable, or below 9 frames a second.",
            unit="1 or 0",
            decimals=0,
            is_exported=True,
        )
    ]
)


class BlinkStage(TableStage):
    name, inputs, face_table = "blinks", ("tracks", "attributes"), "blinks"

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {self.name: _SCHEMA}

    def compute_tables(self, store: AnalysisStore) -> Tables:
        frame_times = store.get_table("frames").read()["time"]
        rows = store.get_table("detections").read(columns=["row"])["row"]
        tracks = store.get_table("face_tracks").read()["track"]
        closure = store.get_table("attributes").read(columns=["AU45"])["AU45"]
        closure[compute_frame_durations(frame_times)[rows] > MAX_FRAME_INTERVAL] = np.nan
        blink = np.where(np.isnan(closure), np.nan, 0)
        order = np.argsort(tracks, kind="stable")
        for faces in np.split(order, np.flatnonzero(np.diff(tracks[order])) + 1):
            times = frame_times[rows[faces]]
            peaks = [found.peak for found in detect_blinks(times, closure[faces])]
            blink[faces[np.searchsorted(times, peaks)]] = 1
        return {self.name: build_records(_SCHEMA, {"blink": blink})}
