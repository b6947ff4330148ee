"""A server's live camera sessions: their ownership, limits, scheduling and expiry."""

import math
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from emotion_core.errors import MienError
from emotion_core.inference.device import limit_torch_threads
from emotion_core.inference.parallel import get_worker_count
from emotion_core.pipeline.capture import Capture
from emotion_core.pipeline.live.jpeg import decode_camera_frame
from emotion_core.pipeline.live.stream import LiveResult, LiveStream
from emotion_core.pipeline.models import ModelSet
from emotion_core.storage.workspace import Workspace

MAX_SESSIONS, MAX_SESSIONS_PER_WORKSPACE = 16, 4
IDLE_TIMEOUT_S = 20.0
_IDLE_TIMEOUT_AT_LIMIT_S = 3.0
_FRAME_TIMEOUT_S = 0.25  # a frame that has been queued this long is dropped


@dataclass
class LiveSession:
    workspace: Workspace
    stream: LiveStream
    capture: Capture | None = None
    last_timestamp: float = -math.inf  # on the browser's clock
    frame_count: int = 0
    last_used: float = field(default_factory=time.monotonic)
    lock: threading.Lock = field(default_factory=threading.Lock)


class LiveSessionManager:
    def __init__(self, idle_timeout_s: float = IDLE_TIMEOUT_S) -> None:
        self._idle_timeout_s = idle_timeout_s
        self._sessions: dict[str, LiveSession] = {}
        self._lock = threading.Lock()
        # The threads start with the first frame, after any model that needs torch has imported it.
        count = get_worker_count()
        self._scoring_pool = ThreadPoolExecutor(count, initializer=limit_torch_threads)
        self._search_pool = ThreadPoolExecutor(max(1, count // 2), initializer=limit_torch_threads)
        threading.Thread(target=self._run_expiry_loop, daemon=True).start()

    def __len__(self) -> int:
        return len(self._sessions)

    def open_session(self, workspace: Workspace, models: ModelSet, key: str = "") -> str:
        """Return a new session's key, or switch the open session `key` to `models`."""
        if session := self.find_session(workspace, key):
            with session.lock:
                session.stream.set_models(models)
            return key
        session = LiveSession(workspace, LiveStream(models, self._search_pool))
        key = secrets.token_hex(16)
        with self._lock:
            if self._describe_reached_limit(workspace):
                self._expire_sessions(_IDLE_TIMEOUT_AT_LIMIT_S)
            if message := self._describe_reached_limit(workspace):
                raise MienError(message)
            self._sessions[key] = session
        return key

    def find_session(self, workspace: Workspace, key: str) -> LiveSession | None:
        session = self._sessions.get(key)
        if session is None or session.workspace != workspace:
            return None
        session.last_used = time.monotonic()
        return session

    def close_session(self, workspace: Workspace, key: str) -> None:
        with self._lock:
            if self.find_session(workspace, key):
                del self._sessions[key]

    def close_sessions(self, workspace: Workspace) -> None:
        with self._lock:
            self._sessions = {k: s for k, s in self._sessions.items() if s.workspace != workspace}

    def score_frame(
        self, session: LiveSession, jpeg_base64: str, timestamp: float
    ) -> LiveResult | None:
        """Return None if the frame is dropped because it is out of order or the server is busy."""
        deadline = time.monotonic() + _FRAME_TIMEOUT_S

        def process_frame() -> LiveResult | None:
            if timestamp <= session.last_timestamp or time.monotonic() > deadline:
                return None
            frame = decode_camera_frame(jpeg_base64, timestamp, session.frame_count)
            session.last_timestamp = timestamp
            session.frame_count += 1
            result = session.stream.process_frame(frame)
            if capture := session.capture:
                capture.add_observation(result.observation)
            return result

        if not session.lock.acquire(timeout=_FRAME_TIMEOUT_S):
            return None
        try:
            return self._scoring_pool.submit(process_frame).result()
        finally:
            session.lock.release()

    def _describe_reached_limit(self, workspace: Workspace) -> str | None:
        own_count = sum(session.workspace == workspace for session in self._sessions.values())
        if own_count >= MAX_SESSIONS_PER_WORKSPACE:
            return f"you have {own_count} cameras on already; stop one"
        if len(self) >= MAX_SESSIONS:
            return f"this server is scoring {MAX_SESSIONS} cameras; try again later"
        return None

    def _run_expiry_loop(self) -> None:
        while True:
            time.sleep(self._idle_timeout_s / 4)
            with self._lock:
                self._expire_sessions(self._idle_timeout_s)

    def _expire_sessions(self, timeout_s: float) -> None:
        cutoff = time.monotonic() - timeout_s
        self._sessions = {k: s for k, s in self._sessions.items() if s.last_used > cutoff}
