"""Parquet tables, read and written as NumPy structured arrays.

Conversions go through Arrow's buffers, because `pyarrow.array` and `Array.to_numpy` import
pandas, which takes half a second.
"""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache
from numpy.typing import ArrayLike, NDArray

from emotion_core.errors import MienError
from emotion_core.storage.files import write_atomically

Records = NDArray[np.void]
_ROW_GROUP_BYTES = 2**20
_MAX_ROW_GROUP_LENGTH = 16_384
_BINARY_VALUE_BYTES = 4096  # an estimate, for sizing row groups
_ATTRIBUTES_KEY = b"mien"


def build_records(schema: pa.Schema, columns: Mapping[str, ArrayLike] | None = None) -> Records:
    """Records with the schema's fields, taken from `columns`. Without it, there are none."""
    dtype = np.dtype([(field.name, *_describe_type(field.type)) for field in schema])
    records = np.zeros(len(columns[schema.names[0]]) if columns else 0, dtype)
    if columns and len(records):
        for name in schema.names:
            records[name] = columns[name]
    return records


def join_columns(parts: Sequence[Records]) -> Records:
    """Join records of equal length side by side."""
    columns = {name: part[name] for part in parts for name in part.dtype.names or ()}
    dtype = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in columns.items()])
    records = np.empty(len(parts[0]), dtype)
    for name, values in columns.items():
        records[name] = values
    return records


def write_table(
    path: Path,
    schema: pa.Schema,
    chunks: Iterable[Records],
    attributes: Mapping[str, Any] | None = None,
) -> None:
    """Write atomically. The file's bytes do not depend on how the rows are split into `chunks`."""
    pending = [build_records(schema)]
    row_bytes = pending[0].itemsize + _BINARY_VALUE_BYTES * pending[0].dtype.hasobject
    group_length = min(_MAX_ROW_GROUP_LENGTH, 1 + _ROW_GROUP_BYTES // row_bytes)
    schema = schema.with_metadata({_ATTRIBUTES_KEY: json.dumps(attributes or {})})
    with (
        write_atomically(path) as temporary_path,
        pq.ParquetWriter(temporary_path, schema, use_dictionary=False) as writer,
    ):
        pending_count = 0
        for chunk in chunks:
            pending.append(chunk)
            pending_count += len(chunk)
            if pending_count >= group_length:
                records = np.concatenate(pending)
                pending_count %= group_length
                stop = len(records) - pending_count
                for start in range(0, stop, group_length):
                    writer.write_table(_to_arrow(records[start : start + group_length], schema))
                pending = [records[stop:]]
        if pending_count:
            writer.write_table(_to_arrow(np.concatenate(pending), schema))


class ParquetTable:
    """Random access by row, in bounded memory. The file is open only during a read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open_file() as file:
            self.schema: pa.Schema = file.schema_arrow
            self._metadata = file.metadata
        self.attributes: dict[str, Any] = json.loads(self.schema.metadata[_ATTRIBUTES_KEY])
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        self._offsets = np.cumsum([0, *(group.num_rows for group in groups)])
        self._cache: LRUCache[tuple[int, tuple[str, ...]], Records] = LRUCache(3)
        self._cache_lock = threading.Lock()

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def read(self, start: int = 0, stop: int | None = None, columns: Sequence[str] = ()) -> Records:
        """The rows from `start` up to `stop`, with the named `columns` or all of them."""
        stop = len(self) if stop is None else min(stop, len(self))
        parts = [build_records(self._select_fields(columns))]
        while start < stop:
            group = int(np.searchsorted(self._offsets, start, "right")) - 1
            offset = int(self._offsets[group])
            parts.append(self._read_group(group, columns)[start - offset : stop - offset])
            start += len(parts[-1])
        return np.concatenate(parts)

    def take(self, rows: ArrayLike, columns: Sequence[str] = ()) -> Records:
        """The given rows, in the given order."""
        rows = np.asarray(rows, np.int64)
        records = np.zeros(len(rows), build_records(self._select_fields(columns)).dtype)
        groups = np.searchsorted(self._offsets, rows, "right") - 1
        for group in set(groups.tolist()):
            selected = groups == group
            local_rows = rows[selected] - self._offsets[group]
            records[selected] = self._read_group(group, columns)[local_rows]
        return records

    def iter_chunks(self) -> Iterator[Records]:
        return (self._read_group(group, ()) for group in range(len(self._offsets) - 1))

    def _select_fields(self, columns: Sequence[str]) -> pa.Schema:
        return pa.schema(map(self.schema.field, columns)) if columns else self.schema

    def _read_group(self, group: int, columns: Sequence[str]) -> Records:
        with self._cache_lock:
            if (records := self._cache.get(key := (group, tuple(columns)))) is None:
                schema = self._select_fields(columns)
                with self._open_file(self._metadata) as file:
                    table = file.read_row_group(group, schema.names, use_threads=False)
                values = {name: _to_numpy(table[name].combine_chunks()) for name in schema.names}
                records = self._cache[key] = build_records(schema, values)
            return records

    def _open_file(self, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
        try:
            return pq.ParquetFile(self.path, metadata=metadata, pre_buffer=False)
        except (OSError, pa.ArrowException) as error:
            raise MienError(f"{self.path}: missing or damaged; analyse the video again") from error


def _describe_type(data_type: pa.DataType) -> tuple[np.dtype, tuple[int, ...]]:
    """The NumPy type and the shape of one value."""
    if pa.types.is_fixed_size_list(data_type):
        dtype, shape = _describe_type(data_type.value_type)
        return dtype, (data_type.list_size, *shape)
    if pa.types.is_binary(data_type):
        return np.dtype(object), ()
    if pa.types.is_floating(data_type):
        return np.dtype(f"f{data_type.byte_width}"), ()
    return np.dtype(str(data_type)), ()


def _to_arrow(records: Records, schema: pa.Schema) -> pa.Table:
    arrays = [_to_arrow_array(records[field.name], field.type) for field in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def _to_arrow_array(values: np.ndarray, data_type: pa.DataType) -> pa.Array:
    if pa.types.is_fixed_size_list(data_type):
        elements = _to_arrow_array(values.reshape(-1, *values.shape[2:]), data_type.value_type)
        return pa.FixedSizeListArray.from_arrays(elements, type=data_type)
    buffers: list[Any] = [np.ascontiguousarray(values)]
    if pa.types.is_binary(data_type):
        buffers = [np.cumsum([0, *map(len, values)], dtype=np.int32), b"".join(values)]
    elif pa.types.is_boolean(data_type):
        buffers = [np.packbits(values, bitorder="little")]
    return pa.Array.from_buffers(data_type, len(values), [None, *map(pa.py_buffer, buffers)])


def _to_numpy(array: pa.Array) -> np.ndarray:
    dtype, shape = _describe_type(array.type)
    if shape:
        return _to_numpy(array.values).reshape(-1, *shape)
    if dtype.kind in "Ob":
        return np.array(array.to_pylist(), dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
