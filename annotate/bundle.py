"""The layout of a label export, and reading one: a zip, a directory, or one of its tables."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, TypeAdapter

from annotate.png import decode_png
from annotate.rows import LabelRow, read_label_rows
from annotate.splits import SplitScheme
from annotate.stratification import SplitRatios
from annotate.workspace_metadata import Digest, StartOffset
from emotion_core.errors import MienError
from emotion_core.media.frame import Pixels
from emotion_core.results.edits import Edits
from emotion_core.results.labels import TASKS, Task, validate_labels, validate_text
from emotion_core.storage.archive_limits import ArchiveLimits
from emotion_core.storage.sheets import TablePath

FORMAT_VERSION = 1
MANIFEST_FILE, LABELS_FILE, VIDEOS_FILE = "export.json", "labels.csv", "videos.json"
IMAGE_NAME_PATTERN = re.compile(r"(crops|flow)/[0-9a-f_]+\.png")
_MAX_IMAGE_BYTES, _MAX_JSON_BYTES = 2**20, 2**26


class VideoRecord(BaseModel):
    """One entry of VIDEOS_FILE."""

    model_config = ConfigDict(allow_inf_nan=False)

    start_offset: StartOffset | None
    edits: Edits


VIDEO_RECORDS = TypeAdapter(dict[Digest, VideoRecord])


class ExportManifest(NamedTuple):
    scheme: SplitScheme
    label_sets: dict[Task, list[str]]
    class_counts: dict[str, dict[str, int]]  # by class and split
    is_legacy: bool  # written by release 0.1.0, without checksums


@dataclass(frozen=True)
class Bundle:
    directory: TablePath  # holds the tables, crops/ and flow/
    table: TablePath
    limits: ArchiveLimits
    is_single_table: bool = False

    def read_rows(self, table: TablePath) -> list[LabelRow]:
        self.limits.check_table(table)
        return read_label_rows(table)

    def read_manifest(self) -> ExportManifest | None:
        """None for a table that was copied out of its export."""
        if (content := self._read_member(MANIFEST_FILE, _MAX_JSON_BYTES)) is None:
            return None
        with _translate_errors(MANIFEST_FILE):
            stored: dict[str, Any] = json.loads(content)
            if stored["format_version"] > FORMAT_VERSION:
                raise MienError(f"{MANIFEST_FILE}: written by a newer Mien; upgrade to open it")
            return ExportManifest(
                SplitScheme(stored["group_by"], SplitRatios(**stored["shares"])),
                {task: validate_labels(stored["label_sets"][task]) for task in TASKS},
                {name: dict(row) for name, row in stored["balance"]["classes"].items()},
                is_legacy="workspace_id" not in stored,
            )

    def read_videos(self) -> dict[str, VideoRecord]:
        with _translate_errors(VIDEOS_FILE):
            content = self._read_member(VIDEOS_FILE, _MAX_JSON_BYTES)
            records = VIDEO_RECORDS.validate_json(content or b"{}")
        for record in records.values():
            for person in record.edits.people.values():
                person.name = validate_text(person.name, f"{VIDEOS_FILE}: a person's name")
        return records

    def read_image(self, row: LabelRow) -> tuple[bytes, Pixels] | None:
        """The PNG and its pixels. None if it is absent, or if the row's times were edited."""
        name, current_name = row.image_name, row.label.image_name
        has_same_times = name.partition("_")[2] == current_name.partition("_")[2]
        if not (has_same_times and IMAGE_NAME_PATTERN.fullmatch(name)):
            return None
        if (png := self._read_member(name, _MAX_IMAGE_BYTES)) is None:
            return None
        try:
            return png, decode_png(png, current_name)
        except MienError as error:
            raise MienError(f"{row.location}: {error}") from error

    def _read_member(self, name: str, max_bytes: int) -> bytes | None:
        if not (path := self.directory / name).exists():
            return None
        with path.open("rb") as file:
            return file.read(max_bytes)


def is_export(path: Path) -> bool:
    return path.suffix.lower() == ".zip" or (path / MANIFEST_FILE).is_file()


@contextmanager
def open_bundle(path: Path, limits: ArchiveLimits | None = None) -> Iterator[Bundle]:
    limits = limits or ArchiveLimits()
    if not path.exists():
        raise MienError(f"{path}: no such file or directory")
    if path.is_dir():
        yield Bundle(path, path / LABELS_FILE, limits)
    elif path.suffix.lower() != ".zip":
        yield Bundle(path.parent, path, limits, is_single_table=True)
    else:
        try:
            with path.open("rb") as file:
                limits.check_zip(file, path.name)
            with zipfile.ZipFile(path) as archive:
                directory = zipfile.Path(archive, _find_export_root(archive, path.name))
                yield Bundle(directory, directory / LABELS_FILE, limits)
        except (zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
            raise MienError(f"{path.name}: not a zip, or a damaged one ({error})") from error


def _find_export_root(archive: zipfile.ZipFile, archive_name: str) -> str:
    """Zipping an unpacked export again nests it in a directory."""
    tables = [name for name in archive.namelist() if name.rpartition("/")[2] == LABELS_FILE]
    min_depth = min((name.count("/") for name in tables), default=0)
    tables = [name for name in tables if name.count("/") == min_depth]
    if len(tables) != 1:
        raise MienError(f"{archive_name}: an export holds one {LABELS_FILE}, not {len(tables)}")
    return tables[0].removesuffix(LABELS_FILE)


@contextmanager
def _translate_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise MienError(f"{file_name}: damaged, or not written by Mien") from error
