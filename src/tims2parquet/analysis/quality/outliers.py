"""Which runs need attention, and why, in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tims2parquet.analysis.quality.columns import FIGURES, MASS_ERRORS, METHOD_KEYS, Figure
from tims2parquet.analysis.quality.figures import RunFigures

#: Of two runs that differ, neither is the odd one.
LEAST_RUNS = 3
# A run stands out beyond this many standard deviations, as estimated from the median deviation.
_DEVIATIONS, _MEDIAN_TO_STANDARD = 4, 1.4826
# A drift that spreads over a whole series makes no run stand out, so this much is always too much.
_MOST_PPM = 10
_MOST_TIMES_NAMED = 3

Row = dict[str, Any]


def by_method(rows: Sequence[Row]) -> list[list[Row]]:
    """A run that does not name its method is compared with no other."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in METHOD_KEYS) if row["method"] else row["run"]].append(row)
    return list(groups.values())


def add_reasons(group: Sequence[Row], figures: dict[str, RunFigures]) -> None:
    """Give each row of one method its `flags`, and the `reasons` that go with them."""
    found: dict[str, dict[str, str]] = {row["run"]: {} for row in group}
    for name, figure in FIGURES.items():
        for run, reason in _standing_out(group, name, figure):
            found[run][name] = reason
    lost = [row["dropout_seconds"] for row in group if "dropout_seconds" in row]
    # A gap that every run has belongs to the method, as when a valve switches.
    usually_lost = np.median(lost) if len(lost) >= LEAST_RUNS else 0
    for row in group:
        reasons, own = found[row["run"]], figures[row["run"]]
        if row.get("dropout_seconds", 0) > 2 * usually_lost:
            reasons["dropouts"] = _of_dropouts(own.dropouts, row["dropout_seconds"])
        for name in MASS_ERRORS:
            if abs(row.get(name) or 0) > _MOST_PPM:
                stated = _stated(FIGURES[name], row[name])
                reasons.setdefault(name, f"{stated}, which is more than {_MOST_PPM} ppm off.")
        if problems := [_of_finding(each) for each in own.findings if each["severity"] != "info"]:
            reasons["findings"] = " ".join(problems)
        row["flags"], row["reasons"] = list(reasons), list(reasons.values())


def _standing_out(group: Sequence[Row], name: str, figure: Figure) -> Iterator[tuple[str, str]]:
    rows = [row for row in group if row.get(name) is not None]
    if figure.tolerance is None or len(rows) < LEAST_RUNS:
        return
    values = np.array([row[name] for row in rows], np.float64)
    usual = float(np.median(values))
    distances, tolerance = np.abs(values - usual), figure.tolerance
    if figure.is_amount:
        if usual <= 0:
            return
        distances, tolerance = np.abs(np.log((values / usual).clip(1e-9))), np.log(tolerance)
    limit = max(tolerance, _DEVIATIONS * _MEDIAN_TO_STANDARD * np.median(distances))
    others = f"the median of this method's {len(rows):,} runs"
    for k in np.flatnonzero(distances > limit):
        comparison = f"while {others} is {figure.spelled(usual)}"
        if figure.is_amount:
            ratio = values[k] / usual
            comparison = f"{ratio:.1f} times" if ratio > 1 else f"only {ratio:.0%} of"
            comparison += f" {others}"
        yield rows[k]["run"], f"{_stated(figure, values[k])}, {comparison}."


def _stated(figure: Figure, value: float) -> str:
    is_word = figure.label[1].islower()
    label = figure.label[0].lower() + figure.label[1:] if is_word else figure.label
    return f"The {label} is {figure.spelled(value)}"


def _of_dropouts(gaps: list[tuple[float, float]], seconds: float) -> str:
    times = ", ".join(f"{begin / 60:.2f}" for begin, _ in gaps[:_MOST_TIMES_NAMED])
    if len(gaps) == 1:
        return f"The spray dropped out for {seconds:.1f} s at {times} min."
    return f"The spray dropped out {len(gaps):,} times, for {seconds:.1f} s, first at {times} min."


def _of_finding(finding: Row) -> str:
    message, more = finding["message"].rstrip("."), finding["count"] - 1
    # A message may start with the name of a file, whose case matters.
    start = message[:1] if "." in message.partition(" ")[0] else message[:1].upper()
    return f"{start}{message[1:]}{f' (and {more:,} more like it)' * (more > 0)}."
