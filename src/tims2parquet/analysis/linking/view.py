"""The `psms` view. Its rows are linked once, and kept in a temporary Parquet file."""

import glob
import os
import threading
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tims2parquet.analysis.linking.links import Links
from tims2parquet.analysis.linking.runs import homonyms
from tims2parquet.core.arrays import arrow
from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.core.row_files import RowCursor
from tims2parquet.core.threads import read_ahead
from tims2parquet.errors import QueryError
from tims2parquet.inputs.files import each_with_rows, sources_in
from tims2parquet.inputs.headings import free_names
from tims2parquet.inputs.messages import some_of, warn
from tims2parquet.inputs.search_results.matches import Results, read_results
from tims2parquet.inputs.search_results.plain import PLAIN, SAVED, VIEW_COLUMNS
from tims2parquet.sql.constants import constant
from tims2parquet.sql.views import view
from tims2parquet.store.snapshots import RunFinder, Snapshot

#: This column tells the rows of several files apart. One file's view does not have it.
FILE_NUMBER = "result_number"
#: An engine's column of such a name would be taken for a part of a dataset's run.
_RESERVED = ("frame", "scan")
#: A column with one of these roles and our name for it has the same values as ours.
_UNCHANGED = {role: role for role in ("charge", "protein", "q_value", "global_q_value")}
_UNCHANGED["decoy"] = "is_decoy"


class Psms:
    """`only` has the runs to which the dataset is limited, if it is."""

    def __init__(self, source: Any, finder: RunFinder, only: Collection[str] | None) -> None:
        sources = sources_in(source)
        numbered = list(enumerate(sources, 1 if len(sources) > 1 else 0))
        self._parts = each_with_rows(lambda each: _LinkedFile(*each, finder, only), numbered)
        # Of a study's files, some may be of runs that have not been converted.
        if all(part.refusal for part in self._parts):
            raise QueryError(self._parts[0].refusal)
        for part in self._parts:
            part.report()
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
    """`number` is the file's place among several, from 1, or 0 if it is the only one."""

    def __init__(
        self, number: int, source: Any, finder: RunFinder, only: Collection[str] | None
    ) -> None:
        # The file is read again when a run changes, perhaps from another working directory.
        self._source = Path(source).absolute() if isinstance(source, str | PathLike) else source
        self._number, self._finder, self._only = number, finder, only
        self._link(source)

    def report(self) -> None:
        for note in self._notes:
            warn(note)

    def path(self, snapshot: Snapshot) -> Path:
        """The rows, linked again if one of their runs has been converted since."""
        is_stale = not self._path.exists() or any(
            run.manifest.key != self._versions[name] if name in self._versions else self._is_waiting
            for name, run in snapshot.runs.items()
            if name in self._versions or name not in self._names
        )
        if is_stale:
            self._link(self._source)
            self.report()
        return self._path

    def _link(self, source: Any) -> None:
        names = self._finder.names()
        chosen = names if self._only is None else names.intersection(self._only)
        versions = {name: run.manifest.key for name in chosen if (run := self._finder.find(name))}
        links = Links(read_results(source), self._finder, names, chosen)
        self._notes = _notes(links, chosen, str(self._finder.store))
        self.refusal = _refusal(links, str(self._finder.store))
        path = scratch_folder() / f"psms-{os.urandom(8).hex()}.parquet"
        # A relation may be run after its dataset is gone, so the file stays until the program ends.
        _write(path, links, self._number)
        self._path, self._names, self._is_waiting = path, names, None in links.runs
        self._versions = {name: key for name, key in versions.items() if name in links.named_runs}


def _refusal(links: Links, dataset: str) -> str | None:
    """Say why a file is of no use by itself, if it names none of the dataset's runs."""
    if any(links.named_runs):
        return None
    return (
        f"{links.results.table.name} is from other runs than those of {dataset}: it names "
        f"{some_of(links.results.sources)}. Give the results of these runs, searched under the "
        "names that they have here."
    )


