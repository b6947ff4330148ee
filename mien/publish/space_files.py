"""The files of a Space, collected from a checkout or from the installed wheel."""

import shutil
import subprocess
from importlib.metadata import distribution
from pathlib import Path

from emotion_core.inference.model_store import MODEL_FILES, MODEL_KINDS, find_model
from emotion_core.inference.runtime import EXPORT_FILE
from emotion_core.results.notice import LIMITATIONS_NOTICE
from mien.publish.repos import RepoFiles

PACKAGES = ("mien", "annotate", "emotion_core")
_ROOT = Path(__file__).parents[2]
# An allowlist, so that a workspace or an output directory inside a package is never uploaded.
_ASSET_PATTERNS = ["annotate/*.sql", "emotion_core/expression/anchors.safetensors", "mien/*.jpg"]
_ASSET_PATTERNS += [f"{package}/py.typed" for package in PACKAGES]
_ASSET_PATTERNS += [
    f"{directory}/*.{extension}"
    for directory in ("mien/ui/static/**", "emotion_core/results/web")
    for extension in ("css", "html", "js", "svg")
]


def collect_space_files() -> tuple[RepoFiles, list[str]]:
    """Return the files to upload, and the paths excluded because git does not track them."""
    paths = [path for pattern in _ASSET_PATTERNS for path in _ROOT.glob(pattern)]
    for package in PACKAGES:
        for init_file in (_ROOT / package).rglob("__init__.py"):
            paths += init_file.parent.glob("*.py")
    candidates = {path.relative_to(_ROOT).as_posix(): path for path in paths}
    for kind in MODEL_KINDS:
        for name in (*MODEL_FILES, EXPORT_FILE, "README.md"):
            candidates[f"models/{kind}/{name}"] = find_model(kind, "shipped").directory / name
    files: dict[str, Path | bytes] = {
        name: path
        for name, path in sorted(candidates.items())
        if "/." not in name and path.is_file()
    }
    untracked_paths = sorted(_list_untracked_paths() & set(files))
    for name in untracked_paths:
        del files[name]
    for name in ("app.py", "LICENSE", "packages.txt", "requirements.txt"):
        files[name] = _read_root_file(name).encode()
    return files | {"README.md": _render_readme().encode()}, untracked_paths


def _list_untracked_paths() -> set[str]:
    if not ((_ROOT / ".git").exists() and shutil.which("git")):
        return set()
    command = ["git", "ls-files", "--others", "-z", "--", *PACKAGES]
    result = subprocess.run(command, cwd=_ROOT, capture_output=True, text=True, errors="replace")
    return set(result.stdout.split("\0"))


def _read_root_file(name: str) -> str:
    """Read a file from the repository's root, or its copy in the wheel's metadata."""
    if (_ROOT / "emotion_core" / "shipped").is_dir():
        return distribution("mien").read_text(f"extra_metadata/{name}") or ""
    return (_ROOT / name).read_text("utf-8")


def _render_readme() -> str:
    """Keep only the README's front matter, since its body links to pages that are not uploaded."""
    front_matter = _read_root_file("README.md").split("---\n")[1]
    description = "How facial expressions look in a webcam, a video or a photo."
    return f"---\n{front_matter}---\n\n# Mien\n\n{description}\n\n{LIMITATIONS_NOTICE}\n"
