"""Reading the cells of an xlsx workbook."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from emotion_core.errors import MienError
from emotion_core.storage.number_formats import format_displayed, format_exact

_MAX_CELLS = 20_000_000  # non-empty rows times columns

warnings.filterwarnings("ignore", module="openpyxl")  # about features that it would not save


@dataclass(frozen=True, slots=True)
class Cell:
    displayed: str
    exact: str | None  # None for a formula whose result was not saved


_EMPTY_CELL = Cell("", "")


@dataclass(frozen=True)
class Worksheet:
    title: str
    is_visible: bool
    rows: dict[int, dict[int, Cell]]  # non-empty cells by row and column number
    column_count: int

    def iter_rows(self) -> Iterator[tuple[int, list[Cell]]]:
        """Yield each non-empty row's number and its `column_count` cells."""
        columns = range(1, self.column_count + 1)
        for number, cells in sorted(self.rows.items()):
            yield number, [cells.get(column, _EMPTY_CELL) for column in columns]


class _SparseParser(WorkSheetParser):
    """Yields only stored cells, and marks formulas.

    openpyxl's public iterators trust the dimension tag, fill in every cell up to the last
    formatted one, and give either a formula or its result.
    """

    def parse_cell(self, element: Element) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        return cell | {"is_formula": element.find(FORMULA_TAG) is not None}


def read_worksheets(content: bytes, name: str) -> list[Worksheet]:
    """Parse every worksheet of the workbook in `content`. `name` starts error messages."""
    try:
        workbook = load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
        # Libraries that cannot calculate store 0 for every formula, and ask for a recalculation.
        is_uncalculated = b'fullCalcOnLoad="1"' in workbook._archive.read("xl/workbook.xml")
        worksheets = [_read_worksheet(sheet, is_uncalculated) for sheet in workbook.worksheets]
    except (SyntaxError, ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise MienError(
            f"{name}: cannot be read as a table (the workbook is damaged or incomplete: {error})"
        ) from error
    for sheet in worksheets:
        if len(sheet.rows) * sheet.column_count > _MAX_CELLS:
            raise MienError(
                f"{name}, sheet '{sheet.title}': {len(sheet.rows):,} rows of"
                f" {sheet.column_count:,} columns are over the limit of {_MAX_CELLS:,} cells"
            )
    return worksheets


def _read_worksheet(sheet: Any, is_uncalculated: bool) -> Worksheet:
    workbook = sheet.parent
    rows: dict[int, dict[int, Cell]] = {}
    with sheet._get_source() as source:
        parser = _SparseParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        for number, stored_cells in parser.parse():
            for stored in stored_cells:
                cell = _convert_cell(sheet, stored, is_uncalculated)
                if cell.exact is None or cell.exact.strip():
                    rows.setdefault(number, {})[stored["column"]] = cell
    column_count = max(map(max, rows.values()), default=0)
    return Worksheet(sheet.title, sheet.sheet_state == "visible", rows, column_count)


def _convert_cell(sheet: Any, stored: dict[str, Any], is_uncalculated: bool) -> Cell:
    value, is_formula = stored["value"], stored.pop("is_formula")
    has_no_result = value is None and stored["data_type"] != "str"  # "str": the result is ""
    if is_formula and (has_no_result or (is_uncalculated and value == 0)):
        return Cell("", None)
    if value is None or isinstance(value, str):
        return Cell(value or "", value or "")
    number_format = ReadOnlyCell(sheet, **stored).number_format
    return Cell(format_displayed(value, number_format), format_exact(value, number_format))
