"""pepXML and mzIdentML as a table of text."""

from collections.abc import Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

import numpy as np
import pyarrow as pa

from tims2parquet.core.arrays import arrow, scalar
from tims2parquet.core.row_files import RowFile
from tims2parquet.errors import QueryError
from tims2parquet.inputs.files import Table, opened
from tims2parquet.inputs.rows import as_batch
from tims2parquet.inputs.search_results.layout import Layout
from tims2parquet.inputs.search_results.mzidentml import mzidentml_rows
from tims2parquet.inputs.search_results.pepxml import pepxml_rows
from tims2parquet.inputs.text_files import decoded

MARKUP = Layout(
    "pepXML or mzIdentML",
    {
        "run": "run",
        "spectrum": "spectrum_id",
        "peptide": "peptide",
        "charge": "charge",
        "protein": "protein",
        "decoy": "is_decoy",
        "rank": "rank",
        "rt": "rt",
        "bare_time": "time_without_unit",
        "mobility": "mobility|ion_mobility|1/K0",
        "observed_mz": "precursor_mz",
        "observed_mass": "precursor_neutral_mass",
        "calculated_mz": "calculated_mz",
        "calculated_mass": "calc_neutral_pep_mass",
        "q_value": "q_value|qval|PSM-level q-value|percolator:Q value|MS-GF:QValue",
        "global_q_value": "distinct peptide-level q-value|MS-GF:PepQValue",
        "probability": "interprophet_probability|peptideprophet_probability",
        "expectation": "expect|Comet:expectation value|MS-GF:SpecEValue|X!Tandem:expect|"
        "Mascot:expectation value|OMSSA:evalue|PSM-level e-value",
    },
    (),
    "s",
)

_READERS = {"msms_pipeline_analysis": pepxml_rows, "MzIdentML": mzidentml_rows}
_PART_ROWS, _FED_CHARACTERS = 2**14, 2**16


def open_markup(source: Any) -> Table | None:
    """Read a file if it is XML. Its rows wait on disk, since only the last one ends the header."""
    if not isinstance(source, str | PathLike) or not Path(source).is_file():
        return None
    name, header, parts = str(Path(source)), dict[str, None](), list[RowFile]()
    with opened(name, Path(source)) as file:
        if not file.read(1024).lstrip(b"\0\t\n\r \xef\xbb\xbf\xff\xfe").startswith(b"<"):
            return None
        file.seek(0)
        try:
            events = _events(decoded(file))
            if (root := next(events)[1]) not in _READERS:
                raise QueryError(
                    f"{name} is XML, but neither pepXML nor mzIdentML. Give a result file."
                )
            rows = _READERS[root](events)
            while part := list(islice(rows, _PART_ROWS)):
                header |= (keys := dict.fromkeys(key for row in part for key in row))
                table = pa.table({key: arrow([row.get(key, "") for row in part]) for key in keys})
                parts.append(RowFile.of_batches(table.schema, [table]))
        except (ParseError, KeyError, ValueError, IndexError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise QueryError(
                f"{name} is incomplete or damaged ({cause}). Write it again."
            ) from None
    if not parts:
        raise QueryError(f"{name} has no identified spectra. Check the search.")

    def batches() -> Iterator[pa.Table]:
        first = 1
        for table in map(RowFile.read, parts):
            empty = pa.repeat(scalar(""), len(table))
            columns = [table[key] if key in table.column_names else empty for key in header]
            yield as_batch(columns, np.arange(first, first + len(table)))
            first += len(table)

    return Table(name, list(header), batches, is_text=True, unit_of_place="hit")


def _events(pieces: Iterator[str]) -> Iterator[tuple[str, str, Element]]:
    """Yield each start and end of an element. Given text, the parser ignores a stated encoding."""
    parser: Any = XMLPullParser(("start", "end"))
    first = next(pieces).lstrip()
    for piece in chain([first], pieces):
        # The parser builds all elements of what it is fed before any can be cleared.
        for start in range(0, len(piece), _FED_CHARACTERS):
            parser.feed(piece[start : start + _FED_CHARACTERS])
            for event, element in parser.read_events():
                yield event, element.tag.rpartition("}")[2], element
    parser.close()
    yield from ((event, each.tag.rpartition("}")[2], each) for event, each in parser.read_events())
