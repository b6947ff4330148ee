"""The assistant: a face network that starts from MobileFaceNet's identity weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeGuard, cast

import numpy as np
import torch
from torch import Tensor, nn

from emotion_core.errors import MienError
from emotion_core.faces.attribute_config import CROP_SIZE, MOBILE_DEPTHS, FaceConfig
from emotion_core.faces.attribute_network import FaceNet
from emotion_core.inference.runtime import export_onnx, is_onnx_available, open_session


@torch.no_grad()
def build_assistant(weights: Path, crops: Tensor, depths: tuple[int, ...]) -> FaceNet:
    """`weights` is MobileFaceNet.onnx; each stage keeps its first `depths` blocks.

    That file has its batch norms folded in. They are restored from the activations on `crops`,
    which leaves the function unchanged and lets training use an ordinary learning rate.
    """
    if not is_onnx_available():
        raise MienError(f"{weights}: reading it requires the onnx and onnxruntime packages")
    network = FaceNet(FaceConfig(architecture="mobile", depths=MOBILE_DEPTHS)).eval()
    layers = [m for m in network.trunk[:-2].modules() if _is_convolution_block(m)]
    hooks = []
    try:
        for layer, (weight, bias) in zip(layers, _read_convolutions(weights), strict=False):
            if layer is layers[0]:
                weight = weight.sum(1, keepdim=True)  # RGB to grey
            norm = weight.flatten(1).norm(dim=1).clamp_min(1e-8)
            layer[0].load_state_dict({"weight": weight / norm[:, None, None, None]})
            layer[1].load_state_dict(layer[1].state_dict() | {"weight": norm, "bias": bias})
            hooks.append(layer[1].register_forward_pre_hook(_unfold_batch_norm))
        if len(hooks) < len(layers):
            raise ValueError("too few convolutions")
    except Exception as error:  # protobuf's, ONNX's and PyTorch's errors share no base class
        raise MienError(
            f"{weights}: expected MobileFaceNet.onnx, with MobileFaceNet.onnx.data beside it"
        ) from error
    network(crops)
    for hook in hooks:
        hook.remove()

    stages = cast("list[nn.Sequential]", list(network.trunk[3:6]))
    for stage, depth in zip(stages, depths, strict=True):
        del stage[depth:]
    network.config = FaceConfig(architecture="mobile", depths=depths)
    return network


@contextmanager
def freeze_first_stage(network: FaceNet) -> Iterator[None]:
    """Run the high-resolution layers as a fixed ONNX graph, which cuts a CPU step to a third."""
    trunk = network.trunk
    network.trunk = nn.Sequential(_FrozenLayers(trunk[:4]), *trunk[4:])
    try:
        yield
    finally:
        network.trunk = trunk


class _FrozenLayers(nn.Module):
    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        example = np.zeros((2, 1, CROP_SIZE, CROP_SIZE), np.float32)
        self.session = open_session(export_onnx(layers, example))

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.session.run(None, {"input": part.cpu().numpy()})[0] for part in x.split(2)]
        return torch.from_numpy(np.concatenate(parts)).to(
            x.device, memory_format=torch.channels_last
        )


def _is_convolution_block(module: nn.Module) -> TypeGuard[nn.Sequential]:
    return isinstance(module, nn.Sequential) and isinstance(module[0], nn.Conv2d)


def _read_convolutions(path: Path) -> Iterator[tuple[Tensor, ...]]:
    import onnx

    graph = onnx.load(path).graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv":
            yield tuple(torch.tensor(arrays[name]) for name in node.input[1:])


def _unfold_batch_norm(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
    norm.running_mean, norm.running_var = mean, variance
    norm.bias.add_(norm.weight * mean)
    norm.weight.mul_((variance + norm.eps).sqrt())
