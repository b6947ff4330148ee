"""Running `app.py` as a Space does, and a fake of ZeroGPU's scheduler."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distributions
from urllib.parse import parse_qsl, urlsplit

import httpx
from packaging.requirements import Requirement

from tests.support.serving import AppProcess
from tests.support.visitors import wait_until


def read_requirements(directory):
    lines = (directory / "requirements.txt").read_text().splitlines()
    return [text for line in lines if (text := line.partition("#")[0].strip())]


def link_packages(requirements, site):
    """Fill `site` with links to what pip would install for these requirements, and no more."""
    site.mkdir()
    pending, seen = [Requirement(line) for line in requirements], set()
    while pending:
        requirement = pending.pop()
        key = requirement.name.lower(), frozenset(requirement.extras)
        if key in seen or not (installed := next(iter(distributions(name=requirement.name)), None)):
            continue
        seen.add(key)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / top).is_symlink():
                (site / top).symlink_to(installed.locate_file(top))
        for dependency in map(Requirement, installed.requires or ()):
            extras = ({"extra": extra} for extra in ("", *requirement.extras))
            if not dependency.marker or any(map(dependency.marker.evaluate, extras)):
                pending.append(dependency)


class Space(AppProcess):
    """Runs Python with `arguments` in the directory `files`."""

    def __init__(self, directory, files, arguments, **environment):
        super().__init__(directory, **environment)
        self.files, self.arguments, self.uploads = files, arguments, directory / "uploads"
        self.environment |= {
            "SYSTEM": "spaces",
            "SPACE_ID": "owner/app",
            "GRADIO_SERVER_NAME": "127.0.0.1",  # a Space has 0.0.0.0
            "GRADIO_SERVER_PORT": str(self.port),
            "GRADIO_SSR_MODE": "true",
        }

    def __enter__(self):
        command, environment = [sys.executable, *self.arguments], os.environ | self.environment
        self.process = subprocess.Popen(command, env=environment, cwd=self.files)
        try:
            self.config = wait_until(self._fetch_config)
        except BaseException:
            self.kill()
            raise
        return self

    def _fetch_config(self):
        assert self.process.poll() is None, "app.py ended"
        try:
            return httpx.get(f"{self.url}config", timeout=30).json()
        except httpx.TransportError:
            return None


@contextmanager
def run_scheduler():
    """It logs to `requests`. `respond(path, query)` may block, or return (status, JSON)."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            url = urlsplit(self.path)
            server.requests.append((url.path, query := dict(parse_qsl(url.query))))
            granted = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "0"}
            status, body = server.respond(url.path, query) or (200, granted)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.respond = [], lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
