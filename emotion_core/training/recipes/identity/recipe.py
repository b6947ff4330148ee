"""Training the identity network from the MobileFaceNet teacher, on prepared data."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from emotion_core.errors import MienError
from emotion_core.faces.identity_config import KIND, IdentityConfig
from emotion_core.faces.identity_network import IdentityNetwork
from emotion_core.inference.device import resolve_device
from emotion_core.inference.model_store import save_network
from emotion_core.inference.runtime import is_onnx_available
from emotion_core.storage.files import write_json
from emotion_core.training.output import check_model_directory_unused
from emotion_core.training.recipes.identity.cache import AlignedFaces, get_cache_path
from emotion_core.training.recipes.identity.task import IdentityTask
from emotion_core.training.trainer import Schedule, TrainingProgress, fit_model

_BIAS_SCALE = 0.3  # the typical deviation of an activation
_QUALITY_LEARNING_RATE = 1e-2  # the quality head starts untrained


@dataclass(frozen=True)
class IdentityRecipe:
    """The defaults trained the shipped model, in about 12 minutes on one CPU core."""

    epochs: int = 16
    steps_per_epoch: int = 100
    batch_size: int = 8
    learning_rate: float = 7e-4  # relative to each filter's magnitude
    pose_fraction: float = 0.02  # of the samples; Pointing'04 has few people
    seed: int = 0


class _FixedScale(nn.Module):
    """Expresses a parameter in units of `scale`.

    Folding batch norm left filter magnitudes that differ a hundredfold, so no absolute learning
    rate suits them all.
    """

    scale: Tensor

    def __init__(self, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale, persistent=False)

    def forward(self, value: Tensor) -> Tensor:
        return value * self.scale

    def right_inverse(self, value: Tensor) -> Tensor:
        return value / self.scale


def load_teacher_network(path: Path) -> IdentityNetwork:
    """A network with the convolutions of MobileFaceNet.onnx, and an untrained quality head."""
    if not is_onnx_available():
        raise MienError(
            f"{path}: reading the teacher requires the onnx package (Python 3.14 or older)"
        )
    import onnx

    network = IdentityNetwork(IdentityConfig(normalise_exposure=False))
    try:
        graph = onnx.load(path).graph
        arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        nodes = [node for node in graph.node if node.op_type == "Conv"]
        for convolution, node in zip(_list_convolutions(network), nodes, strict=True):
            weight, bias = (torch.tensor(arrays[name]) for name in node.input[1:])
            convolution.load_state_dict({"weight": weight, "bias": bias})
    except Exception as error:  # protobuf's, ONNX's and PyTorch's errors share no base class
        raise MienError(
            f"{path}: expected MobileFaceNet.onnx, with MobileFaceNet.onnx.data beside it"
        ) from error
    return network.eval()


def train_identity(
    cache_directory: Path,
    teacher: IdentityNetwork,
    output_directory: Path,
    recipe: IdentityRecipe,
    on_progress: TrainingProgress | None = None,
) -> dict[str, float]:
    """Train on the files of `prepare_identity_data`, and return the validation metrics."""
    checkpoint = output_directory / "checkpoint.safetensors"
    check_model_directory_unused(output_directory, checkpoint)
    torch.manual_seed(recipe.seed)
    student = IdentityNetwork(IdentityConfig())
    student.trunk.load_state_dict(teacher.trunk.state_dict())
    student.embedding_head.load_state_dict(teacher.embedding_head.state_dict())
    device = resolve_device()
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    train, validation = (
        {
            name: AlignedFaces.load(get_cache_path(cache_directory, name, split))
            for name in ("lfw", "pose")
        }
        for split in ("train", "validation")
    )
    sample_count = recipe.steps_per_epoch * recipe.batch_size
    task = IdentityTask(train, validation, device, sample_count, recipe.pose_fraction)

    for convolution in _list_convolutions(student):
        magnitude = convolution.weight.detach().square().mean((1, 2, 3), keepdim=True).sqrt()
        for name, scale in (
            ("weight", magnitude + 1e-8),
            ("bias", magnitude.new_tensor(_BIAS_SCALE)),
        ):
            parametrize.register_parametrization(convolution, name, _FixedScale(scale))
    for layer in student.quality_head[::2]:
        scale = torch.tensor(_QUALITY_LEARNING_RATE / recipe.learning_rate, device=device)
        for name in ("weight", "bias"):
            parametrize.register_parametrization(layer, name, _FixedScale(scale))
    schedule = Schedule(
        recipe.epochs, recipe.batch_size, recipe.learning_rate, weight_decay=0, seed=recipe.seed
    )
    history = fit_model(student, task, schedule, checkpoint, on_progress)
    for layer in list(filter(parametrize.is_parametrized, student.modules())):
        for name in ("weight", "bias"):
            parametrize.remove_parametrizations(layer, name)

    metrics = task.compute_metrics(student)
    save_network(output_directory, KIND, student.config, student.half())
    write_json(output_directory / "history.json", {"validation": metrics, "epochs": history.epochs})
    return metrics


def _list_convolutions(network: nn.Module) -> list[nn.Conv2d]:
    return [module for module in network.modules() if isinstance(module, nn.Conv2d)]
