"""A result's rows together with their spectra. One searched file is in memory at a time."""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.analysis.linking import matching
from tims2parquet.analysis.linking.candidates import MOST_ISOTOPES, PPM, TIME_TOLERANCE, Candidates
from tims2parquet.analysis.linking.completion import completed
from tims2parquet.analysis.linking.locating import METHODS, claims_of, located, pointed_at
from tims2parquet.analysis.linking.runs import homonyms, runs_of
from tims2parquet.core.arrays import arrow, joined, numbers, scalar
from tims2parquet.core.chemistry import ISOTOPE_STEP
from tims2parquet.core.row_files import RowCursor, RowFile
from tims2parquet.core.schema import build_table, empty_table
from tims2parquet.inputs.search_results.matches import MATCHES, Results
from tims2parquet.inputs.search_results.plain import VIEW_COLUMNS
from tims2parquet.inputs.values import Floats
from tims2parquet.store.snapshots import RunFinder

#: From this many rows on, a searched file is of another run unless half of them fit.
_ENOUGH_ROWS = 20
#: Linking may fill these columns in.
_COMPLETED = ("peptide", "charge", "calculated_mz", "rt")
_LINKS = pa.schema(
    [
        *(MATCHES.field(name) for name in ("row", "native_id", "linked_by", *_COMPLETED)),
        ("spectrum", pa.int32()),
        *((name, pa.float64()) for name in ("own_mobility", "picked_mz")),
    ]
)
# Only a row that is still open needs its peptide, and sorting them all would take long.
_BY_SOURCE = """
SELECT "row", source, native_id, number, precursors, charge, rt, bare_time, mobility, observed_mz,
       calculated_mz, open_mass, label, linked_by, if(open_mass IS NULL, NULL, peptide) AS peptide
FROM matches WHERE source IN {} ORDER BY source, "row"
"""


