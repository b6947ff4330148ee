"""The stage that groups tracks into people."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from emotion_core.faces.detections import Floats, Indices
from emotion_core.faces.grouping import compute_prominence
from emotion_core.faces.identity_clustering import TRACK_SUMMARY, Tracks, cluster_tracks
from emotion_core.pipeline.measures import compute_frame_durations, iter_row_chunks
from emotion_core.pipeline.stage import Tables, TableStage
from emotion_core.storage import schemas
from emotion_core.storage.analysis_store import AnalysisStore
from emotion_core.storage.tables import build_records


class IdentityStage(TableStage):
    name, version, inputs = "identities", 2, ("tracks", "screening")

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {"tracks": schemas.TRACKS}

    def compute_tables(self, store: AnalysisStore) -> Tables:
        screening = np.sort(store.get_table("screening").read(), order="track")
        return {"tracks": group_stored_tracks(store, ~screening["is_face"] | screening["is_still"])}


def group_stored_tracks(store: AnalysisStore, is_excluded: NDArray[np.bool_]) -> Tracks:
    """The rows of the tracks table.

    A track marked in `is_excluded` joins Others, and takes no prominence from the faces beside it.
    """
    track_ids = store.get_table("face_tracks").read()["track"]
    tracks, face_seconds = _summarise_tracks(store, track_ids, is_excluded)
    embeddings = store.get_table("embeddings")
    sampled = embeddings.read(columns=["track", "quality"])
    tracks["quality"][sampled["track"]] = sampled["quality"]
    embedding_rows = np.zeros(len(tracks), np.int64)
    embedding_rows[sampled["track"]] = np.arange(len(sampled))

    def load_descriptors(ids: Indices) -> tuple[Floats, Floats]:
        records = embeddings.take(embedding_rows[ids])
        return records["embedding"].astype(np.float32), records["appearance"].astype(np.float32)

    columns = {name: tracks[name] for name in ("start", "end", "seconds", "prominence")}
    people = cluster_tracks(tracks, load_descriptors, face_seconds, is_excluded)
    return build_records(schemas.TRACKS, {**columns, "group": people})


def _summarise_tracks(
    store: AnalysisStore, track_ids: NDArray[np.integer], is_excluded: NDArray[np.bool_]
) -> tuple[Tracks, float]:
    """TRACK_SUMMARY records without `quality`, and the seconds with an included face in view."""
    frames, detections = store.get_table("frames").read(), store.get_table("detections")
    durations = compute_frame_durations(frames["time"])
    rows = detections.read(columns=["row"])["row"]
    tracks = np.zeros(len(is_excluded), TRACK_SUMMARY)
    first_faces, last_faces = np.full(len(tracks), len(rows)), np.zeros(len(tracks), np.int64)
    has_face = np.zeros(len(frames), bool)
    face_offsets = np.searchsorted(rows, np.arange(len(frames) + 1))
    for low, high in iter_row_chunks(face_offsets, 0, len(frames)):
        faces = np.arange(face_offsets[low], face_offsets[high])
        np.minimum.at(first_faces, track_ids[faces], faces)
        np.maximum.at(last_faces, track_ids[faces], faces)
        np.add.at(tracks["seconds"], track_ids[faces], durations[rows[faces]])
        faces = faces[~is_excluded[track_ids[faces]]]
        has_face[rows[faces]] = True
        prominence = compute_prominence(rows[faces], detections.take(faces, ["xywh"])["xywh"][:, 3])
        np.add.at(tracks["prominence"], track_ids[faces], durations[rows[faces]] * prominence)

    first_rows, last_rows = rows[first_faces], rows[last_faces]
    tracks["start"], tracks["shot"] = frames["time"][first_rows], frames["shot"][first_rows]
    tracks["end"] = frames["time"][last_rows] + durations[last_rows]
    tracks["first_xywh"] = detections.take(first_faces, ["xywh"])["xywh"]
    tracks["last_xywh"] = detections.take(last_faces, ["xywh"])["xywh"]
    return tracks, float(durations[has_face].sum())
