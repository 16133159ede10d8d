"""Tables in text files, read in blocks so that memory does not grow with the file."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tims2parquet.core.spreadsheets import unguarded
from tims2parquet.errors import QueryError
from tims2parquet.inputs.headings import heading_key
from tims2parquet.inputs.rows import IsKey, Row, batches_of, find_header, tidied, visible

_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 2**21
_LONGEST_LINE = 2**23


class TextHeader(NamedTuple):
    headings: list[str]
    separator: str
    #: The last line of the header, counted from 1.
    line: int
    #: The file's first line, where some engines name the searched file.
    title: str


def decoded(file: io.BufferedIOBase) -> Iterator[str]:
    """Yield a file's text in pieces."""
    from bs4.dammit import UnicodeDammit

    encoding = "utf-8"
    while block := bytearray(file.read(_BLOCK_BYTES)):
        # A block that ends in an ASCII byte does not end inside a character.
        while block[-1] > 127 and len(block) < 2 * _BLOCK_BYTES and (more := file.read(2)):
            block += more
        # A byte order mark decides, and otherwise the first of these encodings that fits.
        found = UnicodeDammit(bytes(block), user_encodings=[encoding, "windows-1252", "latin-1"])
        encoding = found.original_encoding or encoding
        yield found.unicode_markup or ""


def _whole_lines(name: str, file: io.BufferedIOBase) -> Iterator[str]:
    """Yield a file's text in blocks that end with a line."""
    newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    for piece in decoded(file):
        text = rest + newlines.decode(visible(piece))
        end = text.rfind("\n") + 1
        if len(rest := text[end:]) > _LONGEST_LINE:
            raise QueryError(f"{name} is no table, since a line has megabytes. Check the path.")
        if end:
            yield text[:end]
    if rest:
        yield rest + "\n"


def text_header(name: str, file: io.BufferedIOBase, is_key: IsKey) -> TextHeader | None:
    """Find the header, and the separator that gives it the most cells."""
    blocks = _whole_lines(name, file)
    # The last line of a small file comes apart if it has no line break.
    lines = io.StringIO(next(blocks, "") + next(blocks, "")).readlines()
    headers = []
    for separator in _SEPARATORS:
        if found := find_header(_first_rows(lines, separator), is_key):
            headers.append(TextHeader(found[1], separator, found[0], lines[0].rstrip("\n")))
    header = max(headers, key=lambda each: sum(map(bool, each.headings)), default=None)
    if header:
        # An open quote in the header would hide the first rows, so these lines are checked too.
        above = iter(["".join(lines[: header.line])])
        list(_Records(name, header, above, 0).of_next_block(next(above)))
    return header and _with_row_names(header, "".join(lines[header.line :][:1]))


def _with_row_names(header: TextHeader, first_line: str) -> TextHeader:
    """Add a heading for the row numbers that R's `write.table` puts first without one."""
    separator = header.separator
    is_numbered = re.match(rf'("\d+"|0|1){re.escape(separator)}', first_line)
    # Between commas, a further cell is more likely to come from a decimal comma.
    if not is_numbered or (separator == "," and first_line[0] != '"'):
        return header
    cells = next((cells for _, cells in _first_rows([first_line.rstrip()], separator)), [])
    is_longer = len(cells) == len(header.headings) + 1
    return header._replace(headings=["", *header.headings]) if is_longer else header


def _first_rows(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    # With the wrong separator a cell may be too long, and the header must then lie above it.
    with suppress(csv.Error):
        for cells in reader:
            yield reader.line_num, list(map(unguarded, cells))


def text_batches(name: str, file: io.BufferedIOBase, header: TextHeader) -> Iterator[pa.Table]:
    """Yield the rows below the header."""
    blocks = _whole_lines(name, file)
    records = _Records(name, header, blocks, header.line)
    lines_to_skip = header.line
    for text in blocks:
        *skipped, text = text.split("\n", lines_to_skip)
        lines_to_skip -= len(skipped)
        if columns := _regular_columns(text, header):
            count = len(columns[0])
            yield tidied(name, header.headings, columns, np.arange(count) + records.line + 1)
            records.line += count
        else:
            yield from batches_of(name, header.headings, records.of_next_block(text))


def _regular_columns(text: str, header: TextHeader) -> list[pa.Array] | None:
    """Split a block with pyarrow, which is ten times as fast as `csv` but wants regular rows."""
    separator = header.separator
    has_odd_quotes = '"' in text and (text.count('"') % 2 or ' "' in text)
    is_guarded = "'" in text and any(f"{start}'" in f"\n{text}" for start in f'\n"{separator}')
    if not text or has_odd_quotes or is_guarded or _ends_in_proteins(header):
        return None
    # Comet ends each row with a separator.
    width = len(header.headings) + text.endswith(separator, 0, text.index("\n"))
    data = pa.py_buffer(text.encode())
    for names in dict.fromkeys(tuple(map(str, range(n))) for n in (len(header.headings), width)):
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            if len(table) == text.count("\n"):
                return [column.combine_chunks() for column in table.columns]
    return None


def _ends_in_proteins(header: TextHeader) -> bool:
    """Tell whether the table is Percolator's, where each further protein takes a further cell."""
    keys = list(map(heading_key, header.headings))
    return bool({"psmid", "specid"} & {*keys}) and keys[-1] in ("proteinids", "proteins")


class _Records:
    """The rows of blocks that have empty lines, rows of several lengths, or cells with lines."""

    def __init__(self, name: str, header: TextHeader, blocks: Iterator[str], line: int) -> None:
        self._name, self._header, self._blocks = name, header, blocks
        #: How many lines of the file have been read.
        self.line = line

    def of_next_block(self, text: str) -> Iterator[Row]:
        waiting, taken = deque(io.StringIO(text)), list[str]()

        def lines() -> Iterator[str]:
            while waiting:
                taken.append(waiting.popleft())
                yield taken[-1]
                # The reader comes back for a line of the next block only from within a cell.
                if not waiting:
                    waiting.extend(io.StringIO(next(self._blocks, "")))

        reader = csv.reader(lines(), delimiter=self._header.separator, skipinitialspace=True)
        last = len(self._header.headings) - 1 if _ends_in_proteins(self._header) else None
        while waiting:
            try:
                cells = next(reader)
                if '"' in taken[0] and any("\n" in cell for cell in cells):
                    self._require_one_row(taken)
            except csv.Error:
                raise QueryError(
                    f"{self._name}, line {self.line + 1}: a cell starts with a double quote that "
                    "is not closed, or that holds what looks like further rows. Remove the quote, "
                    "or close it in the same line."
                ) from None
            if last and len(cells) > last + 1:
                cells[last:] = [";".join(filter(None, cells[last:]))]
            yield self.line + 1, list(map(unguarded, cells)) if "'" in "".join(taken) else cells
            self.line += len(taken)
            taken.clear()

    def _require_one_row(self, lines: list[str]) -> None:
        """Raise `csv.Error` unless the line breaks in a row's cells are meant to be there."""
        separator, width = self._header.separator, len(self._header.headings)
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
        # Two stray quotes, such as ditto marks, make one valid cell of all the rows between them.
        if sum(line.count(separator) >= width - 1 for line in lines) > 1:
            raise csv.Error
