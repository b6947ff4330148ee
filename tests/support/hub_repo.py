"""A repo of the fake Hub: commits, refs and large files, in memory."""

import base64
import hashlib
import secrets
from dataclasses import dataclass
from pathlib import PurePosixPath

DATE = "2026-01-01T00:00:00.000Z"
_LFS_SUFFIXES = (".safetensors", ".zip", ".gz", ".tar", ".bin", ".npz", ".onnx", ".parquet")


class HttpError(Exception):
    def __init__(self, status, message, code=""):
        super().__init__(status, message, code)


@dataclass(frozen=True)
class File:
    oid: str
    size: int
    data: bytes | None = None  # None if stored in LFS

    @classmethod
    def from_bytes(cls, data):
        return cls(hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest(), len(data), data)

    @staticmethod
    def needs_lfs(path, sample, size):
        return path.endswith(_LFS_SUFFIXES) or size > 10e6 or (size > 1e5 and b"\0" in sample)


@dataclass
class Commit:
    id: str
    title: str
    files: dict
    parent: str | None


class Repo:
    def __init__(self, kind, name, payload):
        self.name, self.owner = name, name.split("/")[0]
        self.path = name if kind == "model" else f"{kind}s/{name}"
        self.private, self.gated = payload.get("visibility") == "private", False
        self.sdk, self.hardware = payload.get("sdk"), payload.get("hardware", "cpu-basic")
        self.secrets = {item["key"]: item["value"] for item in payload.get("secrets", [])}
        self.variables = {item["key"]: item["value"] for item in payload.get("variables", [])}
        self.volumes = payload.get("volumes", [])
        self.commits, self.branches, self.tags, self.lfs, self._lfs_names = {}, {}, {}, {}, {}
        attributes = "".join(
            f"*{suffix} filter=lfs diff=lfs merge=lfs -text\n" for suffix in _LFS_SUFFIXES
        )
        self._add_commit(
            "main", "initial commit", {".gitattributes": File.from_bytes(attributes.encode())}
        )

    def get_commit(self, revision):
        if commit := self.commits.get((self.tags | self.branches).get(revision, revision)):
            return commit
        raise HttpError(404, f"Invalid rev id: {revision}", "RevisionNotFound")

    def read_content(self, file):
        if file.data is None and file.oid not in self.lfs:
            raise HttpError(404, "The LFS object was deleted", "EntryNotFound")
        return self.lfs[file.oid] if file.data is None else file.data

    def list_all_content(self):
        """Return all content that is still retrievable, from any commit or from LFS."""
        files = {file for commit in self.commits.values() for file in commit.files.values()}
        return [file.data for file in files if file.data is not None] + list(self.lfs.values())

    def list_history(self, revision):
        commit = self.get_commit(revision)
        return [commit, *(self.list_history(commit.parent) if commit.parent else [])]

    def get_info(self, revision):
        commit = self.get_commit(revision)
        return {
            "id": self.name,
            "sha": commit.id,
            "private": self.private,
            "gated": self.gated,
            "sdk": self.sdk,
            "runtime": self.get_runtime(),
            "siblings": [{"rfilename": path} for path in commit.files],
        }

    def get_runtime(self):
        hardware = {"current": self.hardware, "requested": self.hardware}
        return {"stage": "RUNNING", "hardware": hardware, "volumes": self.volumes}

    def list_tree(self, revision, directory_path, recursive):
        entries, root = {}, PurePosixPath(directory_path)
        for path, file in self.get_commit(revision).files.items():
            entries[path] = {"type": "file", "oid": file.oid[:40], "size": file.size}
            if file.data is None:
                entries[path]["lfs"] = {"oid": file.oid, "size": file.size, "pointerSize": 130}
            for directory in PurePosixPath(path).parents[:-1]:
                entries[str(directory)] = {"type": "directory", "oid": "0" * 40}
        if directory_path and str(root) not in entries:
            raise HttpError(404, f"{directory_path} does not exist", "EntryNotFound")
        return [
            {"path": path} | entry
            for path, entry in sorted(entries.items())
            if root in PurePosixPath(path).parents[: None if recursive else 1]
        ]

    def create_commit(self, branch, lines):
        header, head = lines[0]["value"], self.get_commit(branch)
        if not head.id.startswith(header.get("parentCommit", "")):
            raise HttpError(412, "A commit has happened since. Please refresh and try again.")
        files = dict(head.files)
        for line in lines[1:]:
            value, path = line["value"], line["value"]["path"]
            if line["key"] == "file":
                files[path] = File.from_bytes(base64.b64decode(value["content"]))
            elif line["key"] == "lfsFile":
                if value["oid"] not in self.lfs:
                    raise HttpError(400, "An LFS pointer pointed to a file that does not exist")
                files[path] = File(value["oid"], len(self.lfs[value["oid"]]))
                self._lfs_names.setdefault(value["oid"], path)
            else:
                prefix, is_directory = path.rstrip("/") + "/", line["key"] == "deletedFolder"
                deleted_paths = [
                    name
                    for name in files
                    if (name.startswith(prefix) if is_directory else name == path)
                ]
                if not deleted_paths:
                    raise HttpError(404, "A file with this name doesn't exist", "EntryNotFound")
                files = {name: file for name, file in files.items() if name not in deleted_paths}
        return self._add_commit(branch, header["summary"], files, head.id)

    def create_ref(self, refs, name, revision):
        if name in refs:
            raise HttpError(409, f"Reference already exists: {name}")
        refs[name] = self.get_commit(revision).id

    def squash_history(self, branch, title):
        """Drop the old commits. Their LFS objects remain until they are deleted."""
        self._add_commit(branch, title, self.get_commit(branch).files)
        reachable = [
            commit for ref in self.tags | self.branches for commit in self.list_history(ref)
        ]
        self.commits = {commit.id: commit for commit in reachable}

    def list_lfs_files(self):
        return [
            {"fileOid": oid, "oid": oid[:40], "filename": self._lfs_names.get(oid, "")}
            | {"size": len(data), "pushedAt": DATE, "ref": "main"}
            for oid, data in self.lfs.items()
        ]

    def delete_lfs(self, oids, rewrite_history):
        self.lfs = {oid: data for oid, data in self.lfs.items() if oid not in oids}
        for commit in self.commits.values() if rewrite_history else ():
            commit.files = {path: f for path, f in commit.files.items() if f.oid not in oids}

    def _add_commit(self, branch, title, files, parent=None):
        commit = Commit(secrets.token_hex(20), title, files, parent)
        self.commits[commit.id], self.branches[branch] = commit, commit.id
        return commit.id
