"""Routes for the page's scripts, and for workspace files behind unguessable URLs."""

import re
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from emotion_core.results.web import WEB_DIRECTORY, get_plotly_path

STATIC_DIRECTORY = Path(__file__).parent.parent / "ui" / "static"
ROUTE_PREFIX = "/gradio_api/mien"  # Gradio's front proxy forwards only its own prefixes
UPLOAD_ROUTE = "/gradio_api/upload"
RESTORE_ROUTE = f"{ROUTE_PREFIX}/restore"
_FILE_URL = re.compile(ROUTE_PREFIX + "/file/([0-9a-f]{32})")


class _Target(NamedTuple):
    path: Path
    download_as: str | None
    is_for_guests: bool


@dataclass(frozen=True)
class _Link:
    target: _Target
    token: str


class FileLinks:
    """Capability URLs for workspace files, which lie outside every directory that Gradio serves.

    `on_download` is called with each path served. Beyond `size` links, the least recently used
    one expires.
    """

    def __init__(self, on_download: Callable[[Path], None], size: int = 10_000) -> None:
        self._on_download, self._lock = on_download, threading.Lock()
        self._links = LRUCache[_Target, _Link](size)
        self._links_by_token = WeakValueDictionary[str, _Link]()

    def create_url(self, path: Path, download_as: str | None = None) -> str:
        return self._issue_url(_Target(path, download_as, is_for_guests=False))

    def reissue_for_guests(self, text: str) -> str:
        """Replace each URL in `text` with one that can be revoked apart from the host's."""

        def replace_url(match: re.Match[str]) -> str:
            target = self._find_target(match[1])
            return self._issue_url(target._replace(is_for_guests=True)) if target else match[0]

        return _FILE_URL.sub(replace_url, text)

    def revoke_under(self, directory: Path, guests_only: bool = False) -> None:
        with self._lock:
            for target in [t for t in self._links if t.path.is_relative_to(directory)]:
                if target.is_for_guests or not guests_only:
                    del self._links[target]

    def serve_file(self, request: Request) -> Response:
        target = self._find_target(request.path_params["token"])
        if target is None or not target.path.is_file():
            return PlainTextResponse("This link has expired. Reload the page.", 404)
        self._on_download(target.path)
        headers = {"Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}
        return FileResponse(target.path, filename=target.download_as, headers=headers)

    def _issue_url(self, target: _Target) -> str:
        with self._lock:
            link = self._links.setdefault(target, _Link(target, secrets.token_hex(16)))
            self._links_by_token[link.token] = link
        return f"{ROUTE_PREFIX}/file/{link.token}"

    def _find_target(self, token: str) -> _Target | None:
        with self._lock:
            link = self._links_by_token.get(token)
            return link.target if link and self._links.get(link.target) is link else None


def create_file_routes(links: FileLinks) -> list[BaseRoute]:
    scripts = {
        path.relative_to(STATIC_DIRECTORY).as_posix(): path
        for path in STATIC_DIRECTORY.rglob("*.js")
    }
    scripts |= {path.name: path for path in WEB_DIRECTORY.glob("*.js")}
    scripts["plotly.js"] = get_plotly_path()

    def serve_script(request: Request) -> Response:
        if (path := scripts.get(request.path_params["name"])) is None:
            return PlainTextResponse("No such script.", 404)
        headers = {"Cache-Control": "no-cache"}
        return FileResponse(path, media_type="text/javascript", headers=headers)

    return [
        Route(ROUTE_PREFIX + "/static/{name:path}", serve_script),
        Route(ROUTE_PREFIX + "/file/{token}", links.serve_file),
    ]
