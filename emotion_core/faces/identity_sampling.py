"""When to embed a tracked face, and when the track has switched to another person.

An embedding costs as much as several frames of the rest of the pipeline. So a face is embedded
when its track starts, when its thumbnail is unlike those already embedded, and at a slow interval.
"""

from dataclasses import dataclass, field
from typing import Protocol

import cv2
import numpy as np

from emotion_core.faces.appearance import (
    APPEARANCE_SIZE,
    compute_appearance,
    compute_appearance_distances,
)
from emotion_core.faces.detections import Detections, Floats
from emotion_core.faces.identity import extract_identity_crops
from emotion_core.faces.identity_clustering import compute_face_evidence
from emotion_core.media.frame import Frame, Pixels

_MIN_FACE_HEIGHT = 12  # pixels
_MIN_CONTRAST = 1.5  # deviation in grey levels; the middle of a fade has less
_THUMBNAIL_SIZE, _MAX_KEYFRAMES = 16, 12
# By seconds since the last sample, the distance from every keyframe that triggers the next one.
_NOVELTY_THRESHOLDS = ((0.3, 1.5, 8.0, 16.0), (0.1, 0.07, 0.06, 0.0))
# After a false alarm, both thresholds rise to this multiple of its novelty, up to a limit.
_BACKOFF_FACTOR, _MAX_BACKOFF = 1.5, 4.0
_MIN_BACKOFF = ((0.4, 0.65), (3.5, 1.0))  # by quality: poor samples cannot split a track
_JUMP_DISTANCE = 0.15  # between consecutive thumbnails
_MIN_INTERVAL_S, _SECOND_SAMPLE_DELAY_S = 0.24, 0.8
_GOOD_QUALITY = 0.7
# A similarity (a cosine divided by the qualities) that is low and falling suggests a dissolve.
_RECHECK_SIMILARITY, _MIN_SIMILARITY_DROP = 0.95, 0.06
# A false split loses the movements around it, and an expression can lower one person's cosine to
# 0.5. So a split needs a low cosine and low evidence, or weak evidence and a changed appearance.
_SPLIT_COSINE, _SPLIT_EVIDENCE = 0.38, -2.0
_WEAK_EVIDENCE, _MIN_JOINT_QUALITY, _SPLIT_APPEARANCE_DISTANCE = 1.0, 0.6, 0.2
_AFTER_SPLIT_DELAY_S = 0.6
_SAMPLE_WEIGHT_RANGE_S = (0.05, 3.0)
_MAX_APPEARANCE_SAMPLES = 3
# A token bucket in video time bounds the cost in crowds.
_BURST_SAMPLES, _SAMPLES_PER_SECOND = 16.0, 3.0


class Embedder(Protocol):
    embedding_size: int

    def embed_crops(self, crops: Pixels) -> tuple[Floats, Floats]: ...


def _create_empty() -> Floats:
    return np.zeros(0, np.float32)


@dataclass
class IdentitySamples:
    """One track's samples, as running sums of constant size.

    A sample is weighted by its quality and by the time until the next one, so the brief samples
    of a transition hardly count. The latest sample joins the sums when the next one is added.
    """

    count: int = 0
    sampled_at: float = 0.0
    recheck_at: float = np.inf
    is_after_split: bool = False
    backoff: float = 1.0  # multiplies the thresholds of a face that changes a lot by itself
    latest_embedding: Floats = field(default_factory=_create_empty)
    latest_quality: float = 0.0
    latest_similarity: float = 1.0  # to the earlier samples; low in a dissolve
    embedding_sum: Floats = field(default_factory=_create_empty)
    quality_sum: float = 0.0
    weight_sum: float = 0.0
    appearance_sum: Floats = field(default_factory=lambda: np.zeros(APPEARANCE_SIZE, np.float32))
    appearance_weight: float = 0.0
    thumbnail: Floats = field(default_factory=_create_empty)  # of the previous frame
    keyframes: Floats = field(default_factory=_create_empty)  # sampled thumbnails, concatenated

    def compute_mean(self, time: float) -> tuple[Floats, float]:
        """The mean embedding (not renormalised) and quality up to `time`. Requires `count` > 0."""
        embedding_sum, quality_sum, weight_sum = self._compute_sums(time)
        return embedding_sum / weight_sum, quality_sum / weight_sum

    def compute_novelty(self) -> float:
        """The cosine distance from `thumbnail` to the nearest keyframe. Requires `count` > 0."""
        return 1 - float((self.keyframes.reshape(-1, len(self.thumbnail)) @ self.thumbnail).max())

    def add_embedding(self, time: float, embedding: Floats, quality: float) -> None:
        if self.count:
            self.embedding_sum, self.quality_sum, self.weight_sum = self._compute_sums(time)
        else:
            self.embedding_sum = np.zeros_like(embedding)
        self.latest_embedding, self.latest_quality = embedding, quality
        self.count, self.sampled_at = self.count + 1, time
        self.keyframes = np.r_[self.keyframes, self.thumbnail][
            -_MAX_KEYFRAMES * _THUMBNAIL_SIZE**2 :
        ]

    def discard_samples(self) -> None:
        vars(self).update(vars(IdentitySamples(thumbnail=self.thumbnail)))

    def _compute_sums(self, time: float) -> tuple[Floats, float, float]:
        duration = float(np.clip(time - self.sampled_at, *_SAMPLE_WEIGHT_RANGE_S))
        weight = duration * (self.latest_quality**2 + 1e-4)
        return (
            self.embedding_sum + np.float32(weight) * self.latest_embedding,
            self.quality_sum + weight * self.latest_quality,
            self.weight_sum + weight,
        )


