"""Running `mien serve` in a subprocess."""

import os
import socket
import subprocess
import sys
import time
from urllib.request import urlopen

from tests.support.paths import ROOT


class AppProcess:
    def __init__(self, directory, **environment):
        self.workspace = directory / "workspace"
        self.environment = {
            "MIEN_WORKSPACE": str(self.workspace),
            "GRADIO_TEMP_DIR": str(directory / "uploads"),
            **environment,
        }
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"

    def start(self):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "mien", "serve", "--port", str(self.port)],
            env=os.environ | self.environment,
            cwd=ROOT,
            stdout=sys.__stderr__,  # a benchmark's stdout holds only its tables
        )
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                with urlopen(self.url, timeout=30):
                    return self
            except OSError:
                time.sleep(0.2)
        self.kill()
        raise RuntimeError(f"the server at {self.url} did not start")

    def stop(self):
        """Send SIGTERM and wait, as a Space's shutdown does."""
        self.process.terminate()
        self.process.wait()

    def kill(self, *_):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, kill
