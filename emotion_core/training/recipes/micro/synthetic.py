"""Synthetic flow maps, generated from action-unit templates without any real sample."""

import torch
from torch import Tensor

from emotion_core.micro.crop import MAP_SIZE, Crop
from emotion_core.micro.flow import compute_strain
from emotion_core.micro.labels import ACTION_UNITS, CATEGORIES, CATEGORY_OF, EMOTIONS, UNKNOWN
from emotion_core.micro.maps import standardize_maps
from emotion_core.training.recipes.micro.batch import Batch

_BLINK, _LID_LIFT, _JAW_CLOSE = 45, 63, 100  # distractor movements without a class

# Skin patches on the image's right half, in face coordinates (see Crop):
# centre x, centre y, half width, half height, outward motion, downward motion.
_UNIT_TEMPLATES = {
    1: [(0.24, -0.36, 0.24, 0.20, 0.0, -1.0)],  # inner brow raiser
    2: [(0.58, -0.36, 0.28, 0.19, 0.05, -1.0)],  # outer brow raiser
    4: [(0.30, -0.30, 0.28, 0.20, -0.8, 0.6), (0.58, -0.28, 0.24, 0.15, -0.3, 0.5)],  # lowerer
    5: [(0.50, -0.05, 0.20, 0.11, 0.0, -1.0)],  # upper lid raiser
    6: [(0.62, 0.30, 0.26, 0.22, 0.05, -0.6)],  # cheek raiser
    7: [(0.48, 0.13, 0.22, 0.11, -0.4, -0.6), (0.5, -0.07, 0.2, 0.09, -0.1, 0.5)],  # lid tightener
    9: [(0.22, 0.42, 0.22, 0.28, -0.1, -1.0), (0.16, -0.22, 0.2, 0.16, -0.2, 0.5)],  # nose wrinkler
    10: [(0.26, 0.72, 0.24, 0.22, 0.1, -1.0)],  # upper lip raiser
    12: [(0.46, 0.95, 0.24, 0.20, 0.8, -0.7), (0.62, 0.66, 0.26, 0.26, 0.4, -0.55)],  # lip corners
    14: [(0.48, 1.02, 0.20, 0.18, 0.9, -0.1)],  # dimpler
    15: [(0.44, 1.10, 0.20, 0.22, 0.2, 1.0)],  # lip corner depressor
    17: [(0.10, 1.32, 0.26, 0.24, 0.0, -0.9)],  # chin raiser
    20: [(0.42, 1.14, 0.28, 0.26, 1.0, 0.4), (0.1, 1.15, 0.3, 0.25, 0.0, 0.3)],  # lip stretcher
    24: [(0.14, 0.90, 0.28, 0.10, -0.1, 0.5), (0.14, 1.12, 0.28, 0.12, -0.1, -0.7)],  # lip pressor
    26: [(0.12, 1.38, 0.42, 0.32, 0.0, 0.7)],  # jaw drop
    _BLINK: [(0.50, -0.01, 0.19, 0.10, -0.1, 1.0)],
    _LID_LIFT: [(0.50, 0.0, 0.17, 0.09, 0.0, -1.0)],
    _JAW_CLOSE: [(0.12, 1.38, 0.42, 0.32, 0.0, -0.7)],
}
_DISTRACTOR_PROBABILITIES = {_BLINK: 0.25, _LID_LIFT: 0.06, 26: 0.08, _JAW_CLOSE: 0.04}

