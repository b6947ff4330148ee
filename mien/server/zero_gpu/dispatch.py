"""Dispatches a job's work to ZeroGPU, and falls back to the CPU when the GPU is unavailable.

Call these functions while handling the visitor's request, which identifies the quota to bill.
"""

import inspect
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from emotion_core.config import get_config
from emotion_core.errors import MienError
from emotion_core.inference.model_store import MODEL_KINDS, find_model
from emotion_core.inference.progress import ProgressCallback
from mien.server.captioners import get_captioner
from mien.server.zero_gpu import tasks
from mien.server.zero_gpu.executor import (
    CallDuration,
    GpuTimeoutError,
    GpuUnavailableError,
    ZeroGpuExecutor,
)
from mien.server.zero_gpu.quota import get_caller_quota

if TYPE_CHECKING:
    from annotate.splits import SplitScheme
    from emotion_core import Workspace
    from emotion_core.caption.captioner import Caption, CaptionStyle
    from emotion_core.media.frame import Pixels
    from emotion_core.pipeline.models import ModelSet
    from emotion_core.pipeline.request import AnalysisRequest
    from emotion_core.pipeline.runner import AnalysisOutcome
    from emotion_core.results.labels import Task

type Work[Result] = Callable[[ProgressCallback], Result]

CALL_DURATIONS = {
    "video": CallDuration(30, 20),
    "quick": CallDuration(15, 10),
    "detailed": CallDuration(30, 20),
    "retraining": CallDuration(60, 50),
}
_executors: dict[str, ZeroGpuExecutor] = {}


def is_enabled() -> bool:
    return bool(_executors)


def start_executors() -> None:
    """Create the executors on a ZeroGPU Space. Call this while the process has one thread."""
    if os.environ.get("SPACES_ZERO_GPU", "").lower() not in ("1", "t", "true"):
        return
    import gradio.utils
    import spaces
    import torch

    device = get_config().device
    os.environ["MIEN_DEVICE"] = "cpu"
    if device == "cpu":
        spaces.GPU(is_enabled)  # ZeroGPU does not start a Space without a decorated function
    else:
        tasks.preload_modules()
        for kind in MODEL_KINDS:
            with suppress(MienError):  # the footer reports it
                find_model(kind)  # pins the workers to the server's Hub commit
        worker_device = "cuda" if device == "auto" else device
        for name, duration in CALL_DURATIONS.items():
            _executors[name] = ZeroGpuExecutor(worker_device, duration, list(_executors.values()))
    # The wrapper that spaces 0.52 puts around handlers raises AttributeError on every RPC. It is
    # not needed, because no handler calls a GPU function.
    gradio.utils.get_function_with_locals = inspect.unwrap(gradio.utils.get_function_with_locals)
    # `spaces` emulates a GPU here, in torch.cuda and for tensors that the main thread creates.
    torch.cuda.is_available = lambda: False
    with ThreadPoolExecutor(1) as other_thread, suppress(MienError):
        other_thread.submit(get_captioner, "quick").result()


def dispatch_analysis(
    request: "AnalysisRequest", get_models: Callable[[], "ModelSet"]
) -> "Work[AnalysisOutcome]":
    """Run `request` as a series of resuming GPU calls, or in the server with `get_models()`."""
    from emotion_core.pipeline.runner import run_analysis

    def run_on_cpu(on_progress: ProgressCallback) -> "AnalysisOutcome":
        return run_analysis(request, on_progress, get_models())

    return _dispatch_task("video", run_analysis, request, resume=run_on_cpu)


def dispatch_caption(style: "CaptionStyle", image: "Pixels") -> "Work[Caption]":
    return _dispatch_task(style, tasks.generate_caption, style, image)


def dispatch_retraining(workspace: "Workspace", task: "Task", scheme: "SplitScheme") -> Work[str]:
    return _dispatch_task("retraining", tasks.retrain_model, workspace, task, scheme)


def _dispatch_task[Result](
    name: str, task: Callable[..., Result], *arguments: Any, resume: Work[Result] | None = None
) -> Work[Result]:
    """With `resume`, a call that times out is followed by another, and `resume` is the fallback."""
    run_on_cpu = resume or (lambda on_progress: task(*arguments, on_progress))
    if not is_enabled():
        return run_on_cpu
    quota = get_caller_quota()

    def run_work(on_progress: ProgressCallback) -> Result:
        reason = quota.fallback_reason = None
        while reason is None:
            try:
                future = _executors[name].submit(
                    task, *arguments, on_progress=on_progress, headers=quota.headers
                )
                return future.result()
            except GpuTimeoutError:
                reason = None if resume else "the job is too long for one call"
            except GpuUnavailableError as error:
                reason = str(error)
        quota.fallback_reason = reason
        return run_on_cpu(on_progress)

    return run_work
