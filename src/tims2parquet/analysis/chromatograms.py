"""Chromatograms of one m/z, which come from the macros, and of target lists."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tims2parquet.core.arguments import DEFAULT_PPM, Range
from tims2parquet.errors import UsageError
from tims2parquet.sql.macros import call, constant

if TYPE_CHECKING:
    from tims2parquet.dataset import Dataset

Runs = str | Iterable[str] | None

NOTHING_MEASURED = (
    "No frame measured this. Check the MS level (MRM and MS/MS scans are level 2), the m/z, the "
    "precursor and the time range, which is in seconds. SIM and MRM scans may need a wider window, "
    "such as --da 0.3 (da=0.3 in Python)."
)


@dataclass(frozen=True)
class Extraction:
    """What to sum, apart from the m/z. The fields are the arguments of `Dataset.xic`."""

    dataset: "Dataset"
    ppm: float | None = None
    da: float | None = None
    runs: Runs = None
    rt: Range | None = None
    mobility: Range | None = None
    ms_level: int | None = None

    def __post_init__(self) -> None:
        if self.ppm is not None and self.da is not None:
            raise UsageError("ppm and da each set the width of the m/z window. Give one of them.")

    def rows(self, macro: str, *positional: object, **named: object) -> pa.Table:
        """The result of a macro that has a parameter for each field that is set."""
        own = {key: getattr(self, key) for key in ("ppm", "da", "rt", "mobility", "ms_level")}
        query = call(macro, *positional, run=self.run_names, **(own | named))
        return self.dataset.catalog.fetch(query)

    def traces(
        self, mz: float | None, targets: Any, precursor: float | None
    ) -> pa.RecordBatchReader:
        _require_one(mz, targets)
        if precursor is not None and (targets is not None or self.ms_level is not None):
            raise UsageError(
                "A precursor goes with the m/z of one fragment, and sets the MS level itself. "
                "Leave out the target list and the MS level."
            )
        if targets is not None:
            return self._of_targets(targets, quantify=False)
        if precursor is not None:
            return self.rows("fragment_xic", precursor, mz).to_reader()
        return self.rows("xic", mz).to_reader()

    def quantities(self, mz: float | None, targets: Any) -> pa.RecordBatchReader:
        _require_one(mz, targets)
        return self._of_targets({"mz": [mz]} if targets is None else targets, True, mz)

    def _of_targets(
        self, source: Any, quantify: bool, mz: float | None = None
    ) -> pa.RecordBatchReader:
        from tims2parquet.analysis.targets.listing import read_targets
        from tims2parquet.analysis.targets.results import extract

        ppm = DEFAULT_PPM if self.ppm is None else self.ppm
        level = 1 if self.ms_level is None else self.ms_level
        catalog, names = self.dataset.catalog, self.run_names
        arguments = (1 if mz is None else mz, ppm, self.da, level, self.rt, self.mobility)
        catalog.fetch(f"FROM _refuse(_xic_problem({', '.join(map(constant, arguments))}))")
        targets = read_targets(source, ppm, self.da, self.rt, self.mobility)
        if targets.filters_mobility:
            catalog.fetch(f"FROM _checked({constant(names)}::VARCHAR[], true, NULL)")
        return extract(self.dataset.path, names or self.dataset.runs, targets, level, quantify)

    @cached_property
    def run_names(self) -> list[str] | None:
        return None if self.runs is None else self.dataset.run_names(self.runs)


def _require_one(mz: object, targets: object) -> None:
    if (mz is None) == (targets is None):
        raise UsageError("Give either one m/z or a target list.")
    if mz is not None and not isinstance(mz, Real):
        raise UsageError(
            f"mz is a {type(mz).__name__}, not a number. Several m/z go into a target list, such "
            'as targets={"mz": [622.029, 922.010]} or targets="list.csv".'
        )
