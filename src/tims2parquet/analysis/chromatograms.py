"""Chromatograms of one m/z, which come from the macros, and of target lists."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import pyarrow as pa

from tims2parquet.core import arguments
from tims2parquet.core.arguments import DEFAULT_PPM, Range
from tims2parquet.core.arrays import scalar
from tims2parquet.errors import UsageError
from tims2parquet.sql.constants import call, constant
from tims2parquet.sql.queries import Queries

NOTHING_MEASURED = (
    "No frame measured this. Check the MS level (MRM and MS/MS scans are level 2), the m/z, the "
    "precursor and the time range, which is in seconds. SIM and MRM scans may need a wider window, "
    "such as --da 0.3 (da=0.3 in Python)."
)


@dataclass(frozen=True)
class Extraction:
    """What to sum, apart from the m/z. The fields are the arguments of `Dataset.xic`."""

    ppm: float | None = None
    da: float | None = None
    rt: Range | None = None
    mobility: Range | None = None
    ms_level: int | None = None
    precursor: float | None = None
    polarity: str | None = None
    rt_unit: str | None = None

    def __post_init__(self) -> None:
        if self.ppm is not None and self.da is not None:
            raise UsageError("ppm and da each set the width of the m/z window. Give one of them.")
        for name in ("ppm", "da"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, arguments.size(name, getattr(self, name)))
        for name in ("rt", "mobility"):
            object.__setattr__(self, name, arguments.bounds(name, getattr(self, name)))
        object.__setattr__(self, "ms_level", arguments.level(self.ms_level))

    def rows(self, queries: Queries, macro: str, *positional: object, **named: object) -> pa.Table:
        """The result of a macro that has a parameter for each field that is set."""
        own = {key: getattr(self, key) for key in ("ppm", "da", "rt", "mobility", "ms_level")}
        query = call(macro, *positional, **(own | named))
        return queries.fetch(query)

    def traces(
        self, queries: Queries, mz: float | None, targets: Any, precursor: float | None
    ) -> pa.RecordBatchReader:
        _require_one(mz, targets)
        if precursor is not None and (targets is not None or self.ms_level is not None):
            raise UsageError(
                "A precursor goes with the m/z of one fragment, and sets the MS level itself. "
                "Leave out the target list and the MS level."
            )
        if targets is not None:
            return self._of_targets(queries, targets, quantify=False)
        if precursor is not None:
            return self.rows(queries, "fragment_xic", precursor, mz).to_reader()
        return self.rows(queries, "xic", mz).to_reader()

    def quantities(self, queries: Queries, mz: float | None, targets: Any) -> pa.RecordBatchReader:
        _require_one(mz, targets)
        return self._of_targets(queries, {"mz": [mz]} if targets is None else targets, True, mz)

    def _of_targets(
        self, queries: Queries, source: Any, quantify: bool, mz: float | None = None
    ) -> pa.RecordBatchReader:
        from tims2parquet.analysis.targets.listing import read_targets
        from tims2parquet.analysis.targets.results import extract

        ppm = DEFAULT_PPM if self.ppm is None else self.ppm
        level = 1 if self.ms_level is None else self.ms_level
        given = (1 if mz is None else mz, self.ppm, self.da, level, self.rt, self.mobility)
        queries.fetch(f"FROM _refuse(_xic_problem({', '.join(map(constant, given))}))")
        targets = read_targets(source, ppm, self.da, self.rt, self.mobility)
        if targets.filters_mobility:
            queries.fetch("FROM _checked(NULL::VARCHAR[], true, NULL)")
        return extract(queries.snapshot, targets, level, quantify)


def overview(queries: Queries, macro: str, wanted: Extraction, instrument: bool) -> pa.Table:
    """The rows of `tic` or `bpc`, at the wanted MS level or else at each run's lowest."""
    instrument = arguments.flag("instrument", instrument)
    levels: dict[int, list[str] | None] = {wanted.ms_level or 1: None}
    if wanted.ms_level is None and queries.snapshot.runs:
        runs = queries.fetch("SELECT if(ms1_frames = 0, 2, 1), list(run) FROM runs GROUP BY ALL")
        levels = dict(zip(*runs.to_pydict().values(), strict=True))
    parts = []
    for level, names in levels.items():
        names = names if len(levels) > 1 else None
        rows = wanted.rows(queries, macro, instrument=instrument, ms_level=level, run=names)
        parts.append(
            rows.append_column("ms_level", pa.repeat(scalar(level, pa.int32()), len(rows)))
        )
    return pa.concat_tables(parts).sort_by("run")


def _require_one(mz: object, targets: object) -> None:
    if (mz is None) == (targets is None):
        raise UsageError("Give either one m/z or a target list.")
    if mz is not None and not isinstance(mz, Real):
        raise UsageError(
            f"mz is a {type(mz).__name__}, not a number. Several m/z go into a target list, such "
            'as targets={"mz": [622.029, 922.010]} or targets="list.csv".'
        )


def traces(queries: Queries, wanted: Extraction, mz: Any, targets: Any) -> pa.RecordBatchReader:
    return wanted.traces(queries, mz, targets, wanted.precursor)


def quantities(queries: Queries, wanted: Extraction, mz: Any, targets: Any) -> pa.RecordBatchReader:
    return wanted.quantities(queries, mz, targets)


def mobilogram(queries: Queries, wanted: Extraction, mz: float) -> pa.Table:
    return wanted.rows(queries, "mobilogram", arguments.size("mz", mz))


def ion_image(queries: Queries, wanted: Extraction, mz: float) -> pa.Table:
    return wanted.rows(queries, "ion_image", arguments.size("mz", mz))
