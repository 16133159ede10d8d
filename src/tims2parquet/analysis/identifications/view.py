"""The `psms` view. Its rows are linked once, and kept in a temporary Parquet file."""

import glob
import os
import threading
import warnings
from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tims2parquet.analysis.identifications.candidates import MOST_ISOTOPES, PPM
from tims2parquet.analysis.identifications.engines import PLAIN
from tims2parquet.analysis.identifications.files import UnusualTextError
from tims2parquet.analysis.identifications.linking import METHODS, Links, link
from tims2parquet.analysis.identifications.results import Results, read_results
from tims2parquet.analysis.sheets import SheetWarning, some_of
from tims2parquet.core.arrays import arrow
from tims2parquet.core.chemistry import ISOTOPE_STEP
from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.errors import QueryError
from tims2parquet.sql.constants import constant
from tims2parquet.sql.views import view
from tims2parquet.store.snapshots import RunFinder, Snapshot

#: An engine's column of such a name would be taken for a part of a dataset's run.
_RESERVED = ("frame", "scan")
#: A column with one of these roles and our name for it has the same values as ours.
_UNCHANGED = {"charge": "charge", "protein": "protein", "q_value": "q_value", "decoy": "is_decoy"}


class Psms:
    """`only` has the runs to which the dataset is limited, if it is."""

    def __init__(self, source: Any, finder: RunFinder, only: Collection[str] | None) -> None:
        is_list = isinstance(source, list | tuple) and len(source) > 0
        are_files = is_list and all(isinstance(each, str | PathLike) for each in source)
        sources = list(dict.fromkeys(source)) if are_files else [source]
        self._parts = [_LinkedFile(each, finder, only) for each in sources]
        self._lock = threading.Lock()

    def view(self, snapshot: Snapshot, has_all_runs: bool) -> str:
        with self._lock:
            paths = [glob.escape(part.path(snapshot).as_posix()) for part in self._parts]
        options = "union_by_name = true, hive_partitioning = false"
        query = f"FROM read_parquet({constant(paths)}, {options})"
        if not has_all_runs:
            query += f" WHERE list_contains({constant(list(snapshot.runs))}::VARCHAR[], run)"
        return view("psms", query)


class _LinkedFile:
    def __init__(self, source: Any, finder: RunFinder, only: Collection[str] | None) -> None:
        # The file is read again when a run changes, perhaps from another working directory.
        self._source = Path(source).absolute() if isinstance(source, str | PathLike) else source
        self._finder, self._only = finder, only
        self._link(source)

    def path(self, snapshot: Snapshot) -> Path:
        """The rows, linked again if one of their runs has been converted since."""
        is_stale = not self._path.exists() or any(
            run.manifest.key != self._versions[name] if name in self._versions else self._is_waiting
            for name, run in snapshot.runs.items()
            if name in self._versions or name not in self._names
        )
        if is_stale:
            self._link(self._source)
        return self._path

    def _link(self, source: Any) -> None:
        names = self._finder.names()
        chosen = names if self._only is None else names.intersection(self._only)
        versions = {name: run.manifest.key for name in chosen if (run := self._finder.find(name))}
        results = read_results(source)
        links = link(results, self._finder, names, chosen)
        report(results, links, chosen, str(self._finder.store))
        path = scratch_folder() / f"psms-{os.urandom(8).hex()}.parquet"
        # A relation may be run after its dataset is gone, so the file stays until the program ends.
        _write(path, results, linked_columns(results, links))
        self._path, self._names, self._is_waiting = path, names, None in links.runs
        self._versions = {name: key for name, key in versions.items() if name in links.runs}