# Typical action-unit combinations per class. A brief movement often shows only a subset.
_COMBINATIONS: dict[str, list[tuple[int, ...]]] = {
    "happiness": [(12,), (12,), (12,), (6, 12), (6, 12), (6, 7, 12), (12, 14)],
    "surprise": [(1, 2), (1, 2), (1, 2), (2,), (1, 2, 5), (1, 2, 5), (5,), (1, 2, 26)],
    "disgust": [(4,), (4,), (4, 7), (9,), (10,), (4, 9), (4, 7, 10)],
    "repression": [(15,), (17,), (15, 17), (14, 17), (14, 15), (17, 24)],
    "fear": [(20,), (20,), (20, 26), (4, 5, 20)],
    "sadness": [(1,), (1, 4), (1, 15), (1, 17)],
    "anger": [(4,), (4, 7), (7,), (7,), (24,)],
    "contempt": [(14,)],
}
_CLASS_WEIGHTS = {
    "happiness": 25,
    "surprise": 22,
    "disgust": 20,
    "repression": 10,
    "anger": 11,
    "fear": 5,
    "sadness": 4,
    "contempt": 3,
}

_UNITS = list(_UNIT_TEMPLATES)
_PATCHES = torch.tensor([patch for patches in _UNIT_TEMPLATES.values() for patch in patches])
_UNIT_OF_PATCH = [index for index, patches in enumerate(_UNIT_TEMPLATES.values()) for _ in patches]
_CASES = [(emotion, units) for emotion, cases in _COMBINATIONS.items() for units in cases]
_CASE_WEIGHTS = torch.tensor(
    [_CLASS_WEIGHTS[emotion] / len(_COMBINATIONS[emotion]) for emotion, _ in _CASES]
)
_ACTIVE = torch.tensor([[float(unit in units) for unit in _UNITS] for _, units in _CASES])
_CATEGORY = torch.tensor([CATEGORIES.index(CATEGORY_OF[emotion]) for emotion, _ in _CASES])
_EMOTION = torch.tensor(
    [EMOTIONS.index(emotion) if emotion in EMOTIONS else UNKNOWN for emotion, _ in _CASES]
)
_PIXELS = (torch.arange(MAP_SIZE) + 0.5) / MAP_SIZE
_BLUR_MATRIX = (-((_PIXELS[:, None] - _PIXELS) / 0.13).square()).softmax(1)


def generate_synthetic_batch(count: int, crop: Crop) -> Batch:
    """Sample movements with blinks, head motion and noise. Uses torch's global RNG."""
    case = torch.multinomial(_CASE_WEIGHTS, count, replacement=True)
    probabilities = torch.tensor([_DISTRACTOR_PROBABILITIES.get(unit, 0.0) for unit in _UNITS])
    distractors = (torch.rand(count, len(_UNITS)) < probabilities) * _sample_lognormal(
        0.7, count, len(_UNITS)
    )
    twitches = (torch.rand(count, len(_UNITS)) < 0.08) * 0.5 * torch.rand(count, len(_UNITS))
    activation = (
        _ACTIVE[case] * _sample_lognormal(0.35, count, len(_UNITS)) + distractors + twitches
    )

    flow = _render_skin_flow(activation, crop) + _sample_flow_noise(
        count
    ) * 0.14 * _sample_lognormal(0.7, count, 1, 1, 1)
    flow += _sample_head_turn(count, crop) + _sample_gaze_shift(count, crop)
    strain = compute_strain(flow[:, 0].numpy(), flow[:, 1].numpy())
    strain_noise = torch.rand(count, MAP_SIZE, MAP_SIZE) + torch.rand(count, 1, 1)
    maps = torch.cat([flow, (torch.from_numpy(strain) * strain_noise).unsqueeze(1)], dim=1)
    units = _ACTIVE[case][:, [_UNITS.index(unit) for unit in ACTION_UNITS]]
    return Batch(standardize_maps(maps), _CATEGORY[case], _EMOTION[case], units)


def _sample_flow_noise(count: int) -> Tensor:
    """(count, 2, 28, 28) multi-scale noise of about unit magnitude."""
    noise = torch.zeros(count, 2, MAP_SIZE, MAP_SIZE)
    for knots, size in ((2, 1.2), (4, 0.7), (8, 0.5), (14, 0.25)):
        spline = (1 - (_PIXELS[:, None] * (knots - 1) - torch.arange(knots)).abs()).clamp_min(0)
        values = torch.randn(count, 2, knots, knots) * size * _sample_lognormal(0.4, count, 1, 1, 1)
        noise += spline @ (values @ spline.T)
    return noise


