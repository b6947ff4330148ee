"""Training the face network from prepared patches: an assistant, then a faster student."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from emotion_core.faces.attribute_config import MOBILE_DEPTHS, MODEL_KIND, FaceConfig
from emotion_core.faces.attribute_network import FaceNet
from emotion_core.inference.device import resolve_device
from emotion_core.inference.model_store import save_network
from emotion_core.training.datasets.face_patches import get_center_crops, read_patches
from emotion_core.training.recipes.face.assistant import build_assistant, freeze_first_stage
from emotion_core.training.recipes.face.task import (
    SOURCE_SHARES,
    FaceData,
    FaceTask,
    TrainingNetwork,
)
from emotion_core.training.trainer import Schedule, TrainingProgress, fit_model

VALIDATION_SOURCES = ("acted_speech", "pose")
PARTS = (  # the (source, split) pairs that training reads
    *((source, "train") for source in SOURCE_SHARES),
    *((source, "validation") for source in VALIDATION_SOURCES),
)


@dataclass(frozen=True)
class FaceRecipe:
    assistant_epochs: int = 12
    student_epochs: int = 24  # with 0, the assistant is the model
    epoch_steps: int = 500
    batch_size: int = 1024
    learning_rate: float = 2e-3  # the assistant's; the student's is twice that
    sprite_count: int = 1500  # of each kind of occluder
    assistant_depths: tuple[int, ...] = MOBILE_DEPTHS
    is_first_stage_frozen: bool = False
    process_count: int = 1  # more than one train on the CPU, and each runs every epoch
    seed: int = 0


PRESETS = {
    "gpu": FaceRecipe(),
    "cpu": FaceRecipe(
        assistant_epochs=8,
        student_epochs=0,
        epoch_steps=250,
        batch_size=32,
        learning_rate=1.2e-3,
        sprite_count=600,
        assistant_depths=(3, 5, 2),
        is_first_stage_frozen=True,
        process_count=4,
    ),
}


def train_face_network(
    work_directory: Path,
    initial_weights: Path,
    output_directory: Path,
    recipe: FaceRecipe,
    on_progress: TrainingProgress | None = None,
) -> dict[str, float]:
    """Fit to the patches in `work_directory`, save the model, and return its validation scores.

    A second call resumes from the checkpoints in `output_directory`.
    """
    tables, validation = (
        {name: read_patches(work_directory / f"{name}-{split}.npz") for name in names}
        for split, names in (("train", SOURCE_SHARES), ("validation", VALIDATION_SOURCES))
    )
    torch.manual_seed(recipe.seed)
    faces = tables["lfw"]["image"]
    crops = torch.from_numpy(get_center_crops(faces[:: max(1, len(faces) // 128)]))
    model = TrainingNetwork(build_assistant(initial_weights, crops, recipe.assistant_depths))
    device = resolve_device("cpu" if recipe.process_count > 1 else None)
    data = FaceData(tables, FaceConfig().action_units, device, recipe.sprite_count)
    task = FaceTask(data, validation, recipe.epoch_steps * recipe.batch_size)

    def fit_stage(model: TrainingNetwork, schedule: Schedule, name: str) -> None:
        def fit_worker(rank: int) -> None:
            checkpoint = output_directory / f"{name}{rank or ''}.safetensors"
            seeded = replace(schedule, seed=recipe.seed * recipe.process_count + rank)
            fit_model(model, task, seeded, checkpoint, None if rank else on_progress)

        model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            _run_workers(model, fit_worker, recipe.process_count)

    schedule = Schedule(recipe.assistant_epochs, recipe.batch_size, recipe.learning_rate)
    with freeze_first_stage(model.network) if recipe.is_first_stage_frozen else nullcontext():
        fit_stage(model, schedule, "checkpoint")
    if recipe.student_epochs:
        task.assistant, model = model, TrainingNetwork(FaceNet(FaceConfig()))
        schedule = Schedule(recipe.student_epochs, recipe.batch_size, 2 * recipe.learning_rate)
        fit_stage(model, schedule, "student-checkpoint")
    with torch.no_grad():
        scores = task.compute_validation_metrics(model.eval())
    save_network(output_directory, MODEL_KIND, model.network.config, model.network.half())
    return scores


def _run_workers(model: TrainingNetwork, fit_worker: Callable[[int], None], count: int) -> None:
    """Several workers update shared weights without locks (Hogwild, Niu et al. 2011)."""
    if count == 1:
        fit_worker(0)
        return

    def run_worker(rank: int) -> None:
        torch.set_num_threads(1)
        fit_worker(rank)

    model.share_memory()
    torch.multiprocessing.start_processes(run_worker, nprocs=count, start_method="fork")
