"""Which clusters of tracks count as people, and which are passing faces."""

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.detections import Floats

OTHERS = -1
_MAX_PEOPLE = 24
_MAX_FACE_HEIGHT = 1e5  # pixels; the stride between frames in a combined sort key
# By the length of the video, the seconds of prominence that make a cluster a person.
_MIN_PROMINENCE = ((0, 30, 600, 7200), (0, 3, 20, 40))
# Where many people take brief turns, this fraction of the longest total suffices, or one second.
_MIN_RELATIVE_PROMINENCE, _MIN_TURN_S = 0.2, 1.0


def compute_prominence(frames: NDArray[np.integer], heights: Floats) -> NDArray[np.float64]:
    """For each face, from 1 where it shares its frame with two others or fewer, to 0 in a crowd.

    Smaller faces count by their area, so an audience behind a speaker takes little away. A group
    of five or more, none under a third of its height, is a crowd even for the nearest face.
    """
    order = np.lexsort((heights, frames))
    frames, areas = frames[order], heights[order].astype(float) ** 2
    first, end = np.searchsorted(frames, frames), np.searchsorted(frames, frames, "right")
    preceding_area = areas.cumsum() - areas
    face_count = end - np.arange(len(areas)) + (preceding_area - preceding_area[first]) / areas
    sort_keys = frames * _MAX_FACE_HEIGHT + np.sqrt(areas)
    peer_count = end - np.searchsorted(sort_keys, sort_keys - np.sqrt(areas) * 2 / 3)
    isolation = np.minimum((5 - face_count) / 2, (7 - peer_count) / 3).clip(0, 1)
    weights = np.empty(len(areas))
    weights[order] = isolation * np.minimum(1, 9 * areas / areas[end - 1])
    return weights


def select_main_people(
    tracks: NDArray[np.void], clusters: NDArray[np.int32], face_seconds: float
) -> NDArray[np.int32]:
    """Renumber the clusters that are people by first appearance, and set the rest to OTHERS.

    A person is either prominent for a while, or on screen for half of `face_seconds`.
    """
    longest = np.bincount(clusters + 1, tracks["prominence"])[1:].max(initial=0)
    relative_minimum = max(_MIN_RELATIVE_PROMINENCE * longest, _MIN_TURN_S)
    min_prominence = min(np.interp(face_seconds, *_MIN_PROMINENCE), relative_minimum)
    candidates = []
    for cluster in np.unique(clusters[clusters != OTHERS]):
        members = tracks[clusters == cluster]
        prominence = members["prominence"].sum()
        if prominence >= min_prominence or members["seconds"].sum() >= 0.5 * face_seconds:
            candidates.append((prominence, np.argmax(clusters == cluster), cluster))
    selected = sorted(sorted(candidates, reverse=True)[:_MAX_PEOPLE], key=lambda item: item[1])
    people = np.full_like(clusters, OTHERS)
    for number, (_, _, cluster) in enumerate(selected):
        people[clusters == cluster] = number
    return people
