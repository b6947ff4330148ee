"""Background jobs with progress and cancellation. They outlive a page reload."""

import logging
import os
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from safetensors import SafetensorError

from emotion_core.errors import Cancelled, MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.storage.workspace import Workspace

MAX_JOBS_PER_LANE, MAX_JOBS_PER_WORKSPACE = 20, 4
_RETENTION_S, _MAX_RETAINED_JOBS = 3600, 16  # of each workspace's finished jobs
_CANCEL_TIMEOUT_S = 60
_NICENESS = 5
_STATUS_FIELDS = ("key", "title", "state", "result", "error", "progress", "seconds_left")


def describe_error(error: Exception) -> str:
    """Return a message that is safe to show. An unexpected error's details go to the log."""
    if isinstance(error, MienError):
        return str(error)
    logging.getLogger("mien").error("A request failed", exc_info=error)
    if isinstance(error, OSError) and error.strerror:
        return f"a file could not be read or written: {error.strerror}"
    cause = re.search(r"I/O error: ([^(]+)", str(error))
    if isinstance(error, SafetensorError) and cause:
        return f"a file could not be read or written: {cause[1].strip()}"
    return "something went wrong; the server's log has the details"


@dataclass
class Job:
    key: str  # unique among a workspace's active jobs
    lane: str
    title: str
    work: Callable[[ProgressCallback], Any]
    guest: str | None = None  # the id of the guest who started it
    state: str = "waiting"  # then running, and one of done, failed and cancelled
    result: Any = None
    error: str | None = None
    progress: float = 0.0  # the completed fraction
    seconds_left: float | None = None
    updated_at: float = 0.0  # time.monotonic() when it was submitted or ended
    ended: threading.Event = field(default_factory=threading.Event)
    _future: Future[None] = field(default_factory=Future)
    _first_progress: tuple[float, float] | None = None  # time, progress
    _is_cancel_requested: bool = False

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    def submit_to(self, executor: Executor) -> None:
        self.updated_at = time.monotonic()
        self._future = executor.submit(self._run_work)
        self._future.add_done_callback(self._record_outcome)

    def cancel(self) -> None:
        """Cancel a waiting job at once, and a running one at its next progress report."""
        self._is_cancel_requested = True
        self._future.cancel()

    def _run_work(self) -> None:
        self.state = "running"
        try:
            self.result, self.state = self.work(self._report_progress), "done"
        except Cancelled:
            self.state = "cancelled"
        except Exception as error:  # not left in the future, whose traceback would hold the inputs
            self.error, self.state = describe_error(error), "failed"

    def _record_outcome(self, _: Future[None]) -> None:
        if self.is_active:
            self.state = "cancelled"
        self.work = lambda _: None  # releases the photo or analysis that it references
        self.updated_at = time.monotonic()
        self.ended.set()

    def _report_progress(self, done: float, total: float) -> None:
        """With a `total` of 0, only check for cancellation."""
        if self._is_cancel_requested:
            raise Cancelled("cancelled")
        if total <= 0:
            return
        now, self.progress = time.monotonic(), min(1.0, max(0.0, done / total))
        # The rate is measured from the first report, because a resumed job starts above 0.
        self._first_progress = self._first_progress or (now, self.progress)
        first_time, first_progress = self._first_progress
        elapsed_s, increment = now - first_time, self.progress - first_progress
        if elapsed_s > 0.5 and increment > 0:
            self.seconds_left = (1 - self.progress) * elapsed_s / increment


class JobManager:
    """Each lane is a single-threaded executor: its jobs run in order, and lanes concurrently."""

    def __init__(self, is_shared: bool = False) -> None:
        self._is_shared = is_shared
        self._jobs: dict[tuple[Workspace, str], Job] = {}
        self._executors: dict[str, Executor] = defaultdict(
            lambda: ThreadPoolExecutor(1, initializer=_lower_priority if is_shared else None)
        )
        self._lock = threading.Lock()

    def submit_job(self, workspace: Workspace, job: Job) -> Job:
        """Queue `job`, or return the active job that has the same key."""
        with self._lock:
            existing = self._jobs.get((workspace, job.key))
            if existing and existing.is_active:
                return existing
            self._prune_finished_jobs(workspace)
            own_count = sum(other.lane == job.lane for other in self.list_active_jobs(workspace))
            if self._is_shared and own_count >= MAX_JOBS_PER_WORKSPACE:
                raise MienError(f"you have {own_count} such jobs; wait for one, or cancel it")
            if len(self._list_lane(job.lane)) >= MAX_JOBS_PER_LANE:
                raise MienError(f"{MAX_JOBS_PER_LANE} jobs are waiting already; try again later")
            job.submit_to(self._executors[job.lane])
            self._jobs[workspace, job.key] = job
            return job

    def get_job(self, workspace: Workspace, key: str) -> Job:
        if (job := self._jobs.get((workspace, key))) is None:
            raise MienError("the server was restarted, and this job stopped; start it again")
        return job

    def get_status(self, job: Job) -> dict[str, Any]:
        queue_position = sum(
            other.updated_at < job.updated_at for other in self._list_lane(job.lane)
        )
        return {name: getattr(job, name) for name in _STATUS_FIELDS} | {"ahead": queue_position}

    def list_active_jobs(self, workspace: Workspace) -> list[Job]:
        jobs = list(self._jobs.items())
        return [job for (owner, _), job in jobs if owner == workspace and job.is_active]

    def list_busy_workspaces(self) -> set[Workspace]:
        return {workspace for (workspace, _), job in list(self._jobs.items()) if job.is_active}

    def delete_jobs(self, workspace: Workspace) -> None:
        """Cancel the jobs of `workspace`, wait for them to end, and discard their results."""
        jobs = self.list_active_jobs(workspace)
        for job in jobs:
            job.cancel()
        if not all(job.ended.wait(_CANCEL_TIMEOUT_S) for job in jobs):
            raise MienError("a job has not stopped yet; try again in a minute")
        with self._lock:
            self._jobs = {key: job for key, job in self._jobs.items() if key[0] != workspace}

    def cancel_all(self) -> None:
        """Call this before exiting, as the interpreter waits for every executor's queue."""
        for job in list(self._jobs.values()):
            job.cancel()

    def _list_lane(self, lane: str) -> list[Job]:
        return [job for job in list(self._jobs.values()) if job.lane == lane and job.is_active]

    def _prune_finished_jobs(self, workspace: Workspace) -> None:
        own_keys = [key for key in self._jobs if key[0] == workspace]
        own_keys.sort(key=lambda key: self._jobs[key].updated_at)
        excess, cutoff = set(own_keys[:-_MAX_RETAINED_JOBS]), time.monotonic() - _RETENTION_S
        self._jobs = {
            key: job
            for key, job in self._jobs.items()
            if job.is_active or (job.updated_at > cutoff and key not in excess)
        }


def _lower_priority() -> None:
    """Let live frames and labelling preempt jobs. Only Linux has per-thread niceness."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_NICENESS)
