"""How each row of a result names its run and its spectrum. None of it is trusted yet."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, numbers, scalar

#: The start of an MGF title, and FragPipe's name for a spectrum: run.N.N.charge.
_TITLE = r"^(?P<run>.+?)\.(?P<number>\d{1,9})\.\d+\.-?\d*(?:$|\s)"
_NUMBER = r"(?:^|\bscan=|\bindex=)(?P<number>\d{1,9})(?:\.0)?(?:$|\s)"
_NATIVE_ID = r'(?:^(?:scan=\d+ )?|NativeID:")(?P<id>(?:precursor|frame|scanId)=[\w =]+)'
_SUFFIXES = re.compile(r"(?i)(_(un)?calibrated)?(\.(mzml|mzxml|mgf|mzbin|ms2))?(\.gz)?$")
_MAXQUANT_SCANS = "accumulatedMsmsScans.txt"


@dataclass(frozen=True)
class Pointers:
    #: The names of the searched files, and each row's place among them.
    sources: list[str]
    source: NDArray[np.int64]
    #: NULL where a row has none of ours.
    native_id: pa.Array
    #: In some numbering of the run's spectra. -1 where a row has none.
    number: NDArray[np.int64]
    #: For MaxQuant, the precursors that were summed for each row, padded with -1.
    precursors: NDArray[np.int64] | None = None


def pointers_in(ids: pa.Array, runs: pa.Array | str) -> Pointers:
    title = pc.extract_regex(ids, _TITLE)
    given = pa.repeat(scalar(runs), len(ids)) if isinstance(runs, str) else runs
    # One of our MGF files can hold several runs, and can have any name.
    prefers_title = pc.or_(pc.equal(given, scalar("")), pc.match_substring(ids, 'NativeID:"'))
    titled = pc.coalesce(pc.struct_field(title, "run"), given)
    sources = pc.dictionary_encode(pc.if_else(prefers_title, titled, given))
    number = pc.coalesce(
        pc.struct_field(title, "number"), pc.struct_field(pc.extract_regex(ids, _NUMBER), "number")
    )
    return Pointers(
        sources.dictionary.to_pylist(),
        numbers(sources.indices, np.int64),
        pc.struct_field(pc.extract_regex(ids, _NATIVE_ID), "id"),
        numbers(number.cast(pa.int64()), np.int64, -1),
    )


def spellings_of(source: str) -> list[str]:
    """The names that the run of a searched file may have, the likeliest first."""
    path = unquote(source) if source.startswith("file:") else source
    name = re.split(r"[/\\]", re.sub(r"[/\\]+(analysis\.tdf(_bin)?)?$", "", path))[-1]
    return [source, name, re.sub(r"(?i)\.(mzml|mgf)(\.gz)?$", "", name), _SUFFIXES.sub("", name)]


def precursor_lists(results: Path, pointers: Pointers) -> NDArray[np.int64] | None:
    """MaxQuant numbers spectra in its own way, and says how in a file beside its results."""
    codes = {name: code for code, name in enumerate(pointers.sources)}
    rows = list(zip(pointers.source.tolist(), pointers.number.tolist(), strict=True))
    lists = dict.fromkeys(rows, "-1")
    try:
        with results.with_name(_MAXQUANT_SCANS).open(encoding="utf-8-sig") as file:
            reader = csv.reader(file, delimiter="\t")
            header = next(reader, [])
            run, scan, ids = map(header.index, ("Raw file", "Scan number", "PASEF precursor IDs"))
            for cells in filter(None, reader):
                if (key := (codes.get(cells[run], -1), int(cells[scan]))) in lists:
                    lists[key] = cells[ids] or "-1"
        split = pc.split_pattern(arrow([lists[row] for row in rows]), ";")
        values = numbers(split.flatten().cast(pa.int64()), np.int64)
    except (OSError, ValueError, IndexError, csv.Error):
        # The rows are then matched by m/z and time.
        return None
    lengths = numbers(pc.list_value_length(split), np.int64)
    padded = np.full((len(rows), lengths.max()), -1)
    padded[np.arange(lengths.max()) < lengths[:, None]] = values
    return padded