class Links:
    """The links of the rows of the `chosen` runs, which are some of the dataset's `names`."""

    def __init__(
        self, results: Results, finder: RunFinder, names: Collection[str], chosen: Collection[str]
    ) -> None:
        self.results = results
        #: The run that each searched file is named after or fits, if the dataset has it.
        self.named_runs = runs_of(results, finder, names, chosen)
        #: The same, but None where a file has turned out to be of another run of that name.
        self.runs = list(self.named_runs)
        #: How many rows have a spectrum, and how many fit several.
        self.linked_rows = self.ambiguous_rows = 0
        self._sorted: RowFile | None = None
        if sources := [code for code, run in enumerate(self.runs) if run in chosen]:
            by_source = RowFile.of_query(_BY_SOURCE.format(sources), matches=results.matches)
            links = RowFile.of_batches(_LINKS, self._of_sources(by_source, finder))
            self._sorted = RowFile.of_query('FROM links ORDER BY "row"', links=links)

    def _of_sources(self, by_source: RowFile, finder: RunFinder) -> Iterator[pa.Table]:
        doubtful = homonyms(self.results.sources)
        for batch in by_source.whole_groups("source"):
            found = np.unique(numbers(batch["source"], np.int64), True, return_counts=True)
            for code, start, count in zip(*(each.tolist() for each in found), strict=True):
                if not (run := finder.find(str(self.runs[code]))):
                    continue
                candidates = Candidates(run)
                # Windows cannot tell which of several files of one name is this run.
                is_testable = code not in doubtful or candidates.is_picked.any()
                links = (
                    self._of_source(batch.slice(start, count), candidates) if is_testable else None
                )
                if links is None:
                    self.runs[code] = None
                else:
                    yield links

    def _of_source(self, rows: pa.Table, candidates: Candidates) -> pa.Table | None:
        """Link one searched file. Return None if it is of another run."""
        rows = completed(rows, candidates)
        places, method = located(rows, candidates)
        earlier = joined(rows["linked_by"])
        is_tried = ~numbers(pc.equal(earlier, scalar("none")), np.bool_)
        places[~is_tried] = -1
        # A run may be a part of the one that was searched. Its other times say nothing against it.
        start, end = (candidates.run.row[name] or 0 for name in ("rt_lower", "rt_upper"))
        claims = claims_of(rows)
        is_inside = ~((claims.rt < start - TIME_TOLERANCE) | (claims.rt > end + TIME_TOLERANCE))
        count = (is_inside & is_tried & (claims.mz > 0)).sum()
        # In a replicate, some peptides are picked at the same time by chance.
        if count >= _ENOUGH_ROWS and 2 * (places != -1).sum() < count:
            return None
        self.linked_rows += int((places >= 0).sum())
        self.ambiguous_rows += int((places == matching.AMBIGUOUS).sum())
        at = arrow(places, mask=places < 0)
        methods = pc.coalesce(earlier, arrow(METHODS).take(arrow(method)))
        own = {
            "native_id": candidates.native_id,
            "spectrum": arrow(candidates.ids["spectrum"]),
            "rt": arrow(candidates.rt),
            "own_mobility": arrow(candidates.values["mobility"]),
        }
        columns = {name: joined(rows[name]) for name in ("row", *_COMPLETED)}
        columns |= {name: values.take(at) for name, values in own.items()}
        # A row that points at a precursor of another mass shows that precursor's m/z.
        measured = np.append(np.where(candidates.is_picked, candidates.mz, np.nan), np.nan)
        columns["picked_mz"] = measured[
            np.where(places >= 0, places, pointed_at(rows, candidates, places))
        ]
        columns["rt"] = pc.coalesce(joined(rows["rt"]), columns["rt"])
        columns["linked_by"] = pc.if_else(at.is_valid(), methods, scalar(None, pa.string()))
        return build_table(_LINKS, columns)

    def batches(self) -> Iterator[pa.Table]:
        """Yield the view's own columns in the order of the file.

        They are followed by `row`, `source` and `bare_time`.
        """
        cursor = RowCursor(
            chain([empty_table(_LINKS)], self._sorted.batches() if self._sorted else ())
        )
        for matches in self.results.matches.batches():
            first = matches["row"][0].as_py()
            links = cursor.below(first + len(matches))
            at = np.full(len(matches), -1)
            at[numbers(links["row"], np.int64) - first] = np.arange(len(links))
            yield self._joined(matches, links.take(arrow(at, mask=at < 0)))

    def _joined(self, matches: pa.Table, links: pa.Table) -> pa.Table:
        columns = {name: matches[name] for name in matches.column_names}
        columns |= {name: links[name] for name in ("spectrum", "native_id", "linked_by")}
        columns |= {name: pc.coalesce(links[name], matches[name]) for name in _COMPLETED}
        calculated, observed, stated_mobility, picked, own_mobility, charge = (
            numbers(each, np.float64, np.nan)
            for each in (
                columns["calculated_mz"],
                matches["observed_mz"],
                matches["mobility"],
                links["picked_mz"],
                links["own_mobility"],
                columns["charge"],
            )
        )
        # An engine that was given a window reports its centre, which is no measurement.
        is_centre = numbers(pc.equal(links["linked_by"], scalar("id")), np.bool_) & np.isnan(picked)
        observed = np.where(is_centre, np.nan, _either(observed, picked))
        # Sage reads a .d without its mobility calibration, so a measured value comes first.
        measured = np.where(np.isnan(picked), np.nan, own_mobility)
        columns |= {
            "run": arrow(self.runs, pa.string()).take(matches["source"]),
            "mobility": arrow(_either(measured, _either(stated_mobility, own_mobility))),
            "precursor_mz": arrow(_either(observed, calculated)),
            "mz_error_ppm": arrow(_errors(observed, calculated, charge)),
            "is_confident": self.results.is_confident(matches),
        }
        names = [*VIEW_COLUMNS, "row", "source", "bare_time"]
        return pa.table({name: columns[name] for name in names})


def _either(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


def _errors(observed: Floats, calculated: Floats, charge: Floats) -> Floats:
    """Return the errors in ppm, after whole isotopes are taken off."""
    step = ISOTOPE_STEP / np.abs(charge)
    isotopes = np.round((observed - calculated) / step).clip(-MOST_ISOTOPES, MOST_ISOTOPES)
    error = ((observed - isotopes * step) / calculated - 1) * 1e6
    # An open search finds shifts that are no isotopes.
    return np.where(np.abs(error) <= 2 * PPM, error, (observed / calculated - 1) * 1e6)