def report(results: Results, links: Links, chosen: Collection[str], dataset: str) -> None:
    """Refuse the results of other runs, and warn of rows that have no spectrum."""
    name, sources = results.file.name, results.pointers.sources
    unknown = [
        each or "(no name)" for each, run in zip(sources, links.runs, strict=True) if not run
    ]
    if sources == [""] and unknown:
        raise QueryError(
            f"{name} does not say which run its rows are from, and they fit no single run of "
            f"{dataset}. Add a column `run`."
        )
    if len(unknown) == len(sources):
        raise QueryError(
            f"{name} is from other runs than those of {dataset}: it names {some_of(unknown)}. Give "
            "the results of these runs, searched under the names that they have here."
        )
    is_chosen = np.array([run in chosen for run in links.runs])[results.pointers.source]
    unlinked = int((is_chosen & (links.spectrum < 0)).sum())
    if unlinked and unlinked == is_chosen.sum() and not links.is_ambiguous.any():
        runs = sorted({run for run in links.runs if run and run in chosen})
        hint = " Times in minutes need the heading `rt (min)`." * (results.file.engine is PLAIN)
        raise QueryError(
            f"{name} seems to be from other runs: the m/z and times of its rows do not agree with "
            f"the spectra of {some_of(runs)}. Give the results of these very runs.{hint}"
        )
    notes = []
    if unknown:
        count = np.array([run is None for run in links.runs])[results.pointers.source].sum()
        notes.append(
            f"{count:,} rows are of runs that are not in the dataset, and have a NULL run and "
            f"spectrum: {some_of(unknown)}"
        )
    if links.namesakes:
        notes.append(f"the rows of {some_of(links.namesakes)} seem to be from other runs so named")
    if unlinked:
        several = int(links.is_ambiguous.sum())
        notes.append(
            f"{unlinked:,} of {is_chosen.sum():,} rows fit no single spectrum in m/z and time"
            + f" ({several:,} of them fit several)" * bool(several)
            + ", and have a NULL spectrum"
        )
    if not is_chosen.any():
        notes.append("no row is of the chosen runs")
    for note in notes:
        warnings.warn(f"{name}: {note}.", SheetWarning, stacklevel=2)


def linked_columns(results: Results, links: Links) -> dict[str, pa.Array]:
    """The view's own columns."""
    calculated = results.calculated_mz
    # An engine that was given a window reports its centre, which is no measurement.
    is_centre = (links.method == METHODS.index("id")) & np.isnan(links.picked_mz)
    observed = np.where(is_centre, np.nan, _either(results.observed_mz, links.picked_mz))
    step = ISOTOPE_STEP / np.abs(results.charge)
    isotopes = np.round((observed - calculated) / step).clip(-MOST_ISOTOPES, MOST_ISOTOPES)
    error = ((observed - isotopes * step) / calculated - 1) * 1e6
    # An open search finds shifts that are no isotopes.
    error = np.where(np.abs(error) <= 2 * PPM, error, (observed / calculated - 1) * 1e6)
    return {
        "run": arrow(links.runs, pa.string()).take(arrow(results.pointers.source)),
        "spectrum": arrow(links.spectrum, mask=links.spectrum < 0),
        "native_id": links.native_ids(),
        "peptide": results.peptide,
        "charge": arrow(results.charge),
        "q_value": arrow(results.q_value),
        "is_decoy": arrow(results.is_decoy),
        "protein": results.protein,
        "rt": arrow(links.times(results)),
        "mobility": arrow(links.mobilities(results)),
        "precursor_mz": arrow(_either(observed, calculated)),
        "calculated_mz": arrow(calculated),
        "mz_error_ppm": arrow(error),
        "linked_by": arrow(METHODS).take(arrow(links.method, mask=links.method < 0)),
    }


def _either(first: Any, second: Any) -> Any:
    return np.where(np.isnan(first), second, first)


def _engine_names(results: Results, ours: Collection[str]) -> dict[int, str]:
    """The engine's columns that are kept, each under a name that SQL can tell from the others."""
    header: Sequence[str] = results.file.header
    places = results.file.engine.places(header)
    repeated = {k for role, k in places.items() if header[k].lower() == _UNCHANGED.get(role)}
    taken, names = {*ours, *_RESERVED}, {}
    for k, heading in enumerate(header):
        name = heading or f"column{k + 1}"
        while name.lower() in taken:
            name = f"engine_{name}"
        if k not in repeated:
            names[k] = name
            taken.add(name.lower())
    return names


def _write(path: Path, results: Results, ours: dict[str, pa.Array]) -> None:
    """The engine's columns are read a second time, so that they are never all in memory."""
    names, start, writer = _engine_names(results, ours), 0, None
    changed = QueryError(f"{results.file.name} changed while it was being read. Open it again.")
    try:
        for columns in map(results.types.typed, results.file.batches()):
            count = len(columns[0])
            own = {name: values.slice(start, count) for name, values in ours.items()}
            table = pa.table(own | {name: columns[k] for k, name in names.items()})
            writer = writer or pq.ParquetWriter(path, table.schema, use_dictionary=["run"])
            writer.write_table(table)
            start += count
    except (UnusualTextError, pa.ArrowInvalid):
        raise changed from None
    finally:
        if writer:
            writer.close()
    if start != len(results):
        raise changed
