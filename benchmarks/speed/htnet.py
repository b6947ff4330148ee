"""HTNet's time per event, as shipped and at the paper's size."""

import statistics
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.reporting import measure_seconds, print_header, print_row
from emotion_core import Engine
from emotion_core.micro.config import PRESETS
from emotion_core.micro.network import HTNet

_RUN_COUNT = 30


def measure_htnet(context: BenchmarkContext) -> None:
    compact, paper = (HTNet(PRESETS[name]).eval() for name in ("compact", "paper"))
    print_header("HTNet", "Parameters", "Views of the map", "One event")
    _print_timing("Shipped", compact, 10, Engine().micro.classify, np.zeros((1, 28, 28, 3), "u1"))
    with torch.inference_mode():
        _print_timing("The paper's size, on PyTorch", paper, 1, paper, torch.randn(1, 3, 28, 28))


def _print_timing(
    name: str, network: HTNet, view_count: int, classify: Callable[..., object], maps: object
) -> None:
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    seconds = statistics.median(measure_seconds(classify, maps) for _ in range(_RUN_COUNT))
    print_row(name, f"{parameter_count / 1e6:.1f} M", view_count, f"{1000 * seconds:.1f} ms")
