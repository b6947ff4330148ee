"""Reading CSV and xlsx tables by column name, and writing CSV that is safe in a spreadsheet."""

import bz2
import csv
import gzip
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from emotion_core.errors import MienError

HEADER_SEARCH_ROWS = 30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
READ_ERRORS = (OSError, EOFError, UnicodeError, csv.Error, zipfile.BadZipFile, zlib.error)

_DELIMITERS = ",\t;|"
_MAX_ROWS = 2**20  # as in a spreadsheet
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_NUMBER_OR_DASHES = re.compile(r"[-+]?[\d.,]*(?:[eE][-+]?\d+)?%?|-+")
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".bz2": bz2.open, ".gz": gzip.open}

_logger = logging.getLogger(__name__)

Columns = Mapping[str, Sequence[str]]  # column name -> its aliases
TablePath = Path | zipfile.Path


@dataclass(frozen=True)
class Row:
    location: str  # "segments.csv, row 4": the prefix of an error message
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


class _Record(NamedTuple):
    number: int
    displayed: Sequence[str]
    exact: Sequence[str | None]  # unrounded; None for a formula with no saved result


class _Schema:
    """Matches header cells to column names, ignoring case, spaces and punctuation."""

    def __init__(self, required: Columns, optional: Columns) -> None:
        self.required = list(required)
        self._columns = {
            _normalize_name(alias): column
            for column, aliases in {**required, **optional}.items()
            for alias in (column, *aliases)
        }

    def match_columns(self, header: Sequence[str]) -> list[str | None]:
        return [self._columns.get(_normalize_name(cell)) for cell in header]

    def find_missing(self, header: Sequence[str]) -> list[str]:
        columns = self.match_columns(header)
        return [column for column in self.required if column not in columns]

    def find_header(self, records: Iterator[_Record], source: str) -> Sequence[str]:
        """Consume `records` up to the first one that has every required column."""
        missing = self.required
        for record in islice(records, HEADER_SEARCH_ROWS):
            missing = min(missing, self.find_missing(record.displayed), key=len)
            if not missing:
                return record.displayed
        detail = f" (missing: {', '.join(missing)})" if missing != self.required else ""
        raise MienError(
            f"{source}: found no header row with the columns {', '.join(self.required)}{detail}"
        )


def read_table(
    path: TablePath, required: Columns, optional: Columns | None = None, max_mb: int = 100
) -> list[Row]:
    """Read the `required` and `optional` columns of a CSV (plain, .gz or .bz2) or xlsx file.

    The header is the first row with every required column, so titles above it are skipped, as
    are empty rows and repeated headers. A workbook's numbers and times are not rounded.
    """
    schema = _Schema(required, optional or {})
    with _translate_errors(path, "a table"):
        source, header, records = _open_table(path, schema, max_mb)
        rows = (row for row, _ in _iter_rows(source, schema, header, records))
        return [row for row in rows if any(row.cells.values())]


def read_sheet(
    path: Path, required: Sequence[str], max_mb: int = 100
) -> tuple[Sequence[str], list[tuple[Row, Sequence[str]]]]:
    """Like `read_table`, but also return the header and all of each row's cells, as displayed."""
    schema = _Schema(dict.fromkeys(required, ()), {})
    rows: list[tuple[Row, Sequence[str]]] = []
    with _translate_errors(path, "a table"):
        source, header, records = _open_table(path, schema, max_mb)
        for row, record in _iter_rows(source, schema, header, records):
            for title, value in zip(header, record.exact, strict=False):
                _require_value(value, row.location, title)
            padding = [""] * (len(header) - len(record.displayed))
            rows.append((row, list(record.displayed[: len(header)]) + padding))
    return header, rows


def read_lines(path: Path, max_mb: int = 100) -> list[str]:
    """Read the lines of a text file in any common encoding, stripped of outer whitespace."""
    with _translate_errors(path, "text"):
        return [line.strip() for line in _decode_lines(_read_bytes(path, max_mb))]


def encode_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def escape_cell(value: str) -> str:
    """`escape_formula` for a cell of the user's own sheet, where a number stays a number."""
    return (
        value if value[:1] == "'" or _NUMBER_OR_DASHES.fullmatch(value) else escape_formula(value)
    )


def escape_formula(value: str) -> str:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{value}" if value.lstrip("'").startswith(_FORMULA_PREFIXES) else value


@contextmanager
def open_decompressed(path: TablePath) -> Iterator[IO[bytes]]:
    decompress = _DECOMPRESSORS.get(path.suffix.lower(), nullcontext)
    with path.open("rb") as raw, decompress(raw) as file:
        yield file


def _unescape_formula(value: str) -> str:
    return value[1:] if value[:1] == "'" and escape_formula(value[1:]) == value else value


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


@contextmanager
def _translate_errors(path: TablePath, kind: str) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise MienError(f"{path.name}: cannot be read as {kind} ({cause})") from error


def _read_bytes(path: TablePath, max_mb: int) -> bytes:
    max_bytes = max_mb * 2**20
    with open_decompressed(path) as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise MienError(f"{path.name}: larger than the limit of {max_mb} MB")
    return content


