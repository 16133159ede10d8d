"""The traces and the quantities of a target list, a run at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.analysis.extraction.pairing import Pairs, pair_up, whole_families
from tims2parquet.analysis.extraction.signal import Signal, read_signal
from tims2parquet.analysis.extraction.steps import Steps
from tims2parquet.analysis.peaks.integration import PEAK, integrate
from tims2parquet.core import schema, traces
from tims2parquet.core.arrays import arrow, offsets_of, scalar, split_by_weight
from tims2parquet.core.threads import map_in_order
from tims2parquet.inputs.headings import free_names
from tims2parquet.inputs.targets import Targets
from tims2parquet.store.runs import StoredRun

_REAL, _TEXT, _INT = pa.float64(), pa.string(), pa.int32()
_TARGET = {"name": _TEXT, "mz": _REAL, "run": _TEXT}
_KIND = {"scan_type": _TEXT, "representation": _TEXT}
_ISOLATION = {
    name: _REAL if name in ("isolation_mz", "collision_energy") else _INT
    for name in traces.ISOLATION_KEYS
}
_TRACE = _TARGET | {"frame": _INT, "rt": _REAL, "polarity": _TEXT, "intensity": _REAL} | _KIND
_OF_PEAK = ["total_area", "peak_start", "peak_end", "fwhm", "signal_to_noise", "observed_mz"]
_OF_PEAK += ["mz_error_ppm", "baseline_start", "baseline_end", "precursor_mz"]
_QUANTITY = (
    _TARGET
    | {"polarity": _TEXT}
    | dict.fromkeys(["area", "apex_rt", "apex_mobility", "apex_intensity"], _REAL)
    | {"frames": pa.int64()}
    | _KIND
    | dict.fromkeys(_OF_PEAK, _REAL)
)

# Targets are done in batches of this many cells, which bounds memory for any list.
_BATCH_CELLS = 3 * 2**20
_BATCH_ROWS, _QUANTITY_ROWS = 2**19, 2**16
# Measurements on each side of a time window that show its baseline and its noise.
_MARGIN = 12


def trace_schema(targets: Targets) -> pa.Schema:
    has_fragments = (targets.ms_level > 1).any()
    own = _TRACE | ({"precursor_mz": _REAL} | _ISOLATION if has_fragments else {})
    return _with_carried(own, targets)


def quantity_schema(targets: Targets) -> pa.Schema:
    return _with_carried(_QUANTITY | (_ISOLATION if (targets.ms_level > 1).any() else {}), targets)


def _with_carried(own: dict[str, pa.DataType], targets: Targets) -> pa.Schema:
    """Add the list's other columns. Their names do not depend on which of ours a result has."""
    names = free_names(targets.carried, _TRACE | _QUANTITY | _ISOLATION, "target_")
    kinds = (column.type for column in targets.carried.values())
    return pa.schema(own | dict(zip(names, kinds, strict=True)))


def run_traces(run: StoredRun, targets: Targets, threads: int) -> Iterator[pa.Table]:
    """The rows of each trace, by MS level and then in the order of the list."""
    columns, unrelated = trace_schema(targets), targets._replace(family=np.arange(len(targets.mz)))
    labels = [name for name in columns.names if name in _TRACE | _ISOLATION]
    labels = [name for name in labels if name not in (*_TARGET, "intensity")]
    for steps, chosen in _levels(run, targets):
        for section in pair_up(steps, unrelated, chosen, np.ones(len(steps), np.bool_)):
            for rows in whole_families(section.target, section.end - section.begin, _BATCH_CELLS):
                pairs = section.take(rows)
                offsets, cells, _ = read_signal(steps, targets, pairs, False, threads)
                for part in split_by_weight(np.diff(offsets) + 1, _BATCH_ROWS):
                    own = cells[offsets[part.start] : offsets[part.stop]]
                    owners = np.repeat(pairs.target[part], np.diff(offsets)[part])
                    values = steps.labels(own["measurement"], labels) | {
                        "intensity": own["intensity"]
                    }
                    yield _table(columns, run, targets, owners, values)


def run_quantities(run: StoredRun, targets: Targets, threads: int) -> Iterator[pa.Table]:
    """A row for each trace, and one of NULLs for each target that has none, in the list's order."""
    columns = quantity_schema(targets)
    tables, owners = [], []

    def add(of_targets: NDArray[np.int64], values: dict[str, Any]) -> None:
        owners.append(of_targets)
        tables.append(_table(columns, run, targets, of_targets, values))

    for steps, chosen in _levels(run, targets):
        is_point = steps.words("scan_type") == traces.POINT_SCAN_TYPE
        for section in pair_up(steps, targets, chosen, ~is_point):
            for pairs in _batches(steps, targets, section):
                add(*_peaks(steps, targets, pairs, threads))
        if is_point.any():
            add(chosen, {"scan_type": pa.repeat(scalar(traces.POINT_SCAN_TYPE), len(chosen))})
    is_absent = np.ones(len(targets.mz), np.bool_)
    for present in owners:
        is_absent[present] = False
    if is_absent.any():
        add(np.flatnonzero(is_absent), {"frames": np.zeros(is_absent.sum(), np.int64)})
    if len(tables) == 1 and (np.diff(owners[0]) >= 0).all():
        yield tables[0]
        return
    order = np.argsort(np.concatenate(owners), kind="stable")
    starts = offsets_of(list(map(len, tables)))
    # In parts, and from each table apart: taking rows from all at once would copy them all first.
    for begin in range(0, len(order), _QUANTITY_ROWS):
        rows = order[begin : begin + _QUANTITY_ROWS]
        ascending = np.sort(rows)
        pieces = np.split(ascending, np.searchsorted(ascending, starts[1:-1]))
        taken = [t.take(arrow(p - s)) for t, p, s in zip(tables, pieces, starts, strict=False)]
        yield pa.concat_tables(taken).take(arrow(np.searchsorted(ascending, rows)))


