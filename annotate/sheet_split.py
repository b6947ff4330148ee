"""`mien labels split`: a stratified split of any sheet of labels."""

import csv
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from annotate.stratification import (
    TEST,
    TRAIN,
    VALIDATION,
    SplitRatios,
    assign_splits,
    summarize_balance,
)
from emotion_core.errors import MienError
from emotion_core.storage.outputs import Manifest, OutputDirectory
from emotion_core.storage.sheets import encode_csv, escape_cell, read_sheet

FORMAT_VERSION = 1
_MANIFEST_FILE = "split.json"
_MIN_SHARED_ROW_RATIO = 0.75  # for two sheets to count as versions of one


@dataclass(frozen=True)
class _Sheet:
    columns: list[str]  # normalised and unique
    rows: list[list[str]]  # normalised

    @classmethod
    def from_cells(cls, header: Sequence[str], rows: Iterable[Sequence[str]]) -> "_Sheet":
        # Without the apostrophe that guards a formula, a split's rows equal the sheet's.
        columns, *values = (
            [_normalize_value(cell.lstrip("'")) for cell in row] for row in (header, *rows)
        )
        return cls(_number_duplicates(columns), values)

    def hash_rows(self, columns: Sequence[str]) -> list[str]:
        indices = [self.columns.index(column) for column in columns]
        return [_hash_values([row[index] for index in indices]) for row in self.rows]

    def compute_row_keys(self, columns: Sequence[str]) -> list[str]:
        """A unique key for each row, from its values in `columns`."""
        return _number_duplicates(self.hash_rows(columns))

    def compute_unlabelled_keys(self, columns: Sequence[str], label_column: str) -> list[str]:
        """Keys that survive a corrected label. Empty where only the label tells rows apart."""
        label_name = f"{_normalize_value(label_column)}-1"
        hashes = self.hash_rows([column for column in columns if column != label_name])
        counts = Counter(hashes)
        return [key if counts[key] == 1 else "" for key in hashes]


def split_sheet(
    path: Path,
    label_column: str,
    group_columns: Sequence[str],
    output_directory: Path,
    ratios: SplitRatios,
) -> dict[str, Any]:
    """Write the splits to `output_directory`, and return their balance.

    A rerun with the same settings keeps each row or group in its split, even if rows and columns
    were added or reordered.
    """
    header, rows = read_sheet(path, [label_column, *group_columns])
    if not rows:
        raise MienError(f"{path.name}: there are no rows below the header")
    for row, _ in rows:
        if empty := [column for column in (label_column, *group_columns) if not row[column]]:
            raise MienError(f"{row.location}: '{empty[0]}' is empty; fill it in or remove the row")
    if path.resolve() in [(output_directory / name).resolve() for name in _list_tables()]:
        raise MienError(f"{path.name}: the split would replace it; choose another --out")
    output = OutputDirectory(
        output_directory, _MANIFEST_FILE, "split", lambda legacy: _list_tables(legacy["totals"])
    )
    output.check_replaceable(_list_tables(ratios.by_split))

    sheet = _Sheet.from_cells(header, (cells for _, cells in rows))
    group_names = [_normalize_value(column) for column in group_columns]
    settings = [_normalize_value(label_column), group_names, ratios.key]
    previous = _load_previous_split(output, sheet, path)
    saved_splits = previous["sides"] if previous.get("settings") == settings else {}
    row_keys = sheet.compute_row_keys(sheet.columns)
    if group_columns:
        groups = [
            _hash_values([_normalize_value(row[column]) for column in group_columns])
            for row, _ in rows
        ]
        new_keys = lookup_keys = [groups]
    else:
        groups, columns = row_keys, previous.get("columns") or sheet.columns
        new_keys = [row_keys, sheet.compute_unlabelled_keys(sheet.columns, label_column)]
        lookup_keys = [
            sheet.compute_row_keys(columns),
            sheet.compute_unlabelled_keys(columns, label_column),
        ]
    previous_splits = [
        next((saved_splits[key] for key in keys if key in saved_splits), None)
        for keys in zip(*lookup_keys, strict=True)
    ]
    classes = [_normalize_value(row[label_column]) for row, _ in rows]
    splits = assign_splits(classes, groups, ratios, previous_splits, shuffle=bool(group_columns))

    balance = summarize_balance(classes, groups, splits, ratios)
    for keys in new_keys:
        saved_splits |= {key: split for key, split in zip(keys, splits, strict=True) if key}
    manifest = {"format_version": FORMAT_VERSION, "settings": settings, **balance}
    manifest |= {"columns": sheet.columns, "rows": row_keys, "sides": saved_splits}
    with output.replace(manifest) as staging_directory:
        for name in ratios.by_split:
            table = [header]
            table += (
                cells for (_, cells), split in zip(rows, splits, strict=True) if split == name
            )
            content = encode_csv(map(escape_cell, cells) for cells in table)
            (staging_directory / f"{name}.csv").write_bytes(content)
    return balance


def _load_previous_split(output: OutputDirectory, sheet: _Sheet, path: Path) -> Manifest:
    """The manifest in `output`, or {}. Raises unless it describes a version of `sheet`."""
    if (manifest := output.read_manifest()) is None:
        return {}
    if manifest.get("format_version") != FORMAT_VERSION:
        raise MienError(f"{output.path / _MANIFEST_FILE}: written by a newer Mien; upgrade")
    if "rows" not in manifest:  # release 0.1.0 recorded neither the columns nor the rows
        legacy = _read_split_tables(output.path, manifest["totals"])
        manifest |= {"columns": legacy.columns, "rows": legacy.compute_row_keys(legacy.columns)}
    if missing := [column for column in manifest["columns"] if column not in sheet.columns]:
        cause = f"{path.name} lacks its column '{missing[0].rpartition('-')[0]}'"
    else:
        shared_count = len(set(manifest["rows"]) & set(sheet.compute_row_keys(manifest["columns"])))
        if shared_count >= _MIN_SHARED_ROW_RATIO * min(len(manifest["rows"]), len(sheet.rows)):
            return manifest
        cause = f"{path.name} has {shared_count} of its {len(manifest['rows'])} rows"
    raise MienError(
        f"{output.path / _MANIFEST_FILE}: belongs to the split of another sheet ({cause});"
        " choose another --out"
    )


def _read_split_tables(directory: Path, splits: Iterable[str]) -> _Sheet:
    header: list[str] = []
    rows: list[list[str]] = []
    for path in filter(Path.exists, (directory / name for name in _list_tables(splits))):
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header = next(reader := csv.reader(file), header)
            rows += reader
    return _Sheet.from_cells(header, (row for row in rows if len(row) == len(header)))


def _list_tables(splits: Iterable[str] = (TRAIN, TEST, VALIDATION)) -> list[str]:
    return [f"{split}.csv" for split in splits]


def _normalize_value(value: str) -> str:
    """One spelling for "Happy" and "happy", and for "01", "1" and "1.0"."""
    return re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", " ".join(value.casefold().split()))


def _hash_values(values: list[str]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def _number_duplicates(values: Iterable[str]) -> list[str]:
    """["a", "b", "a"] becomes ["a-1", "b-1", "a-2"]."""
    counts: Counter[str] = Counter()
    numbered = []
    for value in values:
        counts[value] += 1
        numbered.append(f"{value}-{counts[value]}")
    return numbered
