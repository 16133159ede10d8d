"""Which spectrum each row of a result stands for. No link is made unless the values agree."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tims2parquet.analysis.identifications import matching
from tims2parquet.analysis.identifications.candidates import SECONDS, Candidates, Claims, Places
from tims2parquet.analysis.identifications.cells import Floats
from tims2parquet.analysis.identifications.pointers import spellings_of
from tims2parquet.analysis.identifications.results import Results
from tims2parquet.analysis.sheets import run_spellings
from tims2parquet.core.arrays import arrow
from tims2parquet.store.snapshots import RunFinder

#: The values of `linked_by`.
METHODS = ("id", "values", "window")
#: From this many rows on, a searched file is of another run unless half of them fit.
_ENOUGH_ROWS = 20
#: A file that is not named after a run belongs to the one in which nearly all of a sample agree.
_SAMPLE_ROWS, _NEARLY_ALL = 200, 0.9


class Links:
    """An element for each row of the results, with -1 or NaN where it has no spectrum."""

    def __init__(self, count: int) -> None:
        self.spectrum, self.method = np.full(count, -1, np.int32), np.full(count, -1, np.int8)
        self.rt, self.mobility, self.picked_mz = (np.full(count, np.nan) for _ in range(3))
        self.is_ambiguous = np.zeros(count, np.bool_)
        #: The run of each searched file, if the dataset has it.
        self.runs: list[str | None] = []
        #: The runs that have the name of a searched file, but not its spectra.
        self.namesakes: list[str] = []
        self._id_parts: list[tuple[Places, pa.Array]] = []

    def add(self, rows: Places, candidates: Candidates, places: Places, method: Places) -> None:
        self.is_ambiguous[rows] = places == matching.AMBIGUOUS
        rows, method, places = (values[places >= 0] for values in (rows, method, places))
        self.spectrum[rows], self.method[rows] = candidates.ids["spectrum"][places], method
        self.rt[rows] = candidates.rt[places]
        self.mobility[rows] = candidates.values["mobility"][places]
        self.picked_mz[rows] = np.where(candidates.is_picked[places], candidates.mz[places], np.nan)
        self._id_parts.append((rows, candidates.native_id.take(arrow(places))))

    def times(self, results: Results) -> Floats:
        return np.where(np.isnan(results.rt), self.rt, results.rt)

    def mobilities(self, results: Results) -> Floats:
        """Sage reads a .d without its mobility calibration, so a measured value comes first."""
        is_measured = ~np.isnan(self.picked_mz + self.mobility)
        return np.where(is_measured | np.isnan(results.mobility), self.mobility, results.mobility)

    def native_ids(self) -> pa.Array:
        at, count = np.full(len(self.spectrum), -1), 0
        for rows, _ in self._id_parts:
            at[rows], count = np.arange(count, count + len(rows)), count + len(rows)
        ids = pa.concat_arrays([pa.nulls(0, pa.string()), *(part for _, part in self._id_parts)])
        return ids.take(arrow(at, mask=at < 0))


@dataclass(frozen=True)
class _Rows:
    """Some rows of one searched file."""

    results: Results
    rows: Places

    @property
    def claims(self) -> Claims:
        own = self.results
        observed, calculated = own.observed_mz[self.rows], own.calculated_mz[self.rows]
        mz, rows = np.where(np.isnan(observed), calculated, observed), self.rows
        return Claims(mz, calculated, own.charge[rows], own.rt[rows], own.mobility[rows])

    def by_id(self, candidates: Candidates) -> Places:
        """The places that the rows point at, where the values agree."""
        pointers, claims = self.results.pointers, self.claims
        places = np.full(len(self.rows), -1)
        if not len(candidates):
            return places
        native_ids = pointers.native_id.take(arrow(self.rows))
        meanings = []
        if native_ids.null_count < len(native_ids):
            meanings.append(candidates.with_native_id(native_ids))
        if pointers.precursors is not None:
            meanings += [
                candidates.with_id("precursor", p) for p in pointers.precursors[self.rows].T
            ]
        for meant in meanings:
            places = np.where((places < 0) & candidates.agree(meant, claims), meant, places)
        if (numbered := np.flatnonzero((places < 0) & (pointers.number[self.rows] >= 0))).size:
            number = pointers.number[self.rows[numbered]]
            places[numbered] = _by_number(candidates, number, claims.take(numbered))
        return places


def _by_number(candidates: Candidates, number: Places, claims: Claims) -> Places:
    """One numbering holds for a whole file, so it must fit most rows to be believed for any."""

    def merit(places: Places) -> tuple[int, float]:
        # Neighbouring spectra of a PRM target all agree. The right ones are nearest in time.
        gaps = np.abs(candidates.rt[places] - claims.rt)[places >= 0]
        return len(gaps), -float(np.nansum(gaps))

    agreeing = (np.where(candidates.agree(p, claims), p, -1) for p in candidates.numberings(number))
    best = max(agreeing, key=merit)
    return best if 2 * (best >= 0).sum() >= len(best) else np.full(len(best), -1)


def link(
    results: Results, finder: RunFinder, names: Collection[str], chosen: Collection[str]
) -> Links:
    """Link the rows of the `chosen` runs, which are some of all the `names` in the dataset."""
    links, source = Links(len(results)), results.pointers.source
    order = np.argsort(source, kind="stable")
    files = [_Rows(results, rows) for rows in np.split(order, np.cumsum(np.bincount(source))[:-1])]
    links.runs = runs_named(results.pointers.sources, names, chosen)
    # Whoever exports a run can give the file any name.
    unnamed = {
        k: files[k]
        for k, name in enumerate(results.pointers.sources)
        if links.runs[k] is None and not spellings_of(name)[1].lower().endswith((".d", ".raw"))
    }
    for k, name in _recognised(unnamed, finder, sorted({*chosen} - {*links.runs})):
        links.runs[k] = name
    for file, run_name in zip(files, links.runs, strict=True):
        if run_name in chosen and (run := finder.find(str(run_name))):
            _link_file(file, Candidates(run), links)
    return links


def runs_named(
    sources: list[str], names: Collection[str], chosen: Collection[str]
) -> list[str | None]:
    known = run_spellings(names)
    if len(chosen) == 1:
        known[""] = min(chosen)
    spellings = ([*each, *map(str.casefold, each)] for each in map(spellings_of, sources))
    return [next((known[name] for name in each if name in known), None) for each in spellings]


def _recognised(
    files: dict[int, _Rows], finder: RunFinder, names: list[str]
) -> Iterator[tuple[int, str]]:
    """The files whose ids and values fit exactly one of some runs."""
    samples = {}
    for k, file in files.items():
        rows, pointers = file.rows[:: -(-len(file.rows) // _SAMPLE_ROWS)], file.results.pointers
        if (pointers.number[rows] >= 0).any() or len(
            pointers.native_id.take(arrow(rows)).drop_null()
        ):
            samples[k] = _Rows(file.results, rows)
    fitting: dict[int, list[str]] = {k: [] for k in samples}
    for run in filter(None, map(finder.find, names if samples else [])):
        candidates = Candidates(run)
        for k, sample in samples.items():
            if (sample.by_id(candidates) >= 0).mean() >= _NEARLY_ALL:
                fitting[k].append(run.name)
    return ((k, found[0]) for k, found in fitting.items() if len(found) == 1)


def _link_file(file: _Rows, candidates: Candidates, links: Links) -> None:
    claims, places = file.claims, file.by_id(candidates)
    method = np.zeros(len(places), np.int64)
    for code, match in enumerate((matching.by_values, matching.by_window), 1):
        if (left := np.flatnonzero(places == -1)).size and len(candidates):
            places[left], method[left] = match(candidates, claims.take(left)), code
    # A run may be a part of the one that was searched. Its other times say nothing against it.
    start, end = (candidates.run.row[name] or 0 for name in ("rt_lower", "rt_upper"))
    count = (~((claims.rt < start - SECONDS) | (claims.rt > end + SECONDS))).sum()
    # In a replicate, some peptides are picked at the same time by chance.
    if count >= _ENOUGH_ROWS and 2 * (places != -1).sum() < count:
        links.namesakes.append(candidates.run.name)
    else:
        links.add(file.rows, candidates, places, method)
