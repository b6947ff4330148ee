"""Linking face detections from frame to frame within a shot."""

from dataclasses import dataclass, field

import numpy as np

from emotion_core.faces.alignment import estimate_head_turn, extract_portrait
from emotion_core.faces.detections import Detections, Floats, compute_iou, match_detections
from emotion_core.faces.identity_sampling import IdentitySampler, IdentitySamples
from emotion_core.media.frame import Frame, Pixels, encode_jpeg

_MIN_IOU = 0.2
_TRACK_TIMEOUT_S = 1.0
_PORTRAIT_SIZE = 112


@dataclass
class Track:
    """One face for as long as it stays in view in one shot."""

    id: int
    xywh: Floats
    seen_at: float = 0.0
    samples: IdentitySamples = field(default_factory=IdentitySamples)
    portrait: bytes = b""  # JPEG
    portrait_quality: float = 0.0


class Tracker:
    """Matches boxes by IoU.

    With a `sampler`, tracks also get identity samples and a portrait, and a track ends when its
    face becomes another person's, as in a dissolve or a cut in one pane of a split screen.
    """

    def __init__(self, sampler: IdentitySampler | None = None) -> None:
        self._sampler = sampler
        self._active: dict[int, Track] = {}
        self._ended: list[Track] = []
        self._track_count = 0

    def update(self, frame: Frame, faces: Detections, crops: Pixels) -> list[int]:
        """The track id of each face. `crops` are the faces' aligned grey crops."""
        for track in list(self._active.values()):
            if frame.time - track.seen_at > _TRACK_TIMEOUT_S:
                self._end_track(track)
        candidates = list(self._active.values())
        boxes = np.array([track.xywh for track in candidates], np.float32).reshape(-1, 4)
        matches = dict(
            zip(*match_detections(compute_iou(faces.xywh, boxes), _MIN_IOU), strict=True)
        )
        tracks = [
            candidates[matches[row]] if row in matches else self._start_track(xywh)
            for row, xywh in enumerate(faces.xywh)
        ]
        if self._sampler:
            histories = [track.samples for track in tracks]
            for row, samples in self._sampler.update(frame, faces, crops, histories).items():
                if samples is not histories[row]:
                    self._end_track(tracks[row])
                    tracks[row] = self._start_track(faces.xywh[row])
                    tracks[row].samples = samples
                _update_portrait(tracks[row], frame, faces[[row]], crops[row])
        for track, xywh in zip(tracks, faces.xywh, strict=True):
            track.xywh, track.seen_at = xywh, frame.time
        return [track.id for track in tracks]

    def end_all_tracks(self) -> None:
        self._ended += self._active.values()
        self._active = {}

    def take_ended(self) -> list[Track]:
        """The tracks that ended since the last call."""
        ended, self._ended = self._ended, []
        return ended

    def get_state(self) -> dict[str, np.ndarray]:
        """What `restore_state` needs in order to continue. Call `take_ended` first."""
        state = {"track_count": self._track_count, "ids": np.array([*self._active], np.int64)}
        arrays = {name: np.atleast_1d(value) for name, value in state.items()}
        for prefix, owner in self._list_stateful_objects():
            for name, value in vars(owner).items():
                if isinstance(value, bytes):
                    arrays[f"{prefix}.{name}"] = np.frombuffer(value, np.uint8)
                elif isinstance(value, int | float | np.ndarray):
                    arrays[f"{prefix}.{name}"] = np.atleast_1d(value)
        return arrays

    def restore_state(self, arrays: dict[str, np.ndarray]) -> None:
        self._track_count = arrays["track_count"].item()
        self._active = {id: Track(id, np.zeros(4, np.float32)) for id in arrays["ids"].tolist()}
        for prefix, owner in self._list_stateful_objects():
            for name, default in vars(owner).items():
                if isinstance(default, bytes):
                    setattr(owner, name, arrays[f"{prefix}.{name}"].tobytes())
                elif isinstance(default, int | float):
                    setattr(owner, name, arrays[f"{prefix}.{name}"].item())
                elif isinstance(default, np.ndarray):
                    setattr(owner, name, arrays[f"{prefix}.{name}"])

    def _list_stateful_objects(self) -> list[tuple[str, object]]:
        objects: list[tuple[str, object]] = [("sampler", self._sampler)] if self._sampler else []
        for id, track in self._active.items():
            objects += [(f"track{id}", track), (f"samples{id}", track.samples)]
        return objects

    def _start_track(self, xywh: Floats) -> Track:
        track = self._active[self._track_count] = Track(self._track_count, xywh)
        self._track_count += 1
        return track

    def _end_track(self, track: Track) -> None:
        self._ended.append(self._active.pop(track.id))


def _update_portrait(track: Track, frame: Frame, face: Detections, crop: Pixels) -> None:
    """Keep the largest, clearest and most frontal of the sampled faces."""
    frontality = 1.2 + np.cos(np.radians(estimate_head_turn(face.landmarks)[0]))
    clarity = track.samples.latest_quality**2 * np.clip(track.samples.latest_similarity, 0.1, 1)
    contrast = min(crop.std() / 25, 1) + 1e-3  # low in a fade, which the embedding ignores
    quality = float(min(face.xywh[0, 3], 100) * frontality * clarity * contrast)
    if quality > 1.05 * track.portrait_quality:
        track.portrait = encode_jpeg(extract_portrait(frame, face, _PORTRAIT_SIZE))
        track.portrait_quality = quality
