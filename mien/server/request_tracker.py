"""Counts each workspace's in-flight requests, so that a deletion can wait for them."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from emotion_core.errors import MienError
from emotion_core.storage.workspace import Workspace

_DRAIN_TIMEOUT_S = 60


class RequestTracker:
    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._request_counts: Counter[Workspace] = Counter()
        self._locked: set[Workspace] = set()

    @contextmanager
    def track_request(self, workspace: Workspace) -> Iterator[None]:
        with self._condition:
            self._check_unlocked(workspace)
            self._request_counts[workspace] += 1
        try:
            yield
        finally:
            with self._condition:
                self._request_counts -= Counter([workspace])
                self._condition.notify_all()

    @contextmanager
    def lock_workspace(self, workspace: Workspace) -> Iterator[None]:
        """Reject new requests, and wait until the caller's own is the only one in flight."""
        with self._condition:
            self._check_unlocked(workspace)
            self._locked.add(workspace)
        try:
            with self._condition:
                if not self._condition.wait_for(
                    lambda: self._request_counts[workspace] <= 1, _DRAIN_TIMEOUT_S
                ):
                    raise MienError("the workspace is still busy; try again in a minute")
            yield
        finally:
            self._locked.discard(workspace)

    def _check_unlocked(self, workspace: Workspace) -> None:
        if workspace in self._locked:
            raise MienError("this workspace is being deleted")
