import numpy as np
import pytest

from emotion_core.faces.appearance import APPEARANCE_SIZE
from emotion_core.faces.grouping import OTHERS, compute_prominence
from emotion_core.faces.identity_clustering import TRACK_SUMMARY, cluster_tracks

LEFT, RIGHT = (0, 0, 100, 100), (300, 0, 100, 100)


def create_track(start, face, clothes, quality=0.9, box=LEFT, shot=None, seconds=4):
    shot = start if shot is None else shot
    summary = (start, start + seconds, seconds, seconds, shot, box, box, quality)
    return summary, face, clothes


def run_clustering(specifications, is_excluded=None, loaded_counts=None):
    """An embedding is its person's axis scaled by its quality, plus noise up to unit length."""
    summaries, faces, clothes = zip(*specifications, strict=True)
    tracks, rng = np.array(list(summaries), TRACK_SUMMARY), np.random.default_rng(0)
    quality = tracks["quality"][:, None]
    noise = rng.normal(0, 128**-0.5, (len(tracks), 128)) * np.sqrt(1 - quality**2)
    embeddings = (np.eye(128)[list(faces)] * quality + noise).astype(np.float32)
    histograms = (np.arange(APPEARANCE_SIZE) % 10 == np.arange(10)[:, None]).astype(np.float32)

    def load_descriptors(indices):
        if loaded_counts is not None:
            loaded_counts.append(len(indices))
        return embeddings[indices], histograms[np.array(clothes)[indices]] / 80

    return cluster_tracks(tracks, load_descriptors, tracks["end"].max(), is_excluded).tolist()


@pytest.mark.parametrize(
    ("specifications", "expected"),
    [
        pytest.param([(0, 0, 0), (4, 1, 0), (8, 0, 0)], [0, 1, 0], id="same clothes and position"),
        pytest.param([(0, 0, 0), (4, 0, 1)], [0, 0], id="tint"),
        pytest.param([(0, 0, 0, 0.9, LEFT, 0), (4, 1, 0, 0.9, LEFT, 0)], [0, 1], id="dissolve"),
        pytest.param([(0, 0, 0), (0, 0, 1, 0.9, RIGHT)], [0, 0], id="video wall"),
        pytest.param([(0, 0, 0), (4, 1, 1), (8, 9, 1, 0.3)], [0, 1, 1], id="clothes of a profile"),
        pytest.param([(0, 0, 0, 0.3), (0, 1, 0, 0.3, RIGHT)], [0, 1], id="small neighbours"),
        pytest.param(
            [(0, 0, 0, 0.9, LEFT, 0), (0, 1, 0, 0.9, RIGHT, 0), (4, 9, 0, 0.2, RIGHT, 0)],
            [0, 1, 1],
            id="continuity",
        ),
        pytest.param([(0, 0, 0), (4, 0, 0, 0.0)], [0, OTHERS], id="never sampled"),
    ],
)
def test_cues_are_combined(specifications, expected):
    assert run_clustering([create_track(*values) for values in specifications]) == expected


def test_excluded_tracks_join_others():
    tracks = [create_track(4 * index, index, index) for index in range(3)]
    assert run_clustering(tracks, np.array([False, True, False])) == [0, OTHERS, 1]


def test_thousands_of_tracks_are_loaded_in_bounded_batches():
    people = [*range(6), *np.random.default_rng(1).integers(6, size=1994).tolist()]
    tracks = [create_track(4 * index, person, 0) for index, person in enumerate(people)]
    loaded_counts = []
    assert run_clustering(tracks, loaded_counts=loaded_counts) == people
    assert max(loaded_counts) == 600


def test_brief_turns_make_people_unless_others_speak_far_longer():
    readers = [create_track(2 * index, index, 0, seconds=2) for index in range(20)]
    assert run_clustering(readers) == list(range(20))
    assert run_clustering([*readers, create_track(40, 20, 0, seconds=60)]) == [OTHERS] * 20 + [0]


@pytest.mark.parametrize(
    ("heights", "minimum", "maximum"),
    [([300, 280, 90], 1, 1), ([300, *[40] * 30], 1, 1), ([81, 93, 50, 38, 33, 43], 0, 0.4)],
)
def test_a_speaker_is_prominent_and_the_nearest_face_of_a_crowd_is_not(heights, minimum, maximum):
    weights = compute_prominence(np.repeat([7, 8], len(heights)), np.float32(heights * 2))
    assert minimum <= weights[0] == weights[len(heights)] <= maximum


@pytest.mark.parametrize(("seconds", "expected"), [(25, 1), (6, OTHERS)])
def test_an_unreadable_face_is_a_person_only_if_it_stays(seconds, expected):
    tracks = [
        create_track(0, 0, 0, seconds=30),
        create_track(0, 1, 1, 0.25, RIGHT, seconds=seconds),
    ]
    assert run_clustering(tracks) == [0, expected]
