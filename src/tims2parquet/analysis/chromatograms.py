"""Traces and their peaks. One m/z goes to the SQL macros, and a list to `extraction`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tims2parquet.analysis.unmeasured import warn_of_points, warn_of_unmeasured
from tims2parquet.core import arguments
from tims2parquet.core.arrays import numbers, scalar
from tims2parquet.core.options import thread_count
from tims2parquet.core.traces import POINT_SCAN_TYPE
from tims2parquet.errors import UsageError
from tims2parquet.inputs.xic_options import XicOptions
from tims2parquet.sql.constants import call, constant
from tims2parquet.sql.queries import Queries

if TYPE_CHECKING:
    from tims2parquet.inputs.targets import Targets


def traces(queries: Queries, wanted: XicOptions, mz: Any, targets: Any) -> pa.RecordBatchReader:
    if targets is None and mz is not None and not arguments.is_collection(mz):
        _require_no_unit(wanted)
        rows = queries.fetch(_one_trace(wanted, arguments.size("mz", mz)))
        return _reporting_absent(queries, wanted, rows).to_reader()
    from tims2parquet.analysis.extraction.results import run_traces, trace_schema
    from tims2parquet.analysis.target_lists import for_run

    listed, threads = _targets(queries, wanted, mz, targets), thread_count(None)

    def batches() -> Iterator[pa.RecordBatch]:
        absent = dict(queries.snapshot.runs)
        for run in queries.snapshot.runs.values():
            for table in filter(len, run_traces(run, for_run(listed, run), threads)):
                absent.pop(run.name, None)
                yield from table.to_batches()
        warn_of_unmeasured(absent.values(), set(listed.ms_level.tolist()), listed.only_polarity)

    return pa.RecordBatchReader.from_batches(trace_schema(listed), batches())


def quantities(queries: Queries, wanted: XicOptions, mz: Any, targets: Any) -> pa.RecordBatchReader:
    from tims2parquet.analysis.extraction.results import quantity_schema, run_quantities
    from tims2parquet.analysis.target_lists import for_run

    listed, threads = _targets(queries, wanted, mz, targets), thread_count(None)

    def batches() -> Iterator[pa.RecordBatch]:
        absent, of_points = [], []
        for run in queries.snapshot.runs.values():
            has_points = has_frames = False
            for table in run_quantities(run, for_run(listed, run), threads):
                has_points |= POINT_SCAN_TYPE in table["scan_type"].unique().to_pylist()
                has_frames |= bool(numbers(table["frames"], np.int64).any())
                yield from table.to_batches()
            if has_points:
                of_points.append(run.name)
            elif not has_frames:
                absent.append(run)
        warn_of_unmeasured(absent, set(listed.ms_level.tolist()), listed.only_polarity)
        warn_of_points(of_points)

    return pa.RecordBatchReader.from_batches(quantity_schema(listed), batches())


def overview(queries: Queries, macro: str, wanted: XicOptions, instrument: bool) -> pa.Table:
    """The rows of `tic` or `bpc`, at the wanted MS level or else at each run's lowest."""
    instrument = arguments.flag("instrument", instrument)
    levels: dict[int, list[str] | None] = {wanted.level: None}
    if wanted.ms_level is None and queries.snapshot.runs:
        runs = queries.fetch("SELECT if(ms1_frames = 0, 2, 1), list(run) FROM runs GROUP BY ALL")
        levels = dict(zip(*runs.to_pydict().values(), strict=True))
    parts = []
    for level, names in levels.items():
        chosen = {"ms_level": level, "run": names if len(levels) > 1 else None}
        rows = queries.fetch(_call(macro, wanted, instrument=instrument, **chosen))
        parts.append(
            rows.append_column("ms_level", pa.repeat(scalar(level, pa.int32()), len(rows)))
        )
    return _reporting_absent(queries, wanted, pa.concat_tables(parts).sort_by("run"))


def mobilogram(queries: Queries, wanted: XicOptions, mz: float) -> pa.Table:
    return queries.fetch(_call("mobilogram", wanted, arguments.size("mz", mz)))


def ion_image(queries: Queries, wanted: XicOptions, mz: float) -> pa.Table:
    mz = arguments.size("mz", mz)
    return queries.fetch(_call("ion_image", wanted, mz, precursor=wanted.precursor))


def _call(macro: str, wanted: XicOptions, *positional: object, **named: object) -> str:
    """The query of a macro that has a parameter for each of these fields that is set."""
    fields = ("ppm", "da", "rt", "mobility", "ms_level", "polarity")
    return call(macro, *positional, **({name: getattr(wanted, name) for name in fields} | named))


def _one_trace(wanted: XicOptions, mz: float) -> str:
    if wanted.precursor is not None:
        return _call("fragment_xic", wanted, wanted.precursor, mz, ms_level=None)
    if wanted.level > 1:
        return _call("xic", wanted, mz)
    # The `xic` macro gives the same rows, but takes longer to plan, since it serves both levels.
    rt, mobility = (f"{constant(bounds)}::DOUBLE[]" for bounds in (wanted.rt, wanted.mobility))
    ion = f"_ion({', '.join(map(constant, (mz, wanted.ppm, wanted.da)))})"
    polarity = f"{constant(wanted.polarity)}::VARCHAR"
    return f"FROM _ms1_xic(NULL::VARCHAR[], {rt}, {polarity}, {ion}, {mobility}, NULL)"


def _reporting_absent(queries: Queries, wanted: XicOptions, rows: pa.Table) -> pa.Table:
    present = set(rows["run"].unique().to_pylist())
    absent = (run for name, run in queries.snapshot.runs.items() if name not in present)
    warn_of_unmeasured(absent, {wanted.level}, wanted.polarity)
    return rows


def _require_no_unit(wanted: XicOptions) -> None:
    if wanted.rt_unit is not None:
        raise UsageError(
            "rt_unit is for the times in a target list. Leave it out: rt is in seconds."
        )


def _targets(queries: Queries, wanted: XicOptions, mz: Any, source: Any) -> "Targets":
    from tims2parquet.analysis.target_lists import targets_in
    from tims2parquet.inputs.targets import listed_mz

    if (mz is None) == (source is None):
        raise UsageError("Give either one m/z or a target list.")
    if source is None:
        _require_no_unit(wanted)
    return targets_in(queries, listed_mz(mz) if source is None else source, wanted)
