"""Readers for micro-expression data: a label table, subject directories, or raw CASME II."""

from pathlib import Path

from emotion_core.errors import MienError
from emotion_core.storage.sheets import read_table
from emotion_core.training.datasets.casme import read_casme
from emotion_core.training.datasets.flow_files import infer_crop, read_flow_map
from emotion_core.training.datasets.flow_set import FlowSet, Sample, resolve_category
from emotion_core.training.datasets.subject_directories import (
    list_subject_directories,
    read_subject_directories,
)

_REQUIRED_COLUMNS = {"file": ("filename", "image"), "subject": ("participant",)}
_OPTIONAL_COLUMNS = {"category": (), "emotion": (), "dataset": (), "action_units": ("AU", "AUs")}


def read_flow_set(data: Path, labels: Path | None = None, crop: str | None = None) -> FlowSet:
    """Detect the layout of `data` and read it. `crop` overrides `infer_crop`."""
    if not data.exists():
        raise MienError(f"{data}: no such file or directory")
    if data.is_file():
        data, labels = data.parent, data
    if labels is None and list_subject_directories(data):
        return read_subject_directories(data, crop or infer_crop(data))
    labels = labels or _find_table(data)
    if any(next(data.glob(f"{parent}sub*/*/*img*.jpg"), None) for parent in ("", "*/")):
        return read_casme(data, labels)
    return _read_listed_maps(data, labels, crop)


def _find_table(data: Path) -> Path:
    for directory in (data, data.resolve().parent):
        if (directory / "labels.csv").is_file():
            return directory / "labels.csv"
        patterns = ("*.csv", "*.xlsx") if directory == data else ("CASME*coding*.xlsx",)
        tables = [
            table
            for pattern in patterns
            for table in directory.glob(pattern)
            if not table.name.startswith(("~$", "."))
        ]
        if len(tables) > 1:
            raise MienError(f"{directory}: holds several tables; name the labels with --labels")
        if tables:
            return tables[0]
    raise MienError(
        f"{data}: found neither a label table nor <subject>/test/<label> directories; see --labels"
    )


def _read_listed_maps(data: Path, labels: Path, crop: str | None) -> FlowSet:
    rows = read_table(labels, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS)
    if rows and not {"category", "emotion"} & set(rows[0].cells):
        raise MienError(f"{labels.name}: needs a 'category' or an 'emotion' column")
    directories = _find_map_directories(data, [row["file"] for row in rows], crop) if rows else {}
    samples: dict[str, Sample] = {}
    for row in rows:
        name, emotion = row["file"], row["emotion"].lower()
        if not (name and row["subject"]):
            raise MienError(f"{row.location}: needs both a file and a subject")
        if name in samples:
            raise MienError(f"{row.location}: {name} is listed twice")
        if category := resolve_category(row.location, row["category"].lower(), emotion):
            views = {key: read_flow_map(directory / name) for key, directory in directories.items()}
            dataset = row["dataset"].lower() or data.resolve().name
            samples[name] = Sample(
                name, row["subject"], dataset, category, emotion, row["action_units"], views
            )
    return FlowSet.from_samples(list(samples.values()), labels.name, len(rows) - len(samples))


def _find_map_directories(data: Path, names: list[str], crop: str | None) -> dict[str, Path]:
    """Map each crop to its directory: `data` itself or a child that has the listed files."""
    candidates = [data, *sorted(path for path in data.iterdir() if path.is_dir())]
    matches = [path for path in candidates if any((path / name).is_file() for name in names)]
    if not matches:
        raise MienError(f"{data}: holds none of the listed maps, such as '{names[0]}'")
    directories = {crop or infer_crop(directory): directory for directory in matches}
    if len(directories) < len(matches):
        found = ", ".join(directory.name for directory in matches)
        raise MienError(f"{data}: {found} would be the same crop; give one of them as the data")
    return directories
