"""On-disk cache of backbone features, for training and evaluation."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from emotion_core.caption.backbone import REPO, Backbone, resize_to_input
from emotion_core.caption.captioner import shrink
from emotion_core.inference.device import resolve_device
from emotion_core.inference.parallel import map_with_prefetch
from emotion_core.media.frame import Pixels
from emotion_core.media.image import read_image
from emotion_core.storage.files import write_atomically

_FORMAT_VERSION = 2
_SHARD_SIZE = 100  # images per file; bounds the work lost to an interruption
_BATCH_SIZE = 10  # images per worker task
_CROP_SCALE_RANGE = (0.75, 0.95)  # fractions of the image's sides

ImageProgress = Callable[[int, int], None]


class FeatureCache:
    """Features per image and view. View 0 is the whole image; others are random crops.

    Shards are named by a hash of their images and memory-mapped. A shard is never overwritten.
    """

    def __init__(
        self,
        images: Sequence[Path],
        cache_directory: Path,
        view_count: int = 1,
        on_progress: ImageProgress | None = None,
    ) -> None:
        self.view_count = view_count
        self._backbone: Backbone | None = None
        self._grids: list[list[Tensor]] = [[] for _ in range(view_count)]
        for view, grids in enumerate(self._grids):
            for start in range(0, len(images), _SHARD_SIZE):
                grids.extend(
                    self._load_shard(images[start : start + _SHARD_SIZE], view, cache_directory)
                )
                if on_progress:
                    on_progress(view * len(images) + len(grids), view_count * len(images))

    def get_batch(self, indices: Iterable[int], rng: np.random.Generator | None = None) -> Tensor:
        """Half-precision (images, cells, channels): random views with `rng`, else view 0."""
        return torch.stack(
            [self._grids[rng.integers(self.view_count) if rng else 0][index] for index in indices]
        )

    def _load_shard(self, images: Sequence[Path], view: int, cache_directory: Path) -> Tensor:
        digest = hashlib.sha256(f"{_FORMAT_VERSION} {REPO} {view}".encode())
        for image in images:
            digest.update(image.read_bytes())
        shard_path = cache_directory / f"{digest.hexdigest()[:24]}.safetensors"
        if not shard_path.exists():
            self._backbone = self._backbone or Backbone(resolve_device())
            rng = np.random.default_rng(list(digest.digest()))
            inputs = [
                resize_to_input(_crop_view(shrink(read_image(image)), view, rng))
                for image in images
            ]
            futures = map_with_prefetch(
                self._backbone,
                (
                    inputs[start : start + _BATCH_SIZE]
                    for start in range(0, len(inputs), _BATCH_SIZE)
                ),
            )
            grids = torch.cat([future.result() for future in futures])
            with write_atomically(shard_path) as temporary_path:
                save_file({"features": grids.half().cpu().contiguous()}, temporary_path)
        return load_file(shard_path)["features"]


def _crop_view(image: Pixels, view: int, rng: np.random.Generator) -> Pixels:
    if view == 0:
        return image
    size = np.array(image.shape[:2])
    height, width = crop_size = np.ceil(size * rng.uniform(*_CROP_SCALE_RANGE, 2)).astype(int)
    top, left = rng.integers(size - crop_size + 1)
    crop = image[top : top + height, left : left + width]
    return crop[:, ::-1] if view % 2 else crop