def _sample_head_turn(count: int, crop: Crop) -> Tensor:
    """Parallax: a turn or nod displaces the centre of the face more than its outline."""
    x, y = _compute_face_coordinates(crop)
    depth = (-((x / 0.9) ** 2) - ((y[:, None] - 0.5) / 1.3) ** 2).exp()
    return depth * torch.randn(count, 2, 1, 1) * 0.15 * _sample_lognormal(0.9, count, 1, 1, 1)


def _sample_gaze_shift(count: int, crop: Crop) -> Tensor:
    x, y = _compute_face_coordinates(crop)
    eyes = (-(((x.abs() - 0.5) / 0.16) ** 2) - (y[:, None] / 0.1) ** 2).exp()
    return eyes * torch.randn(count, 2, 1, 1) * (torch.rand(count, 1, 1, 1) < 0.25)


def _compute_face_coordinates(crop: Crop) -> tuple[Tensor, Tensor]:
    """Return the face coordinates of the map's columns and of its rows."""
    return (_PIXELS - 0.5) / crop.eye_distance, (_PIXELS - crop.eye_y) / crop.eyes_to_mouth


def _render_skin_flow(activation: Tensor, crop: Crop) -> Tensor:
    """(count, units) strengths -> (count, 2, 28, 28) flow."""
    count = len(activation)
    # One side often moves less than the other, or not at all.
    asymmetry = (torch.randn(count, 1, 1) * 0.7).clamp(-1, 1)
    side = torch.tensor([-1.0, 1.0]).view(1, 2, 1)
    strength = activation[:, None, _UNIT_OF_PATCH] * (1 + side * asymmetry).clamp_max(1)

    # Most of the deviation from the template is common to both sides.
    jitter = torch.randn(6, count, 1, len(_PATCHES)) + 0.5 * torch.randn(6, count, 2, len(_PATCHES))
    x, y, width, height, outward, down = _PATCHES.T
    x = side * (x + 0.04 * jitter[0]) * _sample_lognormal(0.07, count, 1, 1) + 0.07 * torch.randn(
        count, 1, 1
    )
    y = (y + 0.035 * jitter[1]) * _sample_lognormal(0.06, count, 1, 1) + 0.06 * torch.randn(
        count, 1, 1
    )
    y = y + x * 0.05 * torch.randn(count, 1, 1)
    size = outward.hypot(down)
    u = side * (outward + 0.17 * size * jitter[4]) * strength
    v = (down + 0.17 * size * jitter[5]) * strength

    # TV-L1 gives flat-topped profiles; other methods give Gaussian ones.
    sharpness = torch.rand(count, 1, 1)

    def compute_profile(pixels: Tensor, centre: Tensor, radius: Tensor) -> Tensor:
        squared_distance = (
            (pixels - centre.flatten(1)[..., None]) / radius.flatten(1)[..., None]
        ).square()
        return (-squared_distance.lerp(squared_distance.square(), sharpness)).clamp_min(-20).exp()

    columns, rows = _compute_face_coordinates(crop)
    x_profile = compute_profile(columns, x, width * (0.2 * jitter[2]).exp())
    y_profile = compute_profile(rows, y, height * (0.2 * jitter[3]).exp())
    flow = torch.stack(
        [y_profile.mT @ (x_profile * component.flatten(1)[..., None]) for component in (u, v)],
        dim=1,
    )
    # Skin drags its surroundings, and flow methods blur motion into textureless areas.
    return flow + _BLUR_MATRIX @ (flow @ _BLUR_MATRIX.T) * 2 * torch.rand(count, 1, 1, 1).square()


def _sample_lognormal(sigma: float, *shape: int) -> Tensor:
    """Log-normal factors with median 1."""
    return (sigma * torch.randn(shape)).exp()
