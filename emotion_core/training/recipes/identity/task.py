"""Distillation: from a degraded or turned face, predict the teacher's embedding of a clean one."""

import zlib

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

from emotion_core.training import degradations
from emotion_core.training.degradations import sample_uniform
from emotion_core.training.recipes.identity import augmentation
from emotion_core.training.recipes.identity.cache import AlignedFaces

_TURN_PROBABILITY, _CLEAN_PROBABILITY = 0.3, 0.25
_FRONTAL_DEGREES = 25.0
_OWN_IMAGE_WEIGHT = 0.6  # in a frontal image's target; the rest is its person's mean
_SIMILARITY_LOSS_WEIGHT, _QUALITY_LOSS_WEIGHT = 10.0, 1.0
_FALSE_MATCH_RATE = 0.01


class IdentityTask:
    """`train` and `validation` map "lfw" and "pose" to their faces."""

    selection_metrics: tuple[str, ...] = ()  # the schedule anneals, so the last epoch is kept

    def __init__(
        self,
        train: dict[str, AlignedFaces],
        validation: dict[str, AlignedFaces],
        device: torch.device,
        samples_per_epoch: int,
        pose_fraction: float,
    ) -> None:
        self._device, self._validation = device, validation
        self._samples_per_epoch, self._pose_fraction = samples_per_epoch, pose_fraction
        parts = (train["lfw"], train["pose"])
        self._lfw_count = len(train["lfw"].crops)
        self._crops = torch.cat([self._to_images(part.crops) for part in parts])
        angles = np.concatenate([part.off_axis_degrees for part in parts])
        self._angles = torch.tensor(angles, device=self._device)
        # Turned faces are rare in LFW, so they are oversampled.
        self._lfw_weights = 1 + (angles[: self._lfw_count].clip(0, 50) / _FRONTAL_DEGREES) ** 2
        self._targets = torch.cat([self._compute_targets(part) for part in parts])
        self._turn_grids = augmentation.build_turn_grids().to(self._device)
        self.fingerprint = f"identity {zlib.crc32(angles)} {samples_per_epoch} {pose_fraction}"

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        count = self._samples_per_epoch
        lfw = rng.choice(self._lfw_count, count, p=self._lfw_weights / self._lfw_weights.sum())
        pose = rng.integers(self._lfw_count, len(self._crops), size=count)
        return np.where(rng.random(count) < self._pose_fraction, pose, lfw)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        with torch.no_grad():
            inputs, targets = self.build_batch(torch.from_numpy(batch).to(self._device))
        embeddings, qualities = self._embed_batch(model, inputs)
        cosines = (embeddings * targets).sum(1)
        # Matching the pairwise similarities stops degraded faces from converging on one embedding.
        similarity_error = (embeddings @ embeddings.T - targets @ targets.T).square().mean()
        quality_error = (qualities - cosines.detach()).square().mean()
        return (
            (1 - cosines).mean()
            + _SIMILARITY_LOSS_WEIGHT * similarity_error
            + _QUALITY_LOSS_WEIGHT * quality_error
        )

    def build_batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """The student's input images and target embeddings."""
        images, angles = self._crops[indices].float(), self._angles[indices]

        def sample_mask(probability: float) -> Tensor:
            return sample_uniform(images, 1, 1, probability)[:, None, None, None] > 0

        is_lfw, is_mirrored = (indices < self._lfw_count)[:, None, None, None], sample_mask(0.5)

        turn_limit = (augmentation.MAX_SYNTHETIC_TURN - angles).clamp_min(0) * is_lfw.flatten()
        turns = (turn_limit * sample_uniform(images, 0.25, 1, _TURN_PROBABILITY)).long()
        is_clean = sample_mask(_CLEAN_PROBABILITY)
        strength = sample_uniform(images, 0, 1.5) * torch.where(is_clean.flatten(), 0.4, 1.0)
        images = augmentation.jitter_alignment(images, self._turn_grids[turns], strength)
        images = images.where(~is_mirrored, images.flip(3))
        return images.where(is_clean, augmentation.degrade_randomly(images)), self._targets[indices]

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        return {}  # no epoch is chosen, and on a CPU `compute_metrics` costs as much as one

    @torch.no_grad()
    def compute_metrics(self, model: nn.Module) -> dict[str, float]:
        """True match rates at 1% false matches, with both faces of each pair in one condition."""
        lfw, pose = self._validation["lfw"], self._validation["pose"]
        images = augmentation.crop_margin(self._to_images(lfw.crops)).float()
        ones = torch.ones(len(images), device=self._device)
        conditions = {
            "clean": images,
            "small": degradations.reduce_resolution(images, ones / 7),
            "dark": degradations.add_noise(images * 0.08, ones * 3),
            "blurred": degradations.apply_blur(images, ones * 3.5),
        }
        is_same = torch.tensor(lfw.people[:, None] == lfw.people, device=self._device)
        is_pair = torch.ones_like(is_same).triu(1)
        angles = torch.tensor(lfw.off_axis_degrees, device=self._device)
        metrics = {}
        for name, degraded in conditions.items():
            embeddings = self._embed_images(model, degraded)
            similarities = embeddings @ embeddings.T
            threshold = similarities[is_pair & ~is_same].quantile(1 - _FALSE_MATCH_RATE)
            metrics[name] = (similarities[is_pair & is_same] > threshold).float().mean().item()
            if name == "clean":
                is_turned = is_pair & is_same & (torch.maximum(angles[:, None], angles) > 30)
                metrics["turned_lfw_cosine"] = similarities[is_turned].mean().item()
                metrics["clean_impostor_cosine"] = threshold.item()

        embeddings = self._embed_images(
            model, augmentation.crop_margin(self._to_images(pose.crops))
        )
        cosines, is_same_pose = (
            (embeddings @ embeddings.T).cpu(),
            pose.people[:, None] == pose.people,
        )
        is_profile, is_frontal = pose.off_axis_degrees >= 60, pose.off_axis_degrees <= 15
        genuine = is_same_pose & is_profile[:, None] & is_frontal
        metrics["profile_genuine_cosine"] = cosines[genuine].mean().item()
        metrics["profile_impostor_cosine"] = cosines[~is_same_pose & is_profile].mean().item()
        return metrics

    @torch.no_grad()
    def _compute_targets(self, faces: AlignedFaces) -> Tensor:
        """Each image's embedding, moved toward its person's frontal mean the more it is turned."""
        own = torch.tensor(faces.teacher_embeddings, device=self._device)
        angles = torch.tensor(faces.off_axis_degrees, device=self._device)
        frontality = (-((angles[:, None] / _FRONTAL_DEGREES) ** 2)).exp().clamp_min(1e-4)
        people = torch.tensor(np.unique(faces.people, return_inverse=True)[1], device=self._device)
        means = normalize(torch.zeros_like(own).index_add_(0, people, frontality * own))
        return normalize(torch.lerp(means[people], own, _OWN_IMAGE_WEIGHT * frontality))

    def _to_images(self, crops: NDArray[np.uint8]) -> Tensor:
        return torch.from_numpy(crops).to(self._device).permute(0, 3, 1, 2)

    def _embed_batch(self, model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._device.type == "cuda"):
            return model(images.permute(0, 2, 3, 1).contiguous())

    def _embed_images(self, model: nn.Module, images: Tensor) -> Tensor:
        batches = images.split(256 if self._device.type == "cuda" else 4)  # 4 fit a CPU cache
        return torch.cat([self._embed_batch(model, batch)[0] for batch in batches])