def _decode_lines(content: bytes) -> list[str]:
    from chardet import EncodingEra, detect

    detected = detect(
        content,
        encoding_era=EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,
        prefer_superset=True,
    )
    return re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", content.decode(detected["encoding"] or "utf-8"))


def _open_table(
    path: TablePath, schema: _Schema, max_mb: int
) -> tuple[str, Sequence[str], Iterator[_Record]]:
    """Return the table's name for messages, its header, and the records below the header."""
    content = _read_bytes(path, max_mb)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _select_worksheet(content, path.name, schema)
    lines = _decode_lines(content)
    records = _parse_csv(lines, _select_delimiter(lines, schema), path.name)
    return path.name, schema.find_header(records, path.name), records


def _select_delimiter(lines: list[str], schema: _Schema) -> str:
    """Return the delimiter that splits one of the first lines into the most complete header."""

    def score_header(candidate: tuple[str, str]) -> tuple[int, int]:
        line, delimiter = candidate
        cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
        missing_count = len(schema.find_missing(cells))
        return -missing_count, len(cells)

    candidates = ((line, d) for line in lines[:HEADER_SEARCH_ROWS] for d in _DELIMITERS)
    return max(candidates, key=score_header)[1]


def _parse_csv(lines: list[str], delimiter: str, source: str) -> Iterator[_Record]:
    # The lines end with an empty one, so an unclosed quote always spans several.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = first_line = 0
    try:
        for cells in reader:
            if reader.line_num > first_line + 1:
                _check_multiline_record(lines[first_line : reader.line_num], delimiter, len(cells))
            number, first_line = number + 1, reader.line_num
            if number > _MAX_ROWS + 1:
                raise MienError(f"{source}: more rows than the limit of {_MAX_ROWS:,}")
            yield _Record(number, cells, cells)
    except csv.Error as error:
        raise MienError(
            f'{source}, row {number + 1}: a quote (") is not closed in this row ({error});'
            " close it or remove it"
        ) from error


def _check_multiline_record(lines: list[str], delimiter: str, cell_count: int) -> None:
    """Raise `csv.Error` unless the record's line breaks are within properly quoted text."""
    next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    # Two stray quotes are valid CSV. In prose, unlike in a row, a space follows the delimiter.
    field_boundary = re.compile(re.escape(delimiter) + "(?! )")
    boundary_counts = {len(field_boundary.findall(line)) for line in lines if line.strip()}
    if len(boundary_counts) == 1 and boundary_counts.pop() >= max(1, cell_count - 1):
        raise csv.Error(f"it runs on over {len(lines)} lines that each look like a row")


def _select_worksheet(
    content: bytes, name: str, schema: _Schema
) -> tuple[str, Sequence[str], Iterator[_Record]]:
    """Open the only visible worksheet that has the schema's header."""
    from emotion_core.storage.workbooks import read_worksheets

    worksheets = [sheet for sheet in read_worksheets(content, name) if sheet.rows]
    tables, errors = {}, []
    for sheet in worksheets:
        source = f"{name}, sheet '{sheet.title}'" if len(worksheets) > 1 else name
        records = (
            _Record(number, [cell.displayed for cell in cells], [cell.exact for cell in cells])
            for number, cells in sheet.iter_rows()
        )
        try:
            header = schema.find_header(records, source)
        except MienError as error:
            errors += [str(error)] * sheet.is_visible
            continue
        if sheet.is_visible:
            tables[sheet.title] = source, header, records
        else:
            errors.insert(0, f"{name}: the table is on the hidden sheet '{sheet.title}'; unhide it")
    if len(tables) > 1:
        raise MienError(
            f"{name}: the sheets {', '.join(map(repr, tables))} each hold such a table;"
            " copy their rows into one sheet, or hide or delete all but the one to read"
        )
    if not tables:
        raise MienError(errors[0] if errors else f"{name}: found no header row; it is empty")
    title, table = tables.popitem()
    if skipped := [s.title for s in worksheets if s.is_visible and s.title != title]:
        message = "%s: read the sheet %r; skipped %s, with no such header row"
        _logger.warning(message, name, title, ", ".join(map(repr, skipped)))
    return table


def _require_value(value: str | None, location: str, column: str) -> str:
    if value is None:
        raise MienError(
            f"{location}: '{column}' is a formula with no saved result;"
            " open the file in a spreadsheet program and save it again"
        )
    return value


def _iter_rows(
    source: str, schema: _Schema, header: Sequence[str], records: Iterable[_Record]
) -> Iterator[tuple[Row, _Record]]:
    columns = schema.match_columns(header)
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise MienError(f"{source}: more than one column could be '{repeated[0]}'; keep one")
    for record in records:
        location = f"{source}, row {record.number}"
        if any(cell.strip() for cell in record.displayed[len(header) :]):
            raise MienError(f"{location}: more cells than the header; quote text with separators")
        is_empty = not any(value is None or value.strip() for value in record.exact)
        if is_empty or record.displayed == header:
            continue
        cells = {
            column: _unescape_formula(_require_value(value, location, column).strip())
            for column, value in zip(columns, record.exact, strict=False)
            if column
        }
        yield Row(location, cells), record
