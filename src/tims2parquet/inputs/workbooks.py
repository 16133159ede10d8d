"""The sheets of a workbook, as rows of text."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from typing import Any

from tims2parquet.errors import QueryError
from tims2parquet.inputs.rows import Row, visible

#: calamine holds every cell up to a sheet's farthest, so it reads only what openpyxl cannot.
_OF_OPENPYXL, _OF_CALAMINE = (".xlsx", ".xlsm"), (".xls", ".xlsb", ".ods")
SUFFIXES = _OF_OPENPYXL + _OF_CALAMINE

#: Each call yields a sheet's rows again.
Sheet = Callable[[], Iterator[Row]]


def sheets_of(name: str, suffix: str, content: bytes) -> list[Sheet]:
    """Open a workbook. A cell with an error, such as #REF!, has that error as its text."""

    def rows(sheet: Callable[[], Iterable[Iterable[Any]]]) -> Iterator[Row]:
        try:
            for line, cells in enumerate(sheet(), 1):
                if any(texts := list(map(_spelled, cells))):
                    yield line, texts
        except Exception as error:
            raise _damaged(name, error) from None

    try:
        opened = _openpyxl_sheets if suffix in _OF_OPENPYXL else _calamine_sheets
        return [partial(rows, sheet) for sheet in opened(content)]
    # The libraries pass on whatever their ZIP and XML readers raise.
    except Exception as error:
        raise _damaged(name, error) from None


def _damaged(name: str, error: Exception) -> QueryError:
    return QueryError(f"{name} is no workbook: {error}. Save it again as .xlsx.")


def _openpyxl_sheets(content: bytes) -> list[Callable[[], Iterable[Iterable[Any]]]]:
    import openpyxl

    def rows(results: Any, formulas: Any) -> Iterator[list[Any]]:
        # A stated size may be wrong, or may make every row as wide as the farthest cell.
        results.reset_dimensions()
        formulas.reset_dimensions()
        for cells, typed in zip(results.rows, formulas.values, strict=True):
            # A formula that no program has computed yet must not pass for an empty cell.
            yield [
                formula if cell.value is None and cell.data_type == "n" else _shown(cell)
                for cell, formula in zip(cells, typed, strict=True)
            ]

    # The warnings are of styles and extensions, which are not read here.
    with warnings.catch_warnings(action="ignore"):
        books = [
            openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=has_results)
            for has_results in (True, False)
        ]
    pairs = zip(books[0].worksheets, books[1].worksheets, strict=True)
    return [partial(rows, *pair) for pair in pairs]


def _shown(cell: Any) -> Any:
    """Return a cell's value, and a percentage as the user sees it."""
    is_number = cell.data_type == "n" and cell.value is not None
    return (
        f"{cell.value * 100:.15g}%"
        if is_number and cell.number_format.endswith("%")
        else cell.value
    )


def _calamine_sheets(content: bytes) -> list[Callable[[], Iterable[Iterable[Any]]]]:
    from python_calamine import CalamineWorkbook, CellError

    book = CalamineWorkbook.from_filelike(BytesIO(content))

    def rows(name: str) -> Iterator[list[Any]]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        for cells in sheet.iter_rows(preserve_errors=True):
            yield [cell.value if isinstance(cell, CellError) else cell for cell in cells]

    return [partial(rows, name) for name in book.sheet_names]


def _spelled(cell: object) -> str:
    if cell is None:
        return ""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    # openpyxl gives a date as its midnight.
    return visible(text if isinstance(cell, str) else text.removesuffix(" 00:00:00")).strip()