def _levels(run: StoredRun, targets: Targets) -> Iterator[tuple[Steps, NDArray[np.int64]]]:
    for level in (1, 2):
        if (chosen := np.flatnonzero(targets.ms_level == level)).size:
            yield Steps(run, level), chosen


def _batches(steps: Steps, targets: Targets, pairs: Pairs) -> Iterator[Pairs]:
    """Families that need the same tiles go into one batch, so that few tiles are read twice."""
    weights = pairs.end - pairs.begin + 2 * _MARGIN
    family = targets.family[pairs.target]
    if weights.sum() > _BATCH_CELLS:
        _, firsts, family = np.unique(family, return_index=True, return_inverse=True)
        leader = pairs.take(firsts)
        is_brief = leader.end - leader.begin < np.diff(steps.offsets)[leader.step] / 4
        place = np.where(is_brief, steps.rt[leader.begin], targets.mz[leader.target])
        group = np.nan_to_num(steps.of_steps("window_group"))[leader.step]
        family = np.argsort(np.lexsort((place, is_brief, group)))[family]
    return (pairs.take(np.sort(rows)) for rows in whole_families(family, weights, _BATCH_CELLS))


def _peaks(
    steps: Steps, targets: Targets, pairs: Pairs, threads: int
) -> tuple[NDArray[np.int64], dict[str, Any]]:
    wider = pairs._replace(
        begin=np.maximum(pairs.begin - _MARGIN, steps.offsets[pairs.step]),
        end=np.minimum(pairs.end + _MARGIN, steps.offsets[pairs.step + 1]),
    )
    signal = read_signal(steps, targets, wider, steps.has_mobility, threads)
    peaks = _integrated(steps, targets, pairs, signal, threads)
    is_measured = peaks["frames"] > 0
    peaks, pairs = peaks[is_measured], pairs.take(is_measured)
    has_apex, mz = peaks["apex"] >= 0, targets.mz[pairs.target]
    values: dict[str, Any] = {name: peaks[name] for name in PEAK.names or () if name in _QUANTITY}
    values["observed_mz"] = mz + peaks["shift"]
    # A channel's m/z is a setting, and no measurement.
    values["mz_error_ppm"] = np.where(
        steps.is_targeted[pairs.step], np.nan, peaks["shift"] / mz * 1e6
    )
    if steps.has_mobility and has_apex.any():
        apexes = signal.cells[peaks["apex"][has_apex]]
        values["apex_mobility"] = np.full(len(peaks), np.nan)
        values["apex_mobility"][has_apex] = steps.mobilities.at(
            steps.rows[apexes["measurement"]], apexes["scan"].clip(0)
        )
    names = [*traces.FRAME_KEYS, *(_ISOLATION if steps.ms_level > 1 else ())]
    return pairs.target, values | steps.labels(pairs.begin, names)


def _integrated(
    steps: Steps, targets: Targets, pairs: Pairs, signal: Signal, threads: int
) -> NDArray[np.void]:
    """The transitions of one precursor in one isolation are integrated together."""
    has_precursor = ~np.isnan(targets.precursor[pairs.target])
    isolations = steps.isolations[pairs.step] if has_precursor.any() else pairs.step
    keys = [targets.family[pairs.target], np.where(has_precursor, isolations, pairs.step)]
    # Within a family the order is that of m/z, so that no result depends on the order of the list.
    own = [pairs.step, np.nan_to_num(targets.half_width)[pairs.target], targets.mz[pairs.target]]
    order = np.lexsort([*own, *keys[::-1]])
    # A transition that is listed twice has no more say in the bounds than the others.
    is_new = np.logical_or.reduce([np.diff(key[order], prepend=-1) != 0 for key in own + keys])
    members = order[is_new]
    is_first = np.logical_or.reduce([np.diff(key[members], prepend=-1) != 0 for key in keys])
    starts = np.append(np.flatnonzero(is_first), len(members))
    peaks = np.empty(len(order), PEAK)
    windows, expected = targets.rt[pairs.target], targets.expected_rt[pairs.target]

    times = steps.rt[signal.cells["measurement"]]
    values, moments = (signal.cells[name].astype(np.float64) for name in ("intensity", "moment"))

    def work(part: slice) -> None:
        groups = starts[part.start : part.stop + 1]
        integrate(groups, members, signal.offsets, times, values, moments, windows, expected, peaks)

    sizes = np.diff(offsets_of(np.diff(signal.offsets)[members])[starts]) + 1
    list(map_in_order(work, split_by_weight(sizes, 2**16), threads))
    peaks[order] = peaks[members[np.cumsum(is_new) - 1]]
    return peaks


def _table(
    columns: pa.Schema,
    run: StoredRun,
    targets: Targets,
    owners: NDArray[np.int64],
    values: dict[str, Any],
) -> pa.Table:
    labels = {
        "name": targets.names.take(arrow(owners)),
        "mz": targets.mz[owners],
        "run": pa.repeat(scalar(run.name), len(owners)),
    }
    if "precursor_mz" in columns.names:
        labels["precursor_mz"] = targets.precursor[owners]
    carried = columns.names[len(columns) - len(targets.carried) :]
    for name, column in zip(carried, targets.carried.values(), strict=True):
        labels[name] = column.take(arrow(owners))
    return schema.build_table(columns, labels | values)
