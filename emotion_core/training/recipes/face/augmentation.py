"""Batched augmentation of face patches and their targets, on the training device."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from emotion_core.faces.attribute_config import CROP_SIZE
from emotion_core.training import degradations
from emotion_core.training.datasets.face_patches import LANDMARK_PAIRS, LANDMARKS, PATCH_SIZE
from emotion_core.training.degradations import expand_to_images, sample_uniform
from emotion_core.training.recipes.face import occluders

Batch = dict[str, Tensor]

# How each kind of sprite is drawn, and the share of samples that get one.
_SPRITES = (
    (occluders.draw_mask, 0.085),
    (occluders.draw_beard, 0.025),
    (occluders.draw_hand, 0.085),
    (occluders.draw_object, 0.045),
)
_MASK, _BEARD, _HAND, _OBJECT, _NONE = range(5)
_MOUTH = (61, 291, 40, 270, 91, 321, 0, 13, 14, 17)
_EYES = (33, 263, 133, 362, 159, 386, 145, 374)


class Augmenter:
    def __init__(self, textures: Tensor, sprite_count: int, rng: np.random.Generator) -> None:
        """`textures` are (n, 96, 96) patches without faces; `sprite_count` is per kind."""
        self.textures, self.sprite_count, device = textures, sprite_count, textures.device
        sprites = [draw(rng) for draw, _ in _SPRITES for _ in range(sprite_count)]
        self.sprites = torch.from_numpy(np.array(sprites, np.float32)).to(device)
        self.kind_bounds = torch.tensor([share for _, share in _SPRITES], device=device).cumsum(0)
        paired = 2 * len(LANDMARK_PAIRS)
        self.mirrored, self.mouth, self.eyes = (
            torch.tensor(indices, device=device)
            for indices in (
                [i ^ 1 if i < paired else i for i in range(len(LANDMARKS))],
                [LANDMARKS.index(i) for i in _MOUTH],
                [LANDMARKS.index(i) for i in _EYES],
            )
        )
        steps = (torch.arange(CROP_SIZE, device=device) * 2 + 1) / CROP_SIZE - 1
        self.grid = torch.complex(*torch.meshgrid(steps, steps, indexing="xy"))  # x + iy, y down

    def augment_batch(self, batch: Batch) -> Batch:
        """Mirror, jitter, rotate and occlude. Adds `crop` (n, 1, 64, 64) and `occluded`.

        `batch["warp"]` is each sample's elastic displacement, in half crop sides.
        """
        image = batch["image"][:, None].float()
        count, device = len(image), image.device
        draws, normal = torch.rand(4, count, device=device), torch.randn(4, count, device=device)
        is_mirrored = draws[0] < 0.5
        sign = 1 - 2 * is_mirrored.float()
        quarter_turns = torch.where(draws[1] < 0.06, (draws[1] * 50).long() + 1, 0)
        spread = torch.where((draws[2] < 0.12) | (quarter_turns > 0), 2.5, 1.0)
        # The detector's landmarks hardly follow a tilted head, so crops are far from level.
        tilt = torch.where(draws[2] < 0.22, 1.5 * (draws[3] - 0.5), 0.09 * normal[0])
        angle = tilt + quarter_turns * math.pi / 2
        # A point p of the crop shows the point mirror(p * step + shift) of the patch.
        step = torch.polar(CROP_SIZE / PATCH_SIZE * (0.05 * spread * normal[1]).exp(), -angle)
        shift = torch.complex(normal[2], normal[3]) * 0.028 * spread
        displacement = interpolate(
            torch.randn(count, 2, 5, 5, device=device) * batch["warp"][:, None, None, None],
            CROP_SIZE,
            mode="bicubic",
        )
        points = self.grid + torch.complex(displacement[:, 0], displacement[:, 1])
        points = points * step[:, None, None] + shift[:, None, None]
        points = torch.complex(points.real * sign[:, None, None], points.imag)
        crop = grid_sample(image, torch.view_as_real(points), "bicubic", "border", False)

        landmarks = torch.view_as_complex(batch["landmarks"].contiguous())
        crop, occluded = self._add_occluders(
            crop.clamp(0, 255), points, landmarks, batch["is_face"] == 0
        )

        landmarks = torch.where(
            is_mirrored[:, None], -landmarks[:, self.mirrored].conj(), landmarks
        )
        axes = batch["axes"]
        in_plane = torch.complex(axes[..., 0] * sign[:, None], axes[..., 1])  # y up
        in_plane = in_plane * torch.polar(torch.ones_like(angle), -angle)[:, None]
        return batch | {
            "crop": crop,
            "occluded": occluded,
            "landmarks": torch.view_as_real((landmarks - shift[:, None]) / step[:, None]),
            "axes": torch.stack([in_plane.real, in_plane.imag, axes[..., 2]], 2),
            "gaze": torch.stack([batch["gaze"][:, 0] * sign, batch["gaze"][:, 1]], 1),
            "orientation": (batch["orientation"] * sign.long() + quarter_turns) % 4,
        }

    def _add_occluders(
        self, crop: Tensor, points: Tensor, landmarks: Tensor, is_negative: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The crop under a sprite, and its `occluded` target: NaN where the cover is partial."""
        count, device = len(crop), crop.device
        draws, normal = torch.rand(8, count, device=device), torch.randn(3, count, device=device)
        kind = torch.bucketize(draws[0], self.kind_bounds)
        kind = torch.where(landmarks[:, 0].real.isfinite(), kind, _NONE)
        kind = torch.where(is_negative & (draws[0] < 0.25), _HAND, kind)
        landmarks = torch.view_as_complex(torch.view_as_real(landmarks).nan_to_num())
        sprite = self.sprites[
            (kind % _NONE) * self.sprite_count + (draws[1] * self.sprite_count).long()
        ]
        bridge, nose, chin, lips = (landmarks[:, LANDMARKS.index(i)] for i in (168, 1, 152, 13))

        # Masks and beards span the outline, with their middle on the nose.
        left, right = landmarks.real.aminmax(dim=1)
        half_width = ((right - left) / 2).clamp_min(0.1) * 1.04
        middle = (left + right) / 2
        skew = ((nose.real - middle) / half_width).clamp(-0.8, 0.8)
        top_share = torch.where(kind == _BEARD, 0.3, 0.15 + 0.9 * draws[2] ** 1.5)
        top = torch.lerp(bridge.imag, nose.imag, top_share)
        half_height = ((chin.imag - top) / 2).clamp_min(0.1)
        # Hands and objects lie anywhere, most often near the mouth and upright.
        anchor = torch.where(draws[3] < 0.15, bridge, lips + 0.2j)
        center = anchor + torch.complex(normal[0] * 0.32, normal[1] * 0.24)
        center = torch.where(is_negative, center * 0.6, center)
        size = (0.65 + 0.55 * draws[4]) * torch.where(is_negative, 1 + 0.5 * draws[2], 1)
        to_sprite = torch.polar(1 / size, normal[2])
        flip = torch.where(draws[5] < 0.5, -1.0, 1.0)

        def sample_sprite(at: Tensor) -> Tensor:
            x = (at.real - middle[:, None]) / half_width[:, None]
            x = x - skew[:, None] * (1 - x * x).clamp_min(0) * 0.7
            y = (at.imag - top[:, None]) / half_height[:, None] - 1
            extent_x, extent_y = occluders.MASK_EXTENT_XY
            worn = torch.complex(x * extent_x, y * extent_y)
            free = (at - center[:, None]) * to_sprite[:, None]
            position = torch.where((kind <= _BEARD)[:, None], worn, free)
            grid = torch.stack([position.real * flip[:, None], position.imag], 2)
            return grid_sample(sprite, grid[:, None], "bilinear", "border", False)[:, :, 0]

        shading, opacity = (
            sample_sprite(points.flatten(1)).view(count, 2, *crop.shape[2:]).split(1, 1)
        )
        corners = landmarks[:, self.mouth[1]] - landmarks[:, self.mouth[0]]
        gap = landmarks[:, self.mouth[9]] - landmarks[:, self.mouth[6]]
        offset = points - landmarks[:, self.mouth].mean(1)[:, None, None]
        radius = torch.hypot(
            offset.real / (corners.abs()[:, None, None] / 2 + 0.01),
            offset.imag / (gap.abs()[:, None, None] / 2 + 0.01),
        )
        is_lips = (kind == _BEARD)[:, None, None] * (2.4 - 2 * radius).clamp(0, 1)
        opacity = opacity * (1 - is_lips[:, None]) * expand_to_images(kind != _NONE)

        skin = crop[:, :, 24:44, 16:48].mean((1, 2, 3))
        level = torch.where(kind == _HAND, skin * (0.8 + 0.5 * draws[6]), 8 + 240 * draws[6])
        level = torch.where(kind == _BEARD, skin * (0.1 + 1.2 * draws[6] ** 2), level)
        level = torch.where(is_negative, 60 + 160 * draws[6], level)
        texture = self.textures[torch.randint(len(self.textures), (count,), device=device)]
        texture = texture[:, None, :CROP_SIZE, :CROP_SIZE].float()
        is_printed = ((kind == _MASK) | (kind == _OBJECT)) & (draws[7] < 0.25)
        surface = (
            torch.lerp(
                expand_to_images(level), texture, expand_to_images(is_printed * draws[7] * 4)
            )
            * shading
        )
        shadow = degradations.apply_blur(opacity, 1 + 2 * draws[4])
        crop = torch.lerp(crop * (1 - shadow * expand_to_images(0.4 * draws[5])), surface, opacity)

        coverage = sample_sprite(landmarks)[:, 1]
        covered = torch.maximum(coverage[:, self.mouth].mean(1), coverage[:, self.eyes].mean(1))
        covered = covered * ((kind != _NONE) & (kind != _BEARD))
        occluded = torch.where(covered > 0.7, 1.0, torch.where(covered < 0.35, 0.0, torch.nan))
        return crop.clamp(0, 255), occluded


