"""Which steps of a run can have measured which targets. Each such pair is one trace."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.analysis.extraction.steps import Steps
from tims2parquet.core import traces
from tims2parquet.core.arrays import numbers, ranges, split_by_weight
from tims2parquet.core.kernels import kernel
from tims2parquet.inputs.targets import Targets

_MOST_CANDIDATES = 2**21


class Pairs(NamedTuple):
    """In the order of targets, and then of steps."""

    target: NDArray[np.int64]
    step: NDArray[np.int64]
    #: The step's measurements within the target's time range.
    begin: NDArray[np.int64]
    end: NDArray[np.int64]

    def take(self, rows: Any) -> "Pairs":
        return Pairs._make(column[rows] for column in self)


def pair_up(
    steps: Steps, targets: Targets, chosen: NDArray[np.int64], usable: NDArray[np.bool_]
) -> Iterator[Pairs]:
    """The pairs of the `chosen` targets and the `usable` steps, in parts of bounded size."""
    centre = steps.of_steps("isolation_mz")
    half_width = (
        np.nan_to_num(steps.of_steps("isolation_width"), nan=traces.UNIT_ISOLATION_WIDTH) / 2
    )
    passes_all = steps.words("scan_type") == traces.ALL_IONS_SCAN_TYPE
    # With the steps in this order, a precursor's candidates are one range and the all-ions steps.
    order = np.flatnonzero(usable & ~passes_all)
    order = order[np.argsort(centre[order])]
    open_steps = np.flatnonzero(usable & passes_all)
    precursor, reach = targets.precursor[chosen], half_width[order].max(initial=0) + 1e-6
    has_precursor = ~np.isnan(precursor)
    firsts = np.where(has_precursor, np.searchsorted(centre[order], precursor - reach), 0)
    ends = np.where(has_precursor, np.searchsorted(centre[order], precursor + reach), len(order))
    signs = (steps.words("polarity") == "+").astype(np.int8) - (steps.words("polarity") == "-")

    for part in whole_families(
        targets.family[chosen], ends - firsts + len(open_steps), _MOST_CANDIDATES
    ):
        counts, members = (ends - firsts)[part], chosen[part]
        target = np.concatenate([np.repeat(members, counts), np.repeat(members, len(open_steps))])
        step = np.concatenate(
            [order[ranges(firsts[part], counts)], np.tile(open_steps, len(members))]
        )
        wanted = targets.precursor[target]
        fits = (
            np.isnan(wanted)
            | passes_all[step]
            | (np.abs(centre[step] - wanted) <= half_width[step])
        )
        fits &= (targets.polarity[target] == 0) | (targets.polarity[target] == signs[step])
        target, step = target[fits], step[fits]
        in_order = np.lexsort((step, target))
        target, step = target[in_order], step[in_order]
        begin, end = np.empty_like(step), np.empty_like(step)
        _find_times(steps.rt, steps.offsets, step, targets.rt[target], begin, end)
        yield Pairs(target, step, begin, end).take(end > begin)


def whole_families(
    family: NDArray[np.int64], weights: NDArray[Any], most: int
) -> Iterator[NDArray[np.int64]]:
    """Positions in parts of about `most` weight or less. Members of a family stay in one part."""
    order = np.argsort(family, kind="stable")
    starts = np.append(np.flatnonzero(np.diff(family[order], prepend=-1)), len(family))
    if len(family):
        for part in split_by_weight(np.add.reduceat(weights[order] + 1, starts[:-1]), most):
            yield order[starts[part.start] : starts[part.stop]]


@kernel
def _find_times(
    times: NDArray[np.float64],
    offsets: NDArray[np.int64],
    step: NDArray[np.int64],
    bounds: NDArray[np.float64],
    begin: NDArray[np.int64],
    end: NDArray[np.int64],
) -> None:
    for k in range(len(step)):
        first = offsets[step[k]]
        of_step = times[first : offsets[step[k] + 1]]
        begin[k] = first + np.searchsorted(of_step, bounds[k, 0])
        end[k] = first + np.searchsorted(of_step, bounds[k, 1], side="right")


class Diagonals(NamedTuple):
    """The m/z that each scan of a diagonal PASEF step lets through."""

    #: For each step, its row in `bands`; -1 if it is not diagonal.
    row: NDArray[np.int64]
    #: By row and scan: the lowest and highest m/z, then the lowest and highest mobility.
    bands: NDArray[np.float64]

    @classmethod
    def of(cls, steps: Steps) -> "Diagonals":
        is_diagonal = (steps.words("scan_type") == "dia_pasef") & np.isnan(
            steps.of_steps("window_number")
        )
        row = np.where(is_diagonal, np.cumsum(is_diagonal) - 1, -1)
        if not is_diagonal.any():
            return cls(row, np.empty((0, 0, 4)))
        windows = steps.run.read("windows")
        group, begin, end = (
            numbers(windows[n], np.int64) for n in ("window_group", "scan_begin", "scan_end")
        )
        names = ("mz_lower", "mz_upper", "mobility_lower", "mobility_upper")
        values = np.column_stack([numbers(windows[name], np.float64, np.nan) for name in names])
        bands = np.full((is_diagonal.sum(), end.max(), 4), np.nan)
        for band, wanted in zip(bands, steps.of_steps("window_group")[is_diagonal], strict=True):
            rows = np.flatnonzero(group == wanted)
            counts = end[rows] - begin[rows]
            band[ranges(begin[rows], counts)] = np.repeat(values[rows], counts, axis=0)
        return cls(row, bands)
