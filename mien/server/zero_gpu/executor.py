"""An executor that runs each call in a ZeroGPU worker process.

`spaces` forks a worker per call, and the worker initialises CUDA. A fork of the server would
inherit its threads' locks, and could not initialise CUDA after any CUDA query, which even a
backward pass on the CPU makes. Workers are therefore forked from a fork server, which is itself
forked before the server starts. It uses os.fork, whatever multiprocessing's start method is,
because `spaces` must see the function that it decorated in this process.
"""

import logging
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import Pipe, RawArray, active_children
from typing import Any, NamedTuple

from emotion_core.errors import Cancelled, MienError
from emotion_core.inference.progress import ProgressCallback

_DONE, _TOTAL, _CANCEL_FLAG = range(3)  # indices into the shared array
_POLL_INTERVAL_S = 0.1


class GpuUnavailableError(Exception):
    """ZeroGPU denied the call or failed. The work can still run on the CPU."""


class GpuTimeoutError(Cancelled):
    """The call's time limit expired. A task saves its state as it does when cancelled."""


class CallDuration(NamedTuple):
    requested_s: float  # ZeroGPU denies a call that requests more than the remaining quota
    working_s: float  # the remainder is for initialising CUDA and saving


class ZeroGpuExecutor(ThreadPoolExecutor):
    """Runs one call at a time. Create it while the process has a single thread.

    `siblings` are the executors that this process has already created.
    """

    def __init__(
        self, device: str, duration: CallDuration, siblings: Sequence["ZeroGpuExecutor"]
    ) -> None:
        import spaces

        super().__init__(max_workers=1)  # its thread starts with the first call
        self._duration, self._shared = duration, RawArray("d", 3)
        self._run_on_gpu = spaces.GPU(self._run_in_worker, duration=duration.requested_s)
        self._parent_end, self._child_end = Pipe()
        if os.fork():
            self._child_end.close()
            return
        try:
            for executor in (*siblings, self):
                executor._parent_end.close()  # so that the server's exit ends every fork server
            os.environ["MIEN_DEVICE"] = device
            while True:
                self._child_end.send(self._run_in_fork_server(*self._child_end.recv()))
        finally:
            for worker in active_children():
                worker.kill()
            os._exit(0)

    def submit(  # type: ignore[override]
        self,
        task: Callable[..., Any],
        /,
        *arguments: Any,
        on_progress: ProgressCallback,
        headers: dict[str, str],
    ) -> Future[Any]:
        """Schedule `task(*arguments, on_progress)`, billed to the token in `headers`.

        `task`, `arguments` and the result must be picklable.
        """
        return super().submit(self._send_call, task, arguments, on_progress, headers)

    def _send_call(
        self,
        task: Callable[..., Any],
        arguments: tuple[Any, ...],
        on_progress: ProgressCallback,
        headers: dict[str, str],
    ) -> Any:
        on_progress(0, 0)  # a cancelled job spends no more quota
        self._shared[:] = [0, 0, 0]
        cancellation = None
        try:
            self._parent_end.send((task, arguments, headers))
            while not self._parent_end.poll(_POLL_INTERVAL_S):
                try:
                    on_progress(self._shared[_DONE], self._shared[_TOTAL])
                except Exception as error:  # the worker must still save its state and reply
                    cancellation, self._shared[_CANCEL_FLAG] = error, 1
            outcome = self._parent_end.recv()
        except (EOFError, OSError):
            outcome = GpuUnavailableError("the ZeroGPU fork server has exited")
        if isinstance(outcome, GpuTimeoutError):
            on_progress(self._shared[_DONE], self._shared[_TOTAL])
        if isinstance(outcome, Exception):
            raise cancellation or outcome
        return outcome

    def _run_in_fork_server(
        self, task: Callable[..., Any], arguments: tuple[Any, ...], headers: dict[str, str]
    ) -> Any:
        from spaces.zero.context import ZeroGPUContext, set_context_var
        from spaces.zero.errors import ZeroGPUException

        try:
            with set_context_var(ZeroGPUContext(headers=headers)):  # holds the token to bill
                return self._run_on_gpu(task, arguments)
        except ZeroGPUException as error:
            return GpuUnavailableError(str(error))
        except Exception:
            logging.getLogger("mien").exception("A ZeroGPU call failed")
            return GpuUnavailableError("ZeroGPU did not respond")

    def _run_in_worker(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        self._child_end.close()  # so that the server reads EOF if the fork server dies
        deadline = time.monotonic() + self._duration.working_s

        def report_progress(done: float, total: float) -> None:
            self._shared[_DONE], self._shared[_TOTAL] = done, total
            if self._shared[_CANCEL_FLAG] or time.monotonic() > deadline:
                raise GpuTimeoutError(f"the call exceeded {self._duration.working_s} s")

        try:
            return task(*arguments, report_progress)
        except (MienError, OSError) as error:  # if raised, `spaces` forwards only its class name
            return error
