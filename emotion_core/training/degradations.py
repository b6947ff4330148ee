"""Batched image degradations for training and evaluation, on any device.

Images are float tensors of shape (batch, channels, height, width) with values from 0 to 255, and
each parameter has one value per image. Nothing here synchronises with the host.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

_BLOCK_SIZE = 8
_RGB_TO_YCBCR = ((0.299, 0.587, 0.114), (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813))


def sample_uniform(
    images: Tensor, low: float, high: float, probability: float = 1.0, default: float = 0.0
) -> Tensor:
    """One parameter per image: uniform in [low, high) with `probability`, otherwise `default`."""
    values, draws = torch.rand(2, len(images), device=images.device)
    return torch.where(draws < probability, low + (high - low) * values, default)


def apply_blur(images: Tensor, sigma_x: Tensor, sigma_y: Tensor | None = None) -> Tensor:
    """Gaussian blur in pixels; 0 changes nothing. Unequal sigmas approximate motion blur."""

    def build_operator(sigma: Tensor, size: int) -> Tensor:
        index = torch.arange(size, device=images.device)
        offsets = (index[:, None] - index) / sigma.clamp_min(1e-2)[:, None, None]
        return (-0.5 * offsets**2).softmax(2)

    height, width = images.shape[2:]
    vertical = build_operator(sigma_x if sigma_y is None else sigma_y, height)
    return _apply_separable(images, vertical, build_operator(sigma_x, width))


def reduce_resolution(images: Tensor, scale: Tensor) -> Tensor:
    """Area-downscale by `scale` (0 to 1), then enlarge bilinearly to the original size."""
    factor = scale[:, None, None]

    def build_operator(size: int) -> Tensor:
        index = torch.arange(size, device=images.device)
        starts, ends = index[:, None] / factor, (index[:, None] + 1) / factor
        coverage = (torch.minimum(ends, index + 1) - torch.maximum(starts, index)).clamp_min(0)
        interpolation = (1 - ((index[:, None] + 0.5) * factor - 0.5 - index).abs()).clamp_min(0)
        operator = interpolation @ coverage
        return operator / operator.sum(2, keepdim=True)

    return _apply_separable(images, *(build_operator(size) for size in images.shape[2:]))


def adjust_exposure(images: Tensor, gain: Tensor, gamma: Tensor | None = None) -> Tensor:
    """Apply `gamma`, then multiply by `gain`: a gain of 0.08 is 8% brightness."""
    if gamma is not None:
        images = 255 * (images.clamp_min(0) / 255) ** expand_to_images(gamma)
    return (images * expand_to_images(gain)).clamp(0, 255)


def apply_tint(images: Tensor, channel_gains: Tensor) -> Tensor:
    """Multiply by `channel_gains` of shape (batch, channels)."""
    return (images * channel_gains[:, :, None, None]).clamp(0, 255)


def adjust_saturation(images: Tensor, saturation: Tensor) -> Tensor:
    """0 gives greyscale, and 1 changes nothing."""
    return torch.lerp(images.mean(1, keepdim=True), images, expand_to_images(saturation)).clamp(
        0, 255
    )


def apply_fade(images: Tensor, opacity: Tensor, level: Tensor) -> Tensor:
    """Blend toward the grey `level` (0 is black, 255 white) by `opacity` from 0 to 1."""
    return torch.lerp(images, expand_to_images(level), expand_to_images(opacity))


def add_noise(images: Tensor, sigma: Tensor) -> Tensor:
    """Add Gaussian noise of `sigma` grey levels, and round to 8-bit values."""
    return (images + torch.randn_like(images) * expand_to_images(sigma)).round().clamp(0, 255)


def apply_compression(images: Tensor, step: Tensor) -> Tensor:
    """JPEG-like artifacts in RGB or grey images: 4:2:0 chroma and quantised 8x8 DCT blocks.

    `step` is the quantisation step at the lowest frequency, and grows to seven times that at the
    highest: 12 resembles JPEG quality 50, and 40 quality 15. A step of 0 changes nothing.
    """
    height, width = images.shape[2:]
    padded = pad(images, (0, -width % 16, 0, -height % 16), mode="replicate")
    if images.shape[1] == 1:
        decoded = _quantise_blocks(padded, step)
    else:
        matrix = torch.tensor(_RGB_TO_YCBCR)
        forward, inverse = torch.stack([matrix, matrix.inverse()]).to(images, non_blocking=True)
        ycbcr = torch.einsum("ij,njhw->nihw", forward, padded)
        chroma = _quantise_blocks(avg_pool2d(ycbcr[:, 1:], 2), step)
        planes = [
            _quantise_blocks(ycbcr[:, :1], step),
            interpolate(chroma, scale_factor=2, mode="bilinear"),
        ]
        decoded = torch.einsum("ij,njhw->nihw", inverse, torch.cat(planes, 1))
    return torch.where(
        expand_to_images(step) > 0, decoded[..., :height, :width].clamp(0, 255), images
    )


def _quantise_blocks(planes: Tensor, step: Tensor) -> Tensor:
    def build_transform(size: int) -> tuple[Tensor, Tensor]:
        """The block-diagonal orthonormal DCT-II matrix, and each row's frequency index."""
        index = torch.arange(size, device=planes.device)
        frequency, block = index % _BLOCK_SIZE, index // _BLOCK_SIZE
        basis = torch.cos(math.pi / _BLOCK_SIZE * frequency[:, None] * (frequency + 0.5))
        basis = basis * (block[:, None] == block)
        return basis / basis.norm(dim=1, keepdim=True), frequency

    (vertical, rows), (horizontal, columns) = (build_transform(size) for size in planes.shape[2:])
    steps = expand_to_images(step.clamp_min(1e-3)) * (1 + 6 / 14 * (rows[:, None] + columns))
    coefficients = (vertical @ planes @ horizontal.T / steps).round() * steps
    return vertical.T @ coefficients @ horizontal


def _apply_separable(images: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    return vertical[:, None] @ images @ horizontal[:, None].mT


def expand_to_images(parameter: Tensor) -> Tensor:
    return parameter[:, None, None, None]
