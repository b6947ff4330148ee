import numpy as np
import pytest

from emotion_core.faces.alignment import extract_face_crops
from emotion_core.faces.detections import Detections
from emotion_core.faces.identity_config import LANDMARK_TEMPLATE, compute_alignment
from emotion_core.faces.identity_sampling import IdentitySampler
from emotion_core.faces.tracker import Tracker
from emotion_core.media.frame import Frame

FRAME_RATE = 25
LANDMARKS = np.c_[LANDMARK_TEMPLATE.real, LANDMARK_TEMPLATE.imag].astype(np.float32)
FIRST, SECOND = (
    np.kron(np.random.default_rng(seed).uniform(0, 255, (8, 8, 1)), np.ones((14, 14, 3)))
    for seed in (0, 1)
)


class PixelEmbedder:
    """Embeds a crop as its normalised pixels, so two random patterns are two people."""

    embedding_size, crop_count = 64, 0

    def embed_crops(self, crops):
        self.crop_count += len(crops)
        pixels = crops[:, 7::14, 7::14, 0].reshape(len(crops), -1).astype(np.float32)
        pixels -= pixels.mean(1, keepdims=True)
        norms = np.linalg.norm(pixels, axis=1, keepdims=True)
        return pixels / (norms + 1e-6), np.where(norms[:, 0] > 10, 0.95, 0.05)


def track_images(tracker, images, first_index=0, face_count=1):
    offsets = np.arange(face_count, dtype=np.float32)[:, None] * np.float32([120, 0])
    boxes = np.c_[offsets, np.full((face_count, 2), 112, np.float32)]
    faces = Detections(boxes, LANDMARKS + offsets[:, None], np.ones(face_count, np.float32))
    track_ids = []
    for index, image in enumerate(images, first_index):
        frame = Frame(image.astype(np.uint8), index / FRAME_RATE)
        track_ids.append(tracker.update(frame, faces, extract_face_crops(frame, faces, 48))[0])
    return track_ids


def create_transition(start, end, frame_count):
    blends = [start + (end - start) * t for t in np.linspace(0, 1, frame_count + 2)[1:-1]]
    return [start] * 50 + blends + [end] * 50


@pytest.mark.parametrize("frame_count", [0, 10, 25, 50])
def test_a_cut_or_a_dissolve_to_another_person_splits_the_track(frame_count):
    tracker = Tracker(IdentitySampler(PixelEmbedder()))
    track_ids = track_images(tracker, create_transition(FIRST, SECOND, frame_count))
    assert set(track_ids) == {0, 1}
    assert 50 <= track_ids.index(1) <= 50 + frame_count + (6 if frame_count else 0)


@pytest.mark.parametrize("level", [0, 255])
def test_a_fade_keeps_the_track(level):
    fade = create_transition(FIRST, np.full_like(FIRST, level), 20)[:80]
    assert set(track_images(Tracker(IdentitySampler(PixelEmbedder())), fade + fade[::-1])) == {0}


def test_a_steady_face_is_rarely_embedded():
    embedder = PixelEmbedder()
    track_images(Tracker(IdentitySampler(embedder)), [FIRST] * 30 * FRAME_RATE)
    assert 2 <= embedder.crop_count <= 5


def test_a_crowd_is_embedded_at_a_bounded_rate():
    embedder = PixelEmbedder()
    track_images(Tracker(IdentitySampler(embedder)), [FIRST] * 2 * FRAME_RATE, face_count=60)
    assert 16 <= embedder.crop_count <= 16 + 2 * 3


@pytest.mark.parametrize("checkpoint_index", [1, 55, 62, 70])
def test_a_restored_tracker_gives_identical_results(checkpoint_index):
    images = create_transition(FIRST, SECOND, 25)
    original, restored = (Tracker(IdentitySampler(PixelEmbedder())) for _ in range(2))
    track_images(original, images[:checkpoint_index])
    restored.restore_state({name: array.copy() for name, array in original.get_state().items()})
    track_ids = [
        track_images(t, images[checkpoint_index:], checkpoint_index) for t in (original, restored)
    ]
    assert track_ids[0] == track_ids[1]
    np.testing.assert_equal(restored.get_state(), original.get_state())


def test_alignment_inverts_a_similarity_transform():
    matrix = np.array([[1.8, -0.6, 40], [0.6, 1.8, 25]])
    landmarks = LANDMARKS @ matrix[:, :2].T + matrix[:, 2]
    np.testing.assert_allclose(compute_alignment(landmarks, 210), matrix, atol=1e-3)


@pytest.mark.parametrize("spread", [0, 0.01, 50])
def test_degenerate_landmarks_still_give_a_face_sized_crop(spread):
    matrix = compute_alignment(200 + spread * (LANDMARKS - LANDMARKS.mean(0)), 100)
    assert 84 < 112 * np.hypot(*matrix[:, 0]) < 126
