"""Converting an exported table to CSV or to Arrow, as its schema says."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from emotion_core.storage.schemas import ColumnInfo
from emotion_core.storage.sheets import encode_csv, escape_formula

# One array for each field, in order. An empty cell is NaN in float64, or None in Python objects.
Chunk = Sequence[np.ndarray]


@dataclass(frozen=True)
class ExportTable:
    schema: pa.Schema
    chunks: Iterable[Chunk]  # may be read only once
    pads_decimals: bool = False  # write 0.5000 in place of 0.5

    @classmethod
    def from_rows(cls, schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> "ExportTable":
        chunk = [np.array([row.get(name) for row in rows], object) for name in schema.names]
        return cls(schema, [chunk])

    def iter_csv(self) -> Iterator[str]:
        yield ",".join(map(_format_text, self.schema.names)) + "\n"
        for chunk in self.chunks:
            parts = []
            columns = zip(self.schema, chunk, strict=True)
            for is_text, group in groupby(columns, lambda column: _is_text(column[0])):
                if is_text:
                    parts += [list(map(_format_text, values.tolist())) for _, values in group]
                else:
                    parts.append(self._format_numbers(list(group)))
            yield "".join(",".join(cells) + "\n" for cells in zip(*parts, strict=True))

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        for chunk in self.chunks:
            arrays = []
            for field, values in zip(self.schema, chunk, strict=True):
                if _is_text(field):
                    cells: Any = [text or None for text in values]
                else:
                    cells = _round_column(values, field).astype(float)
                arrays.append(pa.array(cells, field.type, from_pandas=True))
            yield pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _format_numbers(self, columns: list[tuple[pa.Field, np.ndarray]]) -> list[str]:
        """Adjacent numeric cells take one format operation per row, which is much faster."""
        template = ",".join(self._get_format(field) for field, _ in columns)
        rows = zip(
            *(_round_column(values, field).tolist() for field, values in columns), strict=True
        )
        return [(template % row).replace("nan", "") for row in rows]

    def _get_format(self, field: pa.Field) -> str:
        decimals = _get_decimals(field)
        return f"%.{decimals}f" if decimals == 0 or (decimals and self.pads_decimals) else "%r"


def _is_text(field: pa.Field) -> bool:
    return pa.types.is_string(field.type)


def _get_decimals(field: pa.Field) -> int | None:
    return 0 if pa.types.is_integer(field.type) else ColumnInfo.from_field(field).decimals


def _round_column(values: np.ndarray, field: pa.Field) -> np.ndarray:
    """As Python's `round`. NumPy's scales first, which moves ties such as frame times."""
    decimals = _get_decimals(field)
    if values.dtype == object:
        cells = [
            math.nan if v is None else v if decimals is None else round(v, decimals) for v in values
        ]
        return np.array([cell or abs(cell) for cell in cells], object)  # without negative zeros
    if decimals is None:
        return values
    rounded = values.round(decimals) + 0.0  # without negative zeros
    is_tie = abs(values * 10**decimals % 1 - 0.5) < 1e-6
    rounded[is_tie] = [round(value, decimals) + 0.0 for value in values[is_tie].tolist()]
    return rounded


@lru_cache(maxsize=1024)
def _format_text(text: str | None) -> str:
    return encode_csv([[escape_formula(text)]]).decode().rstrip("\r\n") if text else ""
