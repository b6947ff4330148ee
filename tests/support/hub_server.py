"""A fake Hugging Face Hub on loopback, for the real client.

Import the `hub` fixture to point this process's client at it, and give `hub.get_environment()` to
any other process. `hub.api` is a client signed in as `owner`. Large files go by LFS, not Xet.
"""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import huggingface_hub
import pytest
import yaml
from huggingface_hub import HfApi, constants

from tests.support.hub_repo import DATE, File, HttpError, Repo

TOKEN, READ_TOKEN, OTHER_USER_TOKEN = "hf_owner", "hf_ownerreads", "hf_other"
_USERS = {TOKEN: "owner", READ_TOKEN: "owner", OTHER_USER_TOKEN: "other"}
_API_PATH = re.compile(r"/api/(model|dataset|space)s/([^/]+/[^/]+)(?:/([\w-]+))?(?:/(.*))?")
_FILE_PATH = re.compile(r"/(?:(dataset|space)s/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
_LFS_PATH = re.compile(r"/(?:(dataset|space)s/)?([^/]+/[^/]+)\.git/info/lfs/objects/(\w+)")


class Hub:
    """`requests` lists every (method, path). While `outage` is a status, all requests get it.

    While `outage` is "silent", requests are accepted and never get a response.
    """

    def __init__(self, directory):
        self.directory, self.repos, self.requests, self.outage = directory, {}, [], None
        self.lock, self.stopped = threading.Lock(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.api = HfApi(endpoint=self.url, token=TOKEN)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self, *_):
        """From now on, connections are refused."""
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()

    __exit__ = stop

    def get_environment(self, token=TOKEN):
        return {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": token or "",
            "HF_TOKEN_PATH": str(self.directory / "token"),
            "HF_HUB_CACHE": str(self.directory / "cache"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }

    def get_repo(self, repo_id, repo_type="model"):
        return self.repos[repo_type, repo_id]

    def read_files(self, repo_id, repo_type="model", revision="main"):
        """{path: bytes}"""
        repo = self.get_repo(repo_id, repo_type)
        return {
            path: repo.read_content(file) for path, file in repo.get_commit(revision).files.items()
        }


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub(tmp_path / "hub") as server:
        for name, value in server.get_environment().items():
            monkeypatch.setenv(name, value)
        # The client reads its settings once, when it is imported.
        for name, value in {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_TOKEN_PATH": str(server.directory / "token"),
            "HF_HUB_CACHE": str(server.directory / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.url)
        yield server


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _handle_request(self):
        self.hub, url = self.server.hub, urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query, self.response_headers = parse_qs(url.query), {}
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.user = _USERS.get(self.token)
        if self.hub.outage == "silent":
            self.hub.stopped.wait()
            return
        with self.hub.lock:
            self.hub.requests.append((self.command, url.path))
            try:
                status, response = 200, self._route_request(url.path)
            except HttpError as error:
                status, message, code = error.args
                response = {"error": message}
                self.response_headers |= {"X-Error-Message": message, "X-Error-Code": code}
                if status == 409:
                    response["url"] = self.repo_url
        content = response if isinstance(response, bytes) else json.dumps(response).encode()
        self.send_response(status)
        for name, value in (self.response_headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _handle_request
    repo_url = None

    def _route_request(self, path):
        if self.hub.outage:
            raise HttpError(self.hub.outage, "The Hub is down")
        if self.token and not self.user:
            raise HttpError(401, "Invalid credentials in Authorization header")
        if path == "/api/whoami-v2":
            self._authorize_request(self.user, is_read=True)
            role = "read" if self.token == READ_TOKEN else "write"
            return {"name": self.user, "orgs": [], "auth": {"accessToken": {"role": role}}}
        if path == "/api/validate-yaml":
            return _validate_card(json.loads(self.body)["content"])
        if path in ("/api/repos/create", "/api/repos/delete"):
            return self._create_or_delete_repo(json.loads(self.body))
        if url_match := _API_PATH.fullmatch(path):
            kind, name, action, segments = url_match.groups()
            is_read = self.command == "GET" or action == "paths-info"
            repo = self._find_repo(kind, name, is_write=not is_read or segments == "write")
            return self._handle_repo_api(
                repo, action, [unquote(part) for part in (segments or "").split("/")]
            )
        if url_match := _LFS_PATH.fullmatch(path):
            return self._handle_lfs(*url_match.groups(), path.rpartition("/")[0])
        if url_match := _FILE_PATH.fullmatch(path):
            return self._handle_download(
                self._find_repo(url_match[1], url_match[2]), *map(unquote, url_match.groups()[2:])
            )
        raise HttpError(404, f"The fake Hub has no {path}")

    def _find_repo(self, kind, name, is_write=False):
        repo = self.hub.repos.get((kind or "model", name))
        if not repo or (repo.private and self.user != repo.owner):
            # Like the Hub, it does not tell a private repo from a missing item.
            raise HttpError(404 if self.user else 401, "Repository not url_match", "RepoNotFound")
        if is_write:
            self._authorize_request(repo.owner)
        return repo

    def _authorize_request(self, owner, is_read=False):
        if not self.user:
            raise HttpError(401, "Invalid username or password.")
        if self.user != owner or (self.token == READ_TOKEN and not is_read):
            raise HttpError(403, f"You don't have the rights to write under the namespace {owner}")

    def _create_or_delete_repo(self, payload):
        kind, owner = payload.get("type", "model"), payload["organization"] or self.user
        self._authorize_request(owner)
        name = f"{owner}/{payload['name']}"
        if self.command == "DELETE":
            del self.hub.repos[kind, self._find_repo(kind, name).name]
            return {}
        repo = Repo(kind, name, payload)
        self.repo_url = f"{self.hub.url}/{repo.path}"
        if self.hub.repos.setdefault((kind, name), repo) is not repo:
            raise HttpError(409, f"You already created this {kind} repo")
        return {"url": self.repo_url}

    def _handle_download(self, repo, revision, path):
        if repo.gated and self.user != repo.owner:
            raise HttpError(403 if self.user else 401, "Access is restricted", "GatedRepo")
        commit = repo.get_commit(revision)
        self.response_headers["X-Repo-Commit"] = commit.id
        if not (file := commit.files.get(path)):
            raise HttpError(404, "Entry not url_match", "EntryNotFound")
        self.response_headers["ETag"] = f'"{file.oid}"'
        return repo.read_content(file)

    def _handle_lfs(self, kind, name, object_id, base):
        if object_id != "batch":  # a signed URL, which needs no token
            self.hub.repos[kind or "model", name].lfs[object_id] = self.body
            return {}
        repo, objects = self._find_repo(kind, name, is_write=True), json.loads(self.body)["objects"]
        for item in objects:
            if item["oid"] not in repo.lfs:
                item["actions"] = {"upload": {"href": f"{self.hub.url}{base}/{item['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def _handle_repo_api(self, repo, action, segments):
        payload = (
            json.loads(self.body) if self.headers["Content-Type"] == "application/json" else {}
        )
        match self.command, action:
            case "GET", None | "revision":
                return repo.get_info(segments[0] or "main")
            case "GET", "auth-check":
                return {}
            case "GET", "tree":
                recursive = self.query.get("recursive", [""])[0].lower() == "true"
                return repo.list_tree(segments[0], "/".join(segments[1:]), recursive)
            case "POST", "paths-info":
                requested_paths = parse_qs(self.body.decode())["paths"]
                return [
                    item
                    for item in repo.list_tree(segments[0], "", True)
                    if item["path"] in requested_paths
                ]
            case "GET", "commits":
                defaults = {"authors": [], "date": DATE, "message": ""}
                return [
                    {"id": c.id, "title": c.title} | defaults
                    for c in repo.list_history(segments[0])
                ]
            case "GET", "refs":
                return {
                    "branches": _format_refs(repo.branches),
                    "tags": _format_refs(repo.tags),
                    "converts": [],
                }
            case "POST", "preupload":
                return {
                    "files": [
                        _get_upload_mode(repo.get_commit(segments[0]), item)
                        for item in payload["files"]
                    ]
                }
            case "POST", "commit":
                commit_id = repo.create_commit(
                    segments[0], [json.loads(line) for line in self.body.splitlines()]
                )
                return {
                    "commitOid": commit_id,
                    "commitUrl": f"{self.hub.url}/{repo.path}/commit/{commit_id}",
                }
            case "POST", "tag":
                repo.create_ref(repo.tags, payload["tag"], segments[0])
            case "POST", "branch":
                repo.create_ref(repo.branches, segments[0], payload.get("startingPoint", "main"))
            case "PUT", "settings":
                repo.gated = payload.get("gated", repo.gated)
                repo.private = payload.get("visibility", repo.private) in (True, "private")
            case "POST", "super-squash":
                repo.squash_history(segments[0], payload["message"])
            case "GET", "lfs-files":
                return repo.list_lfs_files()
            case "POST", "lfs-files":
                repo.delete_lfs(payload["deletions"]["sha"], payload["deletions"]["rewriteHistory"])
            case method, "variables" | "secrets":
                values = getattr(repo, action)
                if method == "POST":
                    values[payload["key"]] = payload["value"]
                elif method == "DELETE":
                    values.pop(payload["key"], None)
                is_readable = action == "variables"
                return {
                    k: {"key": k} | ({"value": v} if is_readable else {}) for k, v in values.items()
                }
            case "PUT", "volumes":
                repo.volumes = payload["volumes"]
            case ("POST", "hardware" | "restart") | ("GET", "runtime"):
                repo.hardware = payload.get("flavor", repo.hardware)
                return repo.get_runtime()
            case _:
                raise HttpError(404, f"The fake Hub has no {self.command} {action}")
        return {}


def _format_refs(refs):
    return [{"name": name, "ref": name, "targetCommit": commit} for name, commit in refs.items()]


def _get_upload_mode(commit, payload):
    is_large = File.needs_lfs(payload["path"], base64.b64decode(payload["sample"]), payload["size"])
    stored = commit.files.get(payload["path"])
    return {
        "path": payload["path"],
        "uploadMode": "lfs" if is_large else "regular",
        "shouldIgnore": False,
        "oid": stored and stored.oid,
    }


def _validate_card(card):
    if card.startswith("---\n"):
        try:
            yaml.safe_load(card.split("---\n")[1])
        except yaml.YAMLError:
            raise HttpError(400, "Invalid YAML in README.md") from None
    return {"errors": [], "warnings": []}
