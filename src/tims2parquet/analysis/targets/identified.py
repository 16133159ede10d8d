"""A search result as a target list."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.identifications import files
from tims2parquet.analysis.identifications.choosing import MOST_Q_VALUE
from tims2parquet.analysis.identifications.engines import PLAIN, names_peptides
from tims2parquet.analysis.identifications.linking import link
from tims2parquet.analysis.identifications.results import Results, read_results
from tims2parquet.analysis.sheets import SheetWarning, read_sheet
from tims2parquet.analysis.targets.columns import Floats
from tims2parquet.analysis.targets.headings import NEEDED, names_ions, states_own_mz
from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, numbers, scalar
from tims2parquet.errors import QueryError
from tims2parquet.store.snapshots import RunFinder, Snapshot


def as_target_list(source: Any, snapshot: Snapshot) -> Any:
    """A target for each precursor that a search identified. Any other list stays what it is."""
    if not _is_result(file := files.as_written(source)):
        sheet = read_sheet(source, lambda name: names_ions(name) or names_peptides(name), NEEDED)
        if not _is_result(file := files.of_sheet(sheet)):
            return sheet
    results = read_results(source, file)
    rows = _confident(results)
    # All runs have a say, so that a target is the same whichever runs it is extracted from.
    links = link(results, RunFinder(snapshot.store), snapshot.all_names, snapshot.all_names)
    if not (links.spectrum >= 0).any():
        warnings.warn(
            f"{results.file.name} is from other runs. Its times are taken as they are, so check "
            "that the chromatography is the same.",
            SheetWarning,
            stacklevel=2,
        )
    charges = arrow(results.charge[rows]).cast(pa.string())
    names = pc.binary_join_element_wise(results.peptide.take(arrow(rows)), charges, scalar("/"))
    encoded = pc.dictionary_encode(names)
    target, run = numbers(encoded.indices, np.int64), results.pointers.source[rows]

    def consensus(values: Floats) -> Floats:
        """The median of each run's median, so that no run counts more than another."""
        pairs, pair = np.unique(target * (run.max() + 1) + run, return_inverse=True)
        return _medians(pairs // (run.max() + 1), _medians(pair, values[rows]))

    times = consensus(links.times(results))
    columns = {
        "name": encoded.dictionary,
        "mz": arrow(consensus(results.calculated_mz)),
        # A unit in the cell holds whatever unit the command was given.
        "rt": pc.binary_join_element_wise(arrow(times).cast(pa.string()), scalar("s"), scalar(" ")),
    }
    if all(each.row["mobility_unit"] == schema.INVERSE_K0_UNIT for each in snapshot.runs.values()):
        columns["mobility"] = arrow(consensus(links.mobilities(results)))
    return pa.table(columns)


def _is_result(file: files.ResultFile | None) -> bool:
    """A plain table of peptides is a target list, unless it has q-values or points at spectra."""
    if file is None or file.engine is not PLAIN:
        return file is not None
    roles = PLAIN.places(file.header)
    return bool({"q_value", "id"} & {*roles}) and not any(map(states_own_mz, file.header))


def _confident(results: Results) -> NDArray[np.int64]:
    file, passes = results.file, results.q_value <= MOST_Q_VALUE
    if np.isnan(results.q_value).all():
        if file.engine is not PLAIN or "rank" in PLAIN.places(file.header):
            raise QueryError(
                f"{file.name} has neither q-values nor decoys, so nothing tells which of its "
                "matches are true. Search again with decoys."
            )
        # Whoever made this table chose its rows.
        passes = np.ones(len(results), np.bool_)
    passes &= ~results.is_decoy
    if (is_unknown := passes & np.isnan(results.calculated_mz)).any():
        warnings.warn(
            f"{file.name}: {is_unknown.sum():,} rows give no target, since their m/z is unknown.",
            SheetWarning,
            stacklevel=2,
        )
    if not (rows := np.flatnonzero(passes & ~is_unknown)).size:
        raise QueryError(f"{file.name} has no match at {MOST_Q_VALUE:.0%} FDR. Check the search.")
    return rows


def _medians(groups: NDArray[np.int64], values: Floats) -> Floats:
    """For each of the groups, which count from 0. NaN values are left out."""
    ordered, sizes = values[np.lexsort((values, groups))], np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    known = np.bincount(groups, ~np.isnan(values)).astype(np.int64).clip(1)
    return (ordered[starts + (known - 1) // 2] + ordered[starts + known // 2]) / 2
