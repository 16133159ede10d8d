"""Search results as a target list: one target for each precursor that was identified."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.linking.candidates import MOST_ISOTOPES
from tims2parquet.analysis.linking.links import Links
from tims2parquet.analysis.linking.spellings import MODIFIED_PEPTIDES, SPELLINGS, with_keys
from tims2parquet.core.arrays import arrow, joined, numbers, scalar
from tims2parquet.core.row_files import RowFile
from tims2parquet.core.schema import build_table
from tims2parquet.errors import QueryError
from tims2parquet.inputs.confidence import MOST_Q_VALUE
from tims2parquet.inputs.messages import some_of, warn
from tims2parquet.inputs.search_results.matches import Results
from tims2parquet.inputs.values import Floats
from tims2parquet.store.snapshots import RunFinder, Snapshot

_TEXT, _REAL = pa.string(), pa.float64()
_CONFIDENT = pa.schema(
    {"place": pa.int64(), "run": pa.int32(), "is_here": pa.bool_(), "charge": pa.int32()}
    | {"peptide": _TEXT, "protein": _TEXT, "mz": _REAL, "rt": _REAL, "mobility": _REAL}
)
#: In Da. Matches of one peptide whose masses lie further apart are of different ions.
_SAME_ION = 0.01
_BY_ION = """
SELECT matches.*, coalesce(peptide_key, peptide) || '/' || charge AS ion
FROM matches LEFT JOIN spellings USING (peptide) ORDER BY ion, mz, peptide, protein
"""
#: A larger mobility is a drift time, and no 1/K0.
_MOST_INVERSE_K0 = 4.0


def identified_precursors(files: Sequence[Results], snapshot: Snapshot) -> pa.Table:
    """Make a target list of the confident matches, in the order of their first rows."""
    runs: dict[str, int] = {}
    parts, first = [], 0
    for results in files:
        # All runs have a say, so that a target is the same whichever runs it is extracted from.
        links = Links(results, RunFinder(snapshot.store), snapshot.all_names, snapshot.all_names)
        parts.append(RowFile.of_batches(_CONFIDENT, _confident(links, runs, first)))
        first += int(results.counts.sum())
    modified = RowFile.of_query(MODIFIED_PEPTIDES.format("matches"), matches=parts)
    spellings = RowFile.of_batches(SPELLINGS, map(with_keys, modified.batches()))
    ordered = RowFile.of_query(_BY_ION, matches=parts, spellings=spellings)
    if not (targets := list(map(_consensus, ordered.whole_groups("ion")))):
        raise QueryError(
            f"{some_of([each.table.name for each in files])} has no match at {MOST_Q_VALUE:.0%} "
            "FDR that can give a target. Check the search, and any warning above."
        )
    return pa.concat_tables(targets).sort_by("place").drop_columns("place")


def _confident(links: Links, runs: dict[str, int], first: int) -> Iterator[pa.Table]:
    """Yield the rows that give a target. `runs` gains a number for each of their runs."""
    results, name = links.results, links.results.table.name
    named = (run or source for run, source in zip(links.runs, results.sources, strict=True))
    codes = arrow(np.array([runs.setdefault(run, len(runs)) for run in named], np.int32))
    kept = unknown = shifted = 0
    for batch in links.batches():
        if batch["is_confident"].null_count:
            raise QueryError(
                f"{name} has neither q-values nor decoys, so nothing tells which of its matches "
                "are true. Search with decoys, and have them written into the same file."
            )
        batch = batch.filter(batch["is_confident"])
        if pc.any(pc.and_(batch["rt"].is_null(), batch["bare_time"].is_valid())).as_py():
            raise QueryError(
                f"{name} has times without a unit, which the dataset's runs do not show either. "
                "Give --rt-unit min or --rt-unit s (rt_unit in Python)."
            )
        mz, observed, charge, mobility = (
            numbers(batch[column], np.float64, np.nan)
            for column in ("calculated_mz", "precursor_mz", "charge", "mobility")
        )
        # An open search matches a peptide to a precursor that carries something more.
        is_shifted = np.abs((observed - mz) * charge) > MOST_ISOTOPES + 0.5
        # Of a window, an engine may report the centre.
        is_shifted &= ~numbers(pc.equal(batch["linked_by"], scalar("window")), np.bool_)
        is_kept = ~np.isnan(mz) & ~is_shifted
        kept, unknown = kept + int(is_kept.sum()), unknown + int(np.isnan(mz).sum())
        shifted += int(is_shifted.sum())
        columns = {
            "place": numbers(batch["row"], np.int64) + first,
            "is_here": joined(batch["run"]).is_valid(),
            "run": codes.take(joined(batch["source"])),
            "charge": joined(batch["charge"]),
            "peptide": joined(batch["peptide"]),
            "protein": joined(batch["protein"]),
            "mz": mz,
            "rt": joined(batch["rt"]),
            "mobility": np.where(mobility <= _MOST_INVERSE_K0, mobility, np.nan),
        }
        yield build_table(_CONFIDENT, columns).filter(arrow(is_kept))
    _report(links, kept, unknown, shifted)


def _report(links: Links, kept: int, unknown: int, shifted: int) -> None:
    name = links.results.table.name
    # Many rows without an m/z are a whole channel, which must not go missing with a mere warning.
    if unknown and 10 * unknown > kept + unknown:
        raise QueryError(
            f"{name} does not give the m/z of {unknown:,} of its matches, whose labels or "
            "modifications are not written out, and the dataset's runs do not show them either. "
            "Write them into the peptides, or give the engine's own results with their masses."
        )
    if unknown:
        warn(f"{name}: {unknown:,} rows give no target, since their m/z is unknown.")
    if shifted:
        warn(f"{name}: {shifted:,} rows give no target, since their precursors have other masses.")
    if not kept:
        return
    if not links.linked_rows:
        warn(
            f"{name} is from other runs. Its times are taken as they are, so check that the "
            "chromatography is the same."
        )
    elif others := [
        each for each, run in zip(links.results.sources, links.runs, strict=True) if not run
    ]:
        warn(
            f"{name}: these runs are not in the dataset, and give a time only to peptides that no "
            f"run of the dataset has: {some_of(others)}."
        )


def _consensus(rows: pa.Table) -> pa.Table:
    """Make one target of each ion's rows, which are sorted by `ion` and m/z."""
    mz, charge = numbers(rows["mz"], np.float64), numbers(rows["charge"], np.int64)
    ion = numbers(pc.dictionary_encode(joined(rows["ion"])).indices, np.int64)
    is_new = (np.diff(ion, prepend=-1) > 0) | (np.diff(mz, prepend=0) * abs(charge) > _SAME_ION)
    target, starts = np.cumsum(is_new) - 1, np.flatnonzero(is_new)
    run, is_here = numbers(rows["run"], np.int64), numbers(rows["is_here"], np.bool_)
    pairs, pair = np.unique(target * (run.max() + 1) + run, return_inverse=True)

    def of_runs(column: str) -> pa.Array:
        # The median of each run's median lets no run count more than another.
        values = numbers(rows[column], np.float64, np.nan)
        # Runs that are not in the dataset have a say only where none of its own has a value.
        has_own = np.bincount(target, is_here & ~np.isnan(values)) > 0
        values[has_own[target] & ~is_here] = np.nan
        return arrow(_medians(pairs // (run.max() + 1), _medians(pair, values)))

    firsts = rows.take(arrow(starts))
    names = pc.binary_join_element_wise(
        firsts["peptide"], firsts["charge"].cast(_TEXT), scalar("/")
    )
    # A label that cannot be written out still needs a name of its own.
    same_name = numbers(pc.dictionary_encode(joined(names)).indices, np.int64)
    has_sibling = arrow(np.bincount(same_name)[same_name] > 1)
    marked = pc.binary_join_element_wise(
        names, arrow(mz[starts].round(3)).cast(_TEXT), scalar(" @")
    )
    return pa.table(
        {
            "place": arrow(np.minimum.reduceat(numbers(rows["place"], np.int64), starts)),
            "name": pc.if_else(has_sibling, marked, names),
            "mz": of_runs("mz"),
            "rt (s)": of_runs("rt"),
            "1/K0": of_runs("mobility"),
            **{column: firsts[column] for column in ("peptide", "charge", "protein")},
        }
    )


def _medians(groups: NDArray[np.int64], values: Floats) -> Floats:
    """Return the median of each of the groups, which count from 0. NaN values are left out."""
    ordered, sizes = values[np.lexsort((values, groups))], np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    known = np.bincount(groups, ~np.isnan(values)).astype(np.int64).clip(1)
    return (ordered[starts + (known - 1) // 2] + ordered[starts + known // 2]) / 2