def _notes(links: Links, chosen: Collection[str], dataset: str) -> list[str]:
    """Count the rows that have no spectrum. Refuse results that contradict their runs."""
    results, named_runs = links.results, links.named_runs
    name, sources = results.table.name, results.sources
    unknown = [
        each or "(no name)" for each, run in zip(sources, named_runs, strict=True) if not run
    ]
    if sources == [""] and unknown:
        raise QueryError(
            f"{name} does not say which run its rows are from, and they fit no single run of "
            f"{dataset}. Add a column `run`."
        )
    is_chosen = np.array([run in chosen for run in named_runs])
    if is_chosen.any() and not links.linked_rows + links.ambiguous_rows:
        raise _of_other_runs(results, sorted({run for run in named_runs if run and run in chosen}))
    notes = []
    if unknown:
        count = results.counts[[run is None for run in named_runs]].sum()
        notes.append(
            f"{name}: {count:,} rows are of runs that are not in the dataset, and have a NULL run "
            f"and spectrum: {some_of(unknown)}."
        )
    is_namesake = np.array([run != own for run, own in zip(named_runs, links.runs, strict=True)])
    if namesakes := sorted({str(named_runs[code]) for code in np.flatnonzero(is_namesake)}):
        notes.append(
            f"{name}: the rows of {some_of(namesakes)} seem to be from other runs so named, and "
            "have a NULL run and spectrum."
        )
    tried = results.counts[is_chosen & ~is_namesake].sum()
    if unlinked := tried - links.linked_rows:
        several = f" ({links.ambiguous_rows:,} of them fit several)" if links.ambiguous_rows else ""
        notes.append(
            f"{name}: {unlinked:,} of {tried:,} rows fit no single spectrum in m/z and time"
            f"{several}, and have a NULL spectrum."
        )
    if not is_chosen.any() and any(named_runs):
        notes.append(f"{name}: no row is of the chosen runs.")
    return notes


def _of_other_runs(results: Results, runs: list[str]) -> QueryError:
    hint = " Times in minutes need the heading `rt (min)`." if results.layout is PLAIN else ""
    if homonyms(results.sources):
        hint = " It has files of one name from several folders, so keep the rows of one folder."
    elif results.has_open_rows:
        hint = " Labels and fixed modifications may have to be written into the peptides."
    return QueryError(
        f"{results.table.name} seems to be from other runs: the m/z and times of its rows do not "
        f"agree with the spectra of {some_of(runs)}. Give the results of these very runs.{hint}"
    )


def _engine_names(results: Results, own_names: list[str]) -> dict[int, str]:
    """Name the engine's columns that are kept, so that SQL can tell each from the others."""
    header = results.table.header
    repeated = {
        column.place
        for role, (column, *_) in results.roles.items()
        if column.heading.lower() == _UNCHANGED.get(role)
        or (results.layout is SAVED and column.heading in VIEW_COLUMNS)
    }
    kept = [place for place in range(len(header)) if place not in repeated]
    headings = [header[place] or f"column{place + 1}" for place in kept]
    names = free_names(headings, [*own_names, *_RESERVED], "engine_")
    return dict(zip(kept, names, strict=True))


def _write(path: Path, links: Links, file_number: int) -> None:
    """Write our columns beside the engine's, which are read again so as not to be held."""
    own_names = [*VIEW_COLUMNS, FILE_NUMBER] if file_number else VIEW_COLUMNS
    results, names = links.results, _engine_names(links.results, own_names)
    changed = QueryError(f"{results.table.name} changed while it was being read. Open it again.")

    ours, written, writer = RowCursor(read_ahead(links.batches())), 0, None
    try:
        for batch in read_ahead(results.table.batches()):
            written += len(batch)
            own = ours.below(written)
            own = own.append_column(FILE_NUMBER, arrow(np.full(len(own), file_number, np.int32)))
            theirs = {name: results.types.typed(batch, place) for place, name in names.items()}
            table = pa.table({name: own[name] for name in own_names} | theirs)
            writer = writer or pq.ParquetWriter(
                path, table.schema, use_dictionary=["run"], write_statistics=["run", "spectrum"]
            )
            writer.write_table(table)
    except pa.ArrowInvalid:
        raise changed from None
    finally:
        if writer:
            writer.close()
    if written != results.counts.sum():
        raise changed
