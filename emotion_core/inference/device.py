"""Device selection and PyTorch thread limits. PyTorch is imported lazily."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

from emotion_core.config import get_config
from emotion_core.errors import MienError

if TYPE_CHECKING:
    import torch

_LINUX_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA, AMD, WSL


def resolve_device_name(device: str | None = None) -> str:
    """Return `device`, else `MIEN_DEVICE`, else the first available of CUDA, MPS and the CPU."""
    name = (device or "").strip().lower() or get_config().device
    may_have_gpu = sys.platform != "linux" or any(Path(f).exists() for f in _LINUX_GPU_DEVICE_FILES)
    if name == "cpu" or (name == "auto" and not may_have_gpu):
        return "cpu"

    import torch

    available = []
    if torch.cuda.is_available():
        available += ["cuda"] + [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        available += ["mps", "mps:0"]
    available.append("cpu")
    if name == "auto":
        return available[0]
    if name not in available and name != "cpu:0":
        parameter = "device" if device else "MIEN_DEVICE"
        raise MienError(f"{parameter}={name}: no such device (available: {', '.join(available)})")
    return name


def resolve_device(device: str | None = None) -> "torch.device":
    import torch

    return torch.device(resolve_device_name(device))


def enable_autocast(device: "torch.device") -> AbstractContextManager[Any]:
    """Use bfloat16 where the hardware supports it. Emulated, it is slower than float32."""
    import torch

    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


def limit_torch_threads() -> None:
    """Thread pool initializer: run PyTorch, if it is imported, single-threaded in this thread."""
    if not sys.modules.get("torch"):
        return
    import torch

    default_count = _get_default_thread_count()
    torch.get_num_threads()  # initializes this thread's count, which is otherwise set lazily
    torch.set_num_threads(1)
    # That call also changed the default for threads that start later, such as a retraining job's.
    restoring_thread = Thread(target=torch.set_num_threads, args=(default_count,))
    restoring_thread.start()
    restoring_thread.join()


@cache
def _get_default_thread_count() -> int:
    import torch

    return torch.get_num_threads()
