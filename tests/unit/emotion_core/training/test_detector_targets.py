import math

import cv2
import numpy as np
import pytest
import torch

from emotion_core.faces.detector_config import compute_anchors
from emotion_core.training.datasets.detector_tiles import TILE_SIZE, Tile, TileKind, TileSet
from emotion_core.training.recipes.detector.mosaics import Mosaics, MosaicSampler
from emotion_core.training.recipes.detector.targets import build_targets, compute_loss, rotate_batch

SIZE = 128
CELL = 4 * 16 + 10  # row 4 and column 10 at stride 8, so the pixel (84, 36)
BOX = (68.0, 20.0, 100.0, 52.0)


def build_output(confidence):
    """BOX as detected by CELL and three of its neighbours, with every landmark at its centre."""
    output = torch.zeros(1, 16, len(compute_anchors(SIZE, SIZE)))
    output[:, :2] = -20
    for column, row in ((0, 0), (1, 0), (0, 1), (1, 1)):
        values = output[0, :, CELL + 16 * row + column]
        values[:2] = torch.tensor(confidence).logit()
        values[2::2], values[3::2] = 0.5 - column, 0.5 - row
        values[4:6] = math.log(4)
    return output


def build_mosaics(consensus, zoom=1.0, is_animal=False):
    images = torch.zeros(1, 3, SIZE, SIZE)
    images[..., 34:38, 82:86] = 255
    labels = [[[BOX]]], [[[consensus]]], [[zoom]], [[is_animal]]
    return Mosaics(images, 1, *map(torch.tensor, labels))


@pytest.mark.parametrize(
    ("confidence", "labels", "expected"),
    [
        (0.9, {"consensus": 0.9}, 0.9),
        (0.52, {"consensus": 0.9}, 0.72),  # a verified face is raised above the threshold
        (0.52, {"consensus": 0.5}, 0.52),
        (0.7, {"consensus": 0.0}, 0),  # a mined negative
        (0.7, {"consensus": 0.0, "zoom": 4.0}, 0.7),  # too small in the tile to have a label
        (0.7, {"consensus": 0.0, "zoom": 4.0, "is_animal": True}, 0),
    ],
)
def test_target_confidence(confidence, labels, expected):
    targets = build_targets(build_output(confidence), build_mosaics(**labels))
    assert targets.confidence[0, CELL].item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("degrees", [0, -50, 30, 90])
def test_targets_rotate_with_the_image(degrees):
    mosaics = build_mosaics(0.9)
    targets = build_targets(build_output(0.9), mosaics)
    images, rotated = rotate_batch(mosaics.images, targets, torch.tensor([math.radians(degrees)]))
    moments = cv2.moments(images[0, 0].numpy())
    marker = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    cell = rotated.confidence[0].argmax().item()
    column, row, stride = compute_anchors(SIZE, SIZE)[cell]
    assert rotated.confidence[0, cell].item() == pytest.approx(0.9)
    assert (np.array([column, row]) + 0.5) * stride == pytest.approx(marker, abs=2 * int(stride))
    np.testing.assert_allclose(rotated.points[0, cell], [marker] * 6, atol=0.2)


def test_the_loss_is_lowest_at_the_targets():
    output = build_output(0.9)
    targets = build_targets(output, build_mosaics(0.9))
    for channel in range(16):
        for change in (-0.3, 0.3):
            changed = output.clone()
            changed[0, channel, CELL] += change
            assert compute_loss(changed, targets, SIZE) > compute_loss(output, targets, SIZE)


@pytest.mark.parametrize("grid_size", [1, 2, 4])
def test_mosaic_boxes_cover_their_pixels(grid_size):
    image = np.zeros((TILE_SIZE, TILE_SIZE, 3), np.uint8)
    image[40:120, 120:180] = 255
    boxes = np.array([[120, 40, 60, 80, 0.9]], np.float32)
    tile = Tile(cv2.imencode(".jpg", image)[1].tobytes(), TileKind.SCENE, boxes)
    sampler = MosaicSampler(TileSet.from_tiles([tile]), torch.device("cpu"))
    mosaics = sampler.sample_mosaics(np.ones(1), 6, SIZE, grid_size, np.random.default_rng(0))
    for mosaic, crops in zip(mosaics.images, mosaics.boxes, strict=True):
        expected = np.zeros((SIZE, SIZE), bool)
        for left, top, right, bottom in crops[:, 0].round().int().tolist():
            expected[top:bottom, left:right] = True
        assert np.mean((mosaic[0].numpy() > 127) == expected) > 0.98
