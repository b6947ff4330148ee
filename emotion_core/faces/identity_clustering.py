"""Grouping a video's tracks into people, by face, clothing, position and continuity.

Each cue gives evidence that two tracks show one person, on the scale of a log-likelihood ratio.
The face decides where both embeddings are good; the other cues count more as quality falls.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.appearance import compute_appearance_distances
from emotion_core.faces.detections import Floats, Indices, compute_iou
from emotion_core.faces.grouping import OTHERS, select_main_people

TRACK_SUMMARY = np.dtype(
    [
        ("start", "<f8"),
        ("end", "<f8"),
        ("seconds", "<f8"),  # on screen
        ("prominence", "<f8"),  # seconds, weighted by `compute_prominence`
        ("shot", "<i4"),
        ("first_xywh", "<f4", 4),
        ("last_xywh", "<f4", 4),
        ("quality", "<f4"),  # of the mean embedding; 0 for a track that was never sampled
    ]
)
Tracks = NDArray[np.void]
# Track indices -> their mean embeddings and their mean appearance descriptors.
DescriptorLoader = Callable[[Indices], tuple[Floats, Floats]]

# By the product of two qualities, the cosine that separates one person's pairs from two people's.
_MATCH_COSINES = ((0.2, 0.5, 0.7, 0.85), (0.25, 0.3, 0.42, 0.53))
_FACE_GAIN = 40.0
_MATCH_APPEARANCE_DISTANCE, _APPEARANCE_GAIN, _MAX_APPEARANCE_EVIDENCE = 0.32, 40.0, 5.0
_POSITION_EVIDENCE, _CONTINUITY_EVIDENCE = 1.0, 4.0
_CONTINUITY_GAP_S, _CONTINUITY_IOU = 3.0, 0.2
_CO_OCCURRENCE_S = 0.3
_CO_OCCURRENCE_EVIDENCE = -4.0  # only a video wall's copy of a face overcomes it
# A prominent but poorly seen face is more likely a known person than a new one: by its quality,
# the evidence added once all clear matches are merged.
_KNOWN_PERSON_PRIOR = ((0.55, 0.8), (3.0, 0.0))
_MIN_IDENTIFIABLE_QUALITY = 0.4
_MIN_UNIDENTIFIED_PRESENCE = 0.4  # of the time with a face in view; hands stay well below it
_MAX_CLUSTERED_TRACKS = 600  # the most prominent tracks form the clusters, and the rest join them


def compute_face_evidence(cosine: Floats | float, joint_quality: Floats | float) -> Floats:
    """Positive for one person. `joint_quality` is the product of the two qualities."""
    margin = cosine - np.interp(joint_quality, *_MATCH_COSINES)
    return np.asarray(_FACE_GAIN * joint_quality * margin, np.float32)


def cluster_tracks(
    tracks: Tracks,
    load_descriptors: DescriptorLoader,
    face_seconds: float,
    is_excluded: NDArray[np.bool_] | None = None,
) -> NDArray[np.int32]:
    """Each track's person, numbered by first appearance, or OTHERS for a passing face.

    `tracks` are TRACK_SUMMARY records in order of start, and `face_seconds` is the time with any
    face in view. Tracks marked in `is_excluded` become OTHERS. At most 1,200 tracks' descriptors
    are in memory at once.
    """
    clusters = np.full(len(tracks), OTHERS, np.int32)
    is_eligible = tracks["quality"] > 0
    if is_excluded is not None:
        is_eligible &= ~is_excluded
    if not len(sampled := np.flatnonzero(is_eligible)):
        return clusters
    ranked = sampled[np.lexsort((-tracks["seconds"][sampled], -tracks["prominence"][sampled]))]
    seeds = ranked[:_MAX_CLUSTERED_TRACKS]
    descriptors = load_descriptors(seeds)
    weights = np.sqrt(tracks["seconds"][seeds]) * tracks["quality"][seeds] ** 2 + 1e-6
    priors = np.interp(tracks["quality"], *_KNOWN_PERSON_PRIOR)
    priors *= tracks["prominence"] / (tracks["seconds"] + 1e-9)
    evidence = _compare_tracks(tracks[seeds], descriptors, tracks[seeds], descriptors)
    clusters[seeds] = _merge_clusters(
        evidence, _compute_timing_evidence(tracks[seeds], tracks[seeds]), priors[seeds], weights
    )

    labels = np.unique(clusters[seeds])
    membership = (clusters[seeds, None] == labels) * weights[:, None]
    membership /= membership.sum(0)
    for start in range(len(seeds), len(ranked), _MAX_CLUSTERED_TRACKS):
        batch = ranked[start : start + _MAX_CLUSTERED_TRACKS]
        scores = _compare_tracks(tracks[batch], load_descriptors(batch), tracks[seeds], descriptors)
        timing = _compute_timing_evidence(tracks[batch], tracks[seeds])
        by_cluster = [_pool_timing_evidence(timing.T[clusters[seeds] == label]) for label in labels]
        timing = np.transpose(by_cluster)
        scores = scores @ membership + timing + priors[batch, None] * (timing >= 0)
        clusters[batch] = np.where(scores.max(1) > 0, labels[scores.argmax(1)], OTHERS)
    people = select_main_people(tracks, clusters, face_seconds)
    people = _drop_unidentifiable_people(tracks, people, face_seconds)
    return select_main_people(tracks, people, face_seconds)


def _compare_tracks(
    a: Tracks, a_descriptors: tuple[Floats, Floats], b: Tracks, b_descriptors: tuple[Floats, Floats]
) -> Floats:
    """(len(a), len(b)) evidence from faces, appearance and position."""
    joint_quality = a["quality"][:, None] * b["quality"]
    face = compute_face_evidence(a_descriptors[0] @ b_descriptors[0].T, joint_quality)
    appearance = _APPEARANCE_GAIN * (
        _MATCH_APPEARANCE_DISTANCE
        - compute_appearance_distances(a_descriptors[1], b_descriptors[1])
    )
    appearance = appearance.clip(-_MAX_APPEARANCE_EVIDENCE, _MAX_APPEARANCE_EVIDENCE)
    position = _POSITION_EVIDENCE * compute_iou(a["first_xywh"], b["first_xywh"])
    return face + (1 - joint_quality) * (appearance + position)


def _compute_timing_evidence(a: Tracks, b: Tracks) -> Floats:
    """Negative for tracks on screen together, and positive where one continues the other."""

    def is_followed_by(earlier: Tracks, later: Tracks) -> NDArray[np.bool_]:
        gaps = later["start"] - earlier["end"][:, None]
        return (
            (earlier["shot"][:, None] == later["shot"])
            & (gaps >= -_CO_OCCURRENCE_S)
            & (gaps <= _CONTINUITY_GAP_S)
            & (compute_iou(earlier["last_xywh"], later["first_xywh"]) > _CONTINUITY_IOU)
        )

    shared = np.minimum(a["end"][:, None], b["end"]) - np.maximum(a["start"][:, None], b["start"])
    is_continuous = is_followed_by(a, b) | is_followed_by(b, a).T
    uncertainty = 1 - a["quality"][:, None] * b["quality"]
    # Co-occurrence cancels the appearance evidence, since neighbours often dress alike.
    co_occurrence = _CO_OCCURRENCE_EVIDENCE - uncertainty * _MAX_APPEARANCE_EVIDENCE
    continuity = _CONTINUITY_EVIDENCE * is_continuous * uncertainty
    return np.where(shared > _CO_OCCURRENCE_S, co_occurrence, continuity)


def _pool_timing_evidence(rows: Floats) -> Floats:
    """A cluster's timing evidence from its tracks' rows: co-occurrence overrides continuity."""
    lowest = rows.min(0)
    return np.where(lowest < 0, lowest, rows.max(0))


def _merge_clusters(
    evidence: Floats, timing: Floats, priors: np.ndarray, weights: np.ndarray
) -> Indices:
    """Merge the best pair of clusters while its total evidence is positive.

    `evidence` is averaged over two clusters' tracks, while `timing` holds if any pair of their
    tracks has it. SciPy's linkages cannot combine the two.
    """
    clusters, priors, weights = np.arange(len(evidence)), priors.copy(), weights.copy()
    np.fill_diagonal(evidence, -np.inf)
    while True:
        total = evidence + timing
        if total.max() <= 0:
            total += np.maximum(priors[:, None], priors) * (timing >= 0)
        target, source = sorted(divmod(int(total.argmax()), len(total)))
        if total[target, source] <= 0:
            return clusters
        pair = [target, source]
        evidence[target] = evidence[:, target] = np.average(evidence[pair], 0, weights[pair])
        timing[target] = timing[:, target] = _pool_timing_evidence(timing[pair])
        evidence[source] = evidence[:, source] = -np.inf
        priors[target] = np.average(priors[pair], 0, weights[pair])
        weights[target] += weights[source]
        clusters[clusters == source] = target


def _drop_unidentifiable_people(
    tracks: Tracks, people: NDArray[np.int32], face_seconds: float
) -> NDArray[np.int32]:
    """A face never seen well is a person only if it stays, and appears with each identified one."""
    members = {person: tracks[people == person] for person in set(people.tolist()) - {OTHERS}}
    identified = [
        own for own in members.values() if own["quality"].max() >= _MIN_IDENTIFIABLE_QUALITY
    ]
    for person, own in members.items():
        if own["quality"].max() < _MIN_IDENTIFIABLE_QUALITY:
            sample = own[:_MAX_CLUSTERED_TRACKS]
            is_brief = own["seconds"].sum() < _MIN_UNIDENTIFIED_PRESENCE * face_seconds
            if any(
                is_brief or _compute_timing_evidence(sample, other).min() >= 0
                for other in identified
            ):
                people[people == person] = OTHERS
    return people