@dataclass
class IdentitySampler:
    embedder: Embedder
    tokens: float = _BURST_SAMPLES
    updated_at: float = 0.0

    def update(
        self, frame: Frame, faces: Detections, crops: Pixels, histories: list[IdentitySamples]
    ) -> dict[int, IdentitySamples]:
        """Sample the faces that are due. `crops` are their aligned grey crops.

        Returns the history of each sampled row: the one from `histories`, or a new one if the
        face is now another person's, in which case the caller must start a new track.
        """
        elapsed, self.updated_at = max(0.0, frame.time - self.updated_at), frame.time
        self.tokens = min(_BURST_SAMPLES, self.tokens + elapsed * _SAMPLES_PER_SECOND)
        heights = faces.xywh[:, 3].tolist()
        due_rows = [
            row
            for row, history in enumerate(histories)
            if heights[row] >= _MIN_FACE_HEIGHT
            and _update_thumbnail(history, crops[row], frame.time)
        ]
        due_rows.sort(key=lambda row: -heights[row] * (1 if histories[row].count else 2))
        if not (rows := due_rows[: int(self.tokens)]):
            return {}
        self.tokens -= len(rows)
        embeddings, qualities = self.embedder.embed_crops(
            extract_identity_crops(frame, faces[rows])
        )
        return {
            row: _add_sample(histories[row], frame, faces[[row]], embedding, quality)
            for row, embedding, quality in zip(rows, embeddings, qualities.tolist(), strict=True)
        }


def _update_thumbnail(history: IdentitySamples, crop: Pixels, time: float) -> bool:
    """Store this frame's thumbnail, and return whether the face is due for a sample."""
    size = (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
    thumbnail = cv2.resize(crop, size, interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    thumbnail -= thumbnail.mean()  # with unit norm, so a fade or a tint changes nothing
    if (norm := np.sqrt(thumbnail @ thumbnail)) < _MIN_CONTRAST * _THUMBNAIL_SIZE:
        return False
    thumbnail /= norm
    previous, history.thumbnail = history.thumbnail, thumbnail
    if not history.count or time >= history.recheck_at:
        return True
    novelty = history.compute_novelty() / history.backoff
    if min(novelty, (1 - previous @ thumbnail) / history.backoff) > _JUMP_DISTANCE:
        return True
    elapsed = time - history.sampled_at
    return elapsed >= _MIN_INTERVAL_S and novelty + 1e-4 > np.interp(elapsed, *_NOVELTY_THRESHOLDS)


def _is_another_person(
    history: IdentitySamples, frame: Frame, face: Detections, cosine: float, joint_quality: float
) -> bool:
    evidence = compute_face_evidence(cosine, joint_quality)
    if cosine < _SPLIT_COSINE and evidence < _SPLIT_EVIDENCE:
        return True
    if evidence > _WEAK_EVIDENCE or joint_quality < _MIN_JOINT_QUALITY:
        return False
    known, current = (
        history.appearance_sum / history.appearance_weight,
        compute_appearance(frame, face),
    )
    return bool(
        compute_appearance_distances(known[None], current[None]) > _SPLIT_APPEARANCE_DISTANCE
    )


def _add_sample(
    history: IdentitySamples, frame: Frame, face: Detections, embedding: Floats, quality: float
) -> IdentitySamples:
    """Returns `history`, or a new one if the sample shows another person."""
    if not history.count:
        delay = _SECOND_SAMPLE_DELAY_S if quality < _GOOD_QUALITY else np.inf
    elif history.is_after_split:
        # The sample that split the track may be a blend of two people, so it is discarded.
        history.discard_samples()
        delay = np.inf
    else:
        if history.count > 1 and history.recheck_at < np.inf:
            history.sampled_at = frame.time  # the suspect sample gets the minimum weight
        mean, mean_quality = history.compute_mean(frame.time)
        cosine, joint_quality = float(mean @ embedding), mean_quality * quality
        similarity = cosine / (joint_quality + 1e-4)
        is_falling = similarity < min(
            _RECHECK_SIMILARITY, history.latest_similarity - _MIN_SIMILARITY_DROP
        )
        delay = _MIN_INTERVAL_S if is_falling else np.inf
        history.latest_similarity = similarity
        if frame.time < history.recheck_at:
            backoff = _BACKOFF_FACTOR * history.compute_novelty() / _NOVELTY_THRESHOLDS[1][0]
            history.backoff = min(max(backoff, 1.0), _MAX_BACKOFF)
        if _is_another_person(history, frame, face, cosine, joint_quality):
            history = IdentitySamples(
                thumbnail=history.thumbnail, is_after_split=True, latest_similarity=0.0
            )
            delay = _AFTER_SPLIT_DELAY_S
    history.add_embedding(frame.time, embedding, quality)
    history.recheck_at = frame.time + delay
    history.backoff = max(history.backoff, float(np.interp(quality, *_MIN_BACKOFF)))
    if history.count == 1 or (history.count <= _MAX_APPEARANCE_SAMPLES and delay == np.inf):
        weight = quality**2 + 1e-4
        history.appearance_sum = history.appearance_sum + np.float32(weight) * compute_appearance(
            frame, face
        )
        history.appearance_weight += weight
    return history
