"""Telling the user which runs did not measure what was asked for, and why."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tims2parquet.store.runs import StoredRun

_MOST_NAMED = 5


class UnmeasuredWarning(UserWarning):
    """A run that was asked for has no trace, or none that can be integrated."""


def warn_of_unmeasured(runs: Iterable[StoredRun], levels: set[int], polarity: str | None) -> None:
    """`levels` are the MS levels that were asked for."""
    by_reason = defaultdict(list)
    for run in runs:
        by_reason[_reason(run.row, levels, polarity)].append(run.name)
    for reason, names in by_reason.items():
        _warn(f"No frame measured this in {_listed(names)}: {reason}.")


def warn_of_points(names: list[str]) -> None:
    if names:
        _warn(
            f"The fragments of {_listed(names)} get no area: ddaPASEF selects a precursor for a "
            "few single points in time. Quantify the precursor at MS level 1."
        )


def _warn(message: str) -> None:
    warnings.warn(message, UnmeasuredWarning, stacklevel=2)


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def _reason(row: dict[str, Any], levels: set[int], polarity: str | None) -> str:
    acquisition = row["acquisition"]
    if not any(row[f"ms{level}_frames"] for level in levels):
        if 1 in levels:
            return f"{acquisition} scans are at MS level 2. Give --precursor or --ms-level 2"
        return "there are no MS/MS scans. Leave out --precursor and --ms-level"
    if polarity and polarity not in (row["polarities"] or ""):
        return f"no frame has the polarity {polarity}"
    if "MRM" in acquisition and 2 in levels:
        return (
            "MRM measures only its transitions. Check the precursor, the product and the time range"
        )
    if any(mode in acquisition for mode in ("SIM", "ICP")):
        mode = "SIM" if "SIM" in acquisition else "ICP-MS"
        return f"{mode} measures only its channels. Check the m/z and time, and leave out --ppm"
    checks = "the precursor, " * (2 in levels)
    if None in (
        spans := [row[f"{axis}_{end}"] for axis in ("mz", "rt") for end in ("lower", "upper")]
    ):
        return f"check {checks}the m/z and the time range"
    return (
        "check {}the m/z ({:.0f} to {:.0f} was scanned) and the time ({:.0f} to {:.0f} s)".format(
            checks, *spans
        )
    )
