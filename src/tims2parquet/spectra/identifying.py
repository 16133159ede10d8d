"""Which spectra the rows of any result stand for."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import arguments
from tims2parquet.core.arrays import arrow, joined, numbers, viewed
from tims2parquet.core.limits import MAX_SCANS_PER_FRAME
from tims2parquet.core.proforma import TAG, residues_of, spelling_free_key, split_charge
from tims2parquet.core.tables import as_table
from tims2parquet.errors import QueryError
from tims2parquet.spectra.lookup import Wanted, numbers_of_ids, require_found
from tims2parquet.sql.constants import literal
from tims2parquet.sql.queries import Queries
from tims2parquet.store.runs import StoredRun

# In the order of preference, where a row has several.
_KEYS = {"spectrum": "BIGINT", "native_id": "VARCHAR", "frame": "BIGINT", "scan": "BIGINT"}
_NEEDED = (
    "Select `run` together with `spectrum`, `native_id` or `frame` (and `scan`, for peaks), "
    "as in: SELECT run, spectrum FROM spectra"
)
_OF_MATCHES = {"q_value": "DOUBLE", "is_decoy": "BOOLEAN", "calculated_mz": "DOUBLE"}
_PROFORMA = rf"([A-Z()?-]|{TAG}(\^[0-9]+)?|<({TAG}|[^>])*>|\{{[^}}]*\}})+(/-?[0-9]+)?"
_ATTACHED_CHARGE = "TRY_CAST(regexp_extract(peptide::VARCHAR, '/(-?[0-9]+)$', 1) AS INT)"
_SCAN_BITS = MAX_SCANS_PER_FRAME.bit_length()


def identify_spectra(queries: Queries, rows: Any, variables: Mapping[str, Any]) -> list[Wanted]:
    """The spectra of each run that `rows` name, in the order of the runs."""
    snapshot = queries.snapshot
    with queries.explaining():
        if isinstance(rows, str):
            relation = queries.sql(arguments.text("rows", rows), None, variables)
        elif isinstance(rows, duckdb.DuckDBPyRelation):
            relation = rows
        else:
            relation = queries.sql("FROM given", None, {"given": as_table("rows", rows)})
        present = {name.lower() for name in relation.columns} if relation is not None else set()
        distinct = _distinct_keys(relation, present, list(snapshot.runs))
        keys = pa.RecordBatchReader.from_stream(distinct).read_all()
    unnamed = [keys[name].is_null() for name in ("spectrum", "native_id", "frame")]
    is_unnamed = pc.or_(keys["run"].is_null(), pc.and_(pc.and_(*unnamed[:2]), unnamed[2]))
    if "peptide" in present and "psms" in queries.definitions.tables:
        # The matches that have no spectrum were counted in a warning when they were linked.
        keys = keys.filter(pc.invert(is_unnamed))
    elif count := pc.sum(is_unnamed).as_py():
        raise QueryError(
            f"Some rows ({count:,} distinct) have NULL where they should identify a spectrum. "
            f"Filter them out. {_NEEDED}"
        )
    by_run, start = defaultdict(list), 0
    for spelling in pc.value_counts(keys["run"]).to_pylist():
        by_run[snapshot.run(spelling["values"]).name].append(keys.slice(start, spelling["counts"]))
        start += spelling["counts"]
    return [
        _wanted(snapshot.runs[run], pa.concat_tables(by_run[run]), "scan" in present)
        for run in sorted(by_run)
    ]


def _distinct_keys(
    relation: duckdb.DuckDBPyRelation, present: set[str], runs: list[str]
) -> duckdb.DuckDBPyRelation:
    if not present & {"spectrum", "native_id", "frame"} or (
        "run" not in present and len(runs) != 1
    ):
        found = ", ".join(relation.columns) if present else "none"
        raise QueryError(f"These rows identify no spectra (their columns: {found}). {_NEEDED}")
    columns = [f"{'run' if 'run' in present else literal(runs[0])}::VARCHAR AS run"]
    earlier: list[str] = []
    for name, kind in _KEYS.items():
        value = f"{name if name in present else 'NULL'}::{kind}"
        if name in present and kind == "BIGINT":
            # A cast alone would round to some other spectrum.
            refusal = f"error('{name} must be a whole number, not ' || {name})"
            value = f"CASE WHEN {name}::DOUBLE <> {value} THEN {refusal} ELSE {value} END"
        is_needed = " AND ".join(f"{other} IS NULL" for other in earlier) or "true"
        columns.append(f"CASE WHEN {is_needed} THEN {value} END AS {name}")
        earlier += [name] if name in present and name != "frame" else []
    if "peptide" in present:
        columns += _match_columns(present)
    return relation.project(", ".join(columns)).distinct().order("run")


def _match_columns(present: set[str]) -> list[str]:
    def of(name: str, kind: str) -> str:
        return f"TRY_CAST({name if name in present else 'NULL'} AS {kind})"

    charge = f"coalesce({of('charge', 'INT')}, {_ATTACHED_CHARGE})"
    ion = f"concat_ws('/', regexp_replace(peptide::VARCHAR, '/-?[0-9]+$', ''), {charge})"
    return [
        f"if(regexp_full_match(peptide::VARCHAR, '{_PROFORMA}'), {ion}, NULL) AS peptide",
        f"{charge} AS charge",
        *(f"{of(name, kind)} AS {name}" for name, kind in _OF_MATCHES.items()),
    ]


def _wanted(run: StoredRun, keys: pa.Table, are_peaks: bool) -> Wanted:
    spectra = [numbers(keys["spectrum"].drop_null(), np.int64)]
    is_missing = (spectra[0] < 0) | (spectra[0] >= run.row["spectrum_count"])
    require_found(run, "spectrum", np.unique(spectra[0][is_missing]).tolist())
    if len(ids := joined(keys["native_id"].drop_null()).cast(pa.string())):
        spectra.append(numbers_of_ids(run, ids))
    whole_frames = np.empty(0, np.int64)
    if len(places := keys.filter(keys["frame"].is_valid())):
        frames = numbers(places["frame"], np.int64)
        stored = viewed(run.read("frames", ["frame"])["frame"])
        require_found(run, "frame", np.setdiff1d(frames, stored).tolist())
        selections = run.read("selections")
        if are_peaks:
            holds, whole_frames = _holders(selections, frames, numbers(places["scan"], np.int64))
        else:
            holds = np.isin(viewed(selections["frame"]), frames)
        spectra.append(numbers(selections["spectrum"], np.int64)[holds])
    matches = None
    if "peptide" in keys.column_names and not len(places):
        named = [keys.filter(keys[key].is_valid()) for key in ("spectrum", "native_id")]
        matches = pa.concat_tables(named).select(["peptide", "charge", *_OF_MATCHES])
        matches = matches.append_column("spectrum", arrow(np.concatenate(spectra)))
        matches = matches.sort_by(
            [(key, "ascending") for key in ("spectrum", "q_value", "peptide")]
        )
        matches = _without_repeats(matches)
    return Wanted(run, np.unique(np.concatenate(spectra)), whole_frames, matches)


def _without_repeats(matches: pa.Table) -> pa.Table:
    """Keep the first row of each match, which two engines may have spelled differently."""
    spectrum = numbers(matches["spectrum"], np.int64)
    _, place, counts = np.unique(spectrum, return_inverse=True, return_counts=True)
    shared = np.flatnonzero(counts[place] > 1)
    is_kept = np.ones(len(matches), np.bool_)
    earlier = defaultdict[tuple[object, ...], list[str]](list)
    for row, ion in zip(shared, matches["peptide"].take(arrow(shared)).to_pylist(), strict=True):
        peptide, charge = split_charge(ion or "")
        others = earlier[spectrum[row], residues_of(peptide), charge]
        # Only peptides of one sequence are weighed, since that needs the `chemistry` extra.
        is_kept[row] = not any(
            other == peptide or spelling_free_key(other) == spelling_free_key(peptide)
            for other in others
        )
        others.append(peptide)
    return matches.filter(arrow(is_kept))


def _holders(
    selections: pa.Table, frames: NDArray[np.int64], scans: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which selections hold one of some peaks, and the frames of the peaks that none holds."""
    places = np.sort(frames << _SCAN_BITS | scans.clip(0, MAX_SCANS_PER_FRAME))
    base = numbers(selections["frame"], np.int64) << _SCAN_BITS
    begins = np.searchsorted(places, base + numbers(selections["scan_begin"], np.int64))
    ends = np.searchsorted(
        places, base + numbers(selections["scan_end"], np.int64, null=MAX_SCANS_PER_FRAME)
    )
    opened, closed = (np.bincount(edges, minlength=len(places) + 1) for edges in (begins, ends))
    is_held = np.cumsum(opened - closed)[:-1] > 0
    return ends > begins, np.unique(places[~is_held] >> _SCAN_BITS)
