"""The rows and stage states of an unfinished decode pass, from which it resumes."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from emotion_core.errors import MienError
from emotion_core.storage.files import write_atomically
from emotion_core.storage.tables import ParquetTable, Records, write_table

Arrays = dict[str, np.ndarray]


class CheckpointStore:
    """Buffers rows, and writes them as one Parquet part per table and checkpoint.

    The checkpoint file is replaced after the parts that it lists, so a kill loses only the rows
    since the last `save`. `key` identifies the job: a checkpoint with another key is discarded.
    """

    def __init__(self, directory: Path, key: str, schemas: Mapping[str, pa.Schema]) -> None:
        self._directory, self._key, self._schemas = directory, key, schemas
        self._path = directory / "checkpoint.safetensors"
        self._buffers: dict[str, list[Records]] = defaultdict(list)
        self._part_counts = dict.fromkeys(schemas, 0)

    def load(self) -> tuple[dict[str, Any], Arrays] | None:
        """The values and arrays of the last `save`, or None if the pass must start over."""
        try:
            with safe_open(self._path, "np") as file:
                stored = json.loads(file.metadata()["checkpoint"])
                arrays = {name: file.get_tensor(name).copy() for name in file.offset_keys()}
            if stored["key"] == self._key:
                for table, part_count in stored["part_counts"].items():
                    for number in range(part_count):
                        ParquetTable(self._get_part_path(table, number))
                self._part_counts = stored["part_counts"]
                return stored["values"], arrays
        except (OSError, SafetensorError, MienError):
            pass
        shutil.rmtree(self._directory, ignore_errors=True)
        return None

    def append(self, table: str, records: Records) -> None:
        if len(records):
            self._buffers[table].append(records)

    def save(self, values: Mapping[str, Any], arrays: Arrays) -> None:
        for table, chunks in self._buffers.items():
            path = self._get_part_path(table, self._part_counts[table])
            write_table(path, self._schemas[table], chunks)
            self._part_counts[table] += 1
        self._buffers.clear()
        stored = {"key": self._key, "part_counts": self._part_counts, "values": values}
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        with write_atomically(self._path) as temporary_path:
            save_file(contiguous, temporary_path, {"checkpoint": json.dumps(stored)})

    def iter_chunks(self, table: str) -> Iterator[Records]:
        """All rows appended to `table`, saved or not."""
        for number in range(self._part_counts[table]):
            yield from ParquetTable(self._get_part_path(table, number)).iter_chunks()
        yield from self._buffers.get(table, ())

    def _get_part_path(self, table: str, number: int) -> Path:
        return self._directory / f"{table}-{number}.parquet"