def degrade_crops(crops: Tensor) -> Tensor:
    """Side light, blur, faces of 18 pixels and up, darkness, noise and compression."""
    light = torch.randn(len(crops), 1, 3, 3, device=crops.device)
    light = interpolate(
        light * expand_to_images(sample_uniform(crops, 0, 0.3, 0.6)), CROP_SIZE, mode="bicubic"
    )
    crops = crops * (light - light.mean((2, 3), keepdim=True)).exp()
    sigma = sample_uniform(crops, 0.3, 1.4, 0.2)
    crops = degradations.apply_blur(crops, sigma, sigma * sample_uniform(crops, 0.3, 1.5))
    gain = sample_uniform(crops, -2.6, -0.5, 0.12).exp() * sample_uniform(crops, 0.7, 1.15)
    crops = degradations.adjust_exposure(crops, gain, sample_uniform(crops, -0.5, 0.6, 0.7).exp())
    noise = sample_uniform(crops, 0, 4, 0.35) + (gain < 0.5) * sample_uniform(crops, 0, 1.5)
    crops = degradations.add_noise(crops, noise)
    crops = degradations.apply_compression(crops, sample_uniform(crops, 2, 22, 0.25) * gain)
    scale = sample_uniform(crops, -1.25, -0.1, 0.3).exp()
    return degradations.reduce_resolution(crops, scale).round()
