"""The signal of some traces, summed from the tiles of a run."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.analysis.extraction.pairing import Diagonals, Pairs
from tims2parquet.analysis.extraction.steps import Steps
from tims2parquet.core import traces
from tims2parquet.core.arrays import offsets_of, viewed
from tims2parquet.core.kernels import kernel
from tims2parquet.core.points import scan_mobility
from tims2parquet.core.threads import map_in_order
from tims2parquet.inputs.targets import Targets
from tims2parquet.store.runs import OpenFile

_STRETCH_ROWS = 32
_NO_POINT = -1

#: What a kernel needs to know of a trace.
_TRACE = np.dtype(
    [
        (name, np.float64)
        for name in ("mz", "lower", "upper", "slowest", "fastest", "precursor", "distance")
    ]
    + [(name, np.int64) for name in ("begin", "end", "first_cell", "diagonal")]
    + [("takes_channel", np.bool_), ("is_targeted", np.bool_), ("filters_mobility", np.bool_)],
    align=True,
)
#: A cell is one measurement of one trace. `moment` sums intensity times distance from the m/z.
#: `merit` is the intensity of the strongest `scan`, or else the distance of the nearest channel.
CELL = np.dtype(
    [
        ("intensity", np.float64),
        ("moment", np.float32),
        ("merit", np.float32),
        ("scan", np.int32),
        ("measurement", np.int32),
    ]
)


class Signal(NamedTuple):
    """The cells that were measured. Pair k has `offsets[k]:offsets[k + 1]`, in the order of
    time."""

    offsets: NDArray[np.int64]
    cells: NDArray[np.void]
    takes_channel: NDArray[np.bool_]


def read_signal(
    steps: Steps, targets: Targets, pairs: Pairs, finds_scans: bool, threads: int
) -> Signal:
    """`finds_scans` also finds the strongest scan of each cell."""
    diagonals = Diagonals.of(steps)
    wanted = _describe(steps, targets, pairs, diagonals)
    cells = np.zeros(int((pairs.end - pairs.begin).sum()), CELL)
    cells["scan"] = _NO_POINT
    starts, ends = steps.rt[pairs.begin], steps.rt[pairs.end - 1]
    reads_scans = finds_scans or steps.ms_level > 1 or bool(wanted["filters_mobility"].any())
    # Without a filter no mobility is looked up, and the table need not be read.
    curves = steps.mobilities.arrays if wanted["filters_mobility"].any() else _NO_CURVES
    shared = (steps.frame_ids, *steps.by_frame, *curves, diagonals.bands, finds_scans, cells)

    # Blocks have different frames, so threads never write to the same cell.
    def read(block: tuple[str, NDArray[np.int64]]) -> None:
        name, measurements = block
        is_here, times = np.zeros(len(steps), np.bool_), steps.rt[measurements]
        is_here[steps.step[measurements]] = True
        active = wanted[is_here[pairs.step] & (starts <= times.max()) & (ends >= times.min())]
        if len(active):
            rows = np.unique(steps.rows[measurements])
            with steps.run.open("peaks", name) as file:
                _read_block(
                    file, active, rows[np.argsort(steps.frame_ids[rows])], reads_scans, shared
                )

    list(map_in_order(read, steps.blocks, threads))

    offsets = np.zeros(len(wanted) + 1, np.int64)
    spans = (steps.values["mobility_lower"], steps.values["mobility_upper"])
    _keep_measured(wanted, steps.mz_lower, steps.mz_upper, *spans, diagonals.bands, cells, offsets)
    signal = Signal(offsets, cells[: offsets[-1]], wanted["takes_channel"])
    return _nearest_only(signal, steps, targets, pairs, wanted["distance"])


_NO_CURVES = (np.empty(0, np.int64), np.empty(0), np.empty(0))


def _describe(
    steps: Steps, targets: Targets, pairs: Pairs, diagonals: Diagonals
) -> NDArray[np.void]:
    wanted, mz = np.empty(len(pairs.step), _TRACE), targets.mz[pairs.target]
    given = targets.half_width[pairs.target]
    default = (
        traces.UNIT_HALF_WIDTH
        if steps.run.manifest.has_unit_resolution
        else mz * traces.DEFAULT_PPM / 1e6
    )
    half_width = np.where(np.isnan(given), default, given)
    wanted["mz"], wanted["lower"], wanted["upper"] = mz, mz - half_width, mz + half_width
    wanted["slowest"], wanted["fastest"] = (mobility := targets.mobility[pairs.target]).T
    wanted["filters_mobility"] = np.isfinite(mobility).any(axis=1)
    wanted["precursor"] = precursor = targets.precursor[pairs.target]
    wanted["diagonal"] = np.where(np.isnan(precursor), -1, diagonals.row[pairs.step])
    wanted["begin"], wanted["end"] = pairs.begin, pairs.end
    wanted["first_cell"] = offsets_of(pairs.end - pairs.begin)[:-1]
    wanted["is_targeted"] = steps.is_targeted[pairs.step]
    wanted["takes_channel"] = wanted["is_targeted"] & np.isnan(given)
    return wanted


def _read_block(
    file: OpenFile,
    wanted: NDArray[np.void],
    rows: NDArray[np.int64],
    reads_scans: bool,
    shared: tuple[Any, ...],
) -> None:
    """A trace is summed at the last tile that its window touches, with the rows that it needs of
    earlier tiles carried along, since its strongest scan cannot be found piece by piece."""
    least, most = np.array(file.bounds("mz")).T
    last_tile = (
        np.searchsorted(np.minimum.accumulate(least[::-1])[::-1], wanted["upper"], "right") - 1
    )
    order = np.lexsort((wanted["lower"], last_tile))
    wanted, last_tile = wanted[order], last_tile[order]
    starts = np.searchsorted(last_tile, np.arange(len(least) + 1))
    lowest_to_come = np.append(np.minimum.accumulate(wanted["lower"][::-1])[::-1], np.inf)[starts]
    names = ["mz", "frame", "intensity", *["scan"] * reads_scans]
    carried: list[NDArray[Any]] = []
    for tile in range(len(least)):
        columns = carried
        if lowest_to_come[tile] <= most[tile]:
            table = file.read([tile], names)
            columns = [viewed(column) for column in table.columns if not column.null_count]
            if carried:
                columns = [np.concatenate(pair) for pair in zip(carried, columns, strict=True)]
        if not columns:
            continue
        for column in columns:
            column.flags.writeable = False
        mz, frame, intensity, *scan = columns
        if len(due := wanted[starts[tile] : starts[tile + 1]]):
            _add_tile(
                due,
                *_row_ranges(mz, due),
                mz,
                frame,
                intensity,
                scan[0] if scan else frame[:0],
                rows,
                *shared,
            )
        rows_needed = np.flatnonzero(mz >= lowest_to_come[tile + 1])
        carried = [column[rows_needed] for column in columns] if len(rows_needed) else []


def _row_ranges(
    mz: NDArray[np.float64], wanted: NDArray[np.void]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows among which each window's points lie.

    A tile is in the order of `tof`, and so only nearly in that of m/z, which drifts from frame
    to frame. The running extremes of its stretches are in order, and can be searched.
    """
    highest_so_far, lowest_to_come = _running_extremes(mz)
    begins = np.searchsorted(highest_so_far, wanted["lower"]) * _STRETCH_ROWS
    ends = np.searchsorted(lowest_to_come, wanted["upper"], "right") * _STRETCH_ROWS
    return begins, ends.clip(max=len(mz))


@kernel
def _running_extremes(mz: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    count = -(-len(mz) // _STRETCH_ROWS)
    highest, lowest = np.empty(count), np.empty(count)
    for k in range(count):
        high = low = mz[k * _STRETCH_ROWS]
        for value in mz[k * _STRETCH_ROWS : (k + 1) * _STRETCH_ROWS]:
            high, low = value if value > high else high, value if value < low else low
        highest[k], lowest[k] = max(high, highest[k - 1]) if k else high, low
    for k in range(count - 2, -1, -1):
        lowest[k] = min(lowest[k], lowest[k + 1])
    return highest, lowest


@kernel
def _add_tile(
    wanted: NDArray[np.void],
    begins: NDArray[np.int64],
    ends: NDArray[np.int64],
    mz: NDArray[np.float64],
    frame: NDArray[np.int32],
    intensity: NDArray[np.float64],
    scan: NDArray[np.int32],
    block_rows: NDArray[np.int64],
    frame_ids: NDArray[np.int32],
    frame_starts: NDArray[np.int64],
    by_frame: NDArray[np.int64],
    scan_begin: NDArray[np.int64],
    scan_end: NDArray[np.int64],
    curve_starts: NDArray[np.int64],
    factors: NDArray[np.float64],
    curves: NDArray[np.float64],
    bands: NDArray[np.float64],
    finds_scans: bool,
    cells: NDArray[np.void],
) -> None:
    """`scan` is empty if it was not read, or if the points have none."""
    ids = frame_ids[block_rows]
    # Searching for every point's frame would take most of the time, so dense ids get a table.
    span = np.int64(ids[-1]) - ids[0] + 1
    table = np.full(span if span < 2**20 else 0, -1, np.int32)
    for k in range(len(ids) if len(table) else 0):
        table[ids[k] - ids[0]] = k
    # The points of one cell and scan are added up in a small hash table with linear probing.
    slots = 16
    while finds_scans and slots < 2 * (ends - begins).max():
        slots *= 2
    keys, sums = np.empty(slots, np.int64), np.empty(slots)
    for k in range(len(wanted)):
        trace, mask = wanted[k], 15
        if finds_scans:
            while mask < 2 * (ends[k] - begins[k]) - 1:
                mask = 2 * mask + 1
            keys[: mask + 1] = -1
        for i in range(begins[k], ends[k]):
            if (
                mz[i] < trace["lower"]
                or mz[i] > trace["upper"]
                or not ids[0] <= frame[i] <= ids[-1]
            ):
                continue
            place = table[frame[i] - ids[0]] if len(table) else np.searchsorted(ids, frame[i])
            if place < 0 or ids[place] != frame[i]:
                continue
            row, number = block_rows[place], scan[i] if len(scan) else 0
            for j in range(frame_starts[row], frame_starts[row + 1]):
                measurement = by_frame[j]
                if not trace["begin"] <= measurement < trace["end"]:
                    continue
                if not scan_begin[measurement] <= number < scan_end[measurement]:
                    continue
                if trace["diagonal"] >= 0 and not _passes(trace, bands, number):
                    continue
                if trace["filters_mobility"]:
                    mobility = scan_mobility(curve_starts, factors, curves, row, number)
                    if not len(scan) or not trace["slowest"] <= mobility <= trace["fastest"]:
                        continue
                position = trace["first_cell"] + measurement - trace["begin"]
                cell, shift = cells[position], mz[i] - trace["mz"]
                if trace["takes_channel"]:
                    if cell["scan"] == _NO_POINT or abs(shift) < cell["merit"]:
                        cell["intensity"], cell["moment"] = intensity[i], intensity[i] * shift
                        cell["merit"], cell["scan"] = abs(shift), number
                    continue
                cell["intensity"] += intensity[i]
                cell["moment"] += intensity[i] * shift
                cell["scan"] = max(cell["scan"], 0)
                if finds_scans and len(scan):
                    key = position << 16 | number
                    slot = (position * 40503 + number) & mask
                    while keys[slot] != key and keys[slot] != -1:
                        slot = (slot + 1) & mask
                    sums[slot] = intensity[i] + (sums[slot] if keys[slot] == key else 0.0)
                    keys[slot], total = key, np.float32(sums[slot])
                    if total > cell["merit"] or (total == cell["merit"] and number < cell["scan"]):
                        cell["merit"], cell["scan"] = total, number


@kernel
def _passes(trace: Any, bands: NDArray[np.float64], scan: int) -> bool:
    """Whether a scan of a diagonal step lets the trace's precursor through."""
    if scan >= bands.shape[1]:
        return False
    band = bands[trace["diagonal"], scan]
    holds_precursor = band[0] <= trace["precursor"] <= band[1]
    return holds_precursor and band[3] >= trace["slowest"] and band[2] <= trace["fastest"]


@kernel
def _keep_measured(
    wanted: NDArray[np.void],
    mz_lower: NDArray[np.float64],
    mz_upper: NDArray[np.float64],
    mobility_lower: NDArray[np.float64],
    mobility_upper: NDArray[np.float64],
    bands: NDArray[np.float64],
    cells: NDArray[np.void],
    offsets: NDArray[np.int64],
) -> None:
    """Move the cells that have a point, or that looked for one, to the front of `cells`."""
    kept = 0
    for k in range(len(wanted)):
        trace = wanted[k]
        trace["distance"], is_possible = np.inf, trace["diagonal"] < 0
        for scan in range(0 if is_possible else bands.shape[1]):
            is_possible |= _passes(trace, bands, scan)
        for measurement in range(trace["begin"], trace["end"] if is_possible else 0):
            cell = cells[trace["first_cell"] + measurement - trace["begin"]]
            if (
                mobility_upper[measurement] < trace["slowest"]
                or mobility_lower[measurement] > trace["fastest"]
            ):
                continue
            covers = (
                mz_lower[measurement] <= trace["upper"] and mz_upper[measurement] >= trace["lower"]
            )
            if cell["scan"] != _NO_POINT or (covers and not trace["is_targeted"]):
                trace["distance"] = min(trace["distance"], cell["merit"])
                cell["measurement"] = measurement
                cells[kept] = cell
                kept += 1
        offsets[k + 1] = kept


def _nearest_only(
    signal: Signal, steps: Steps, targets: Targets, pairs: Pairs, distance: NDArray[np.float64]
) -> Signal:
    """Without the channels that are not a target's nearest, nor the energies that are not."""
    energy = np.abs(
        np.abs(steps.of_steps("collision_energy")[pairs.step]) - targets.energy[pairs.target]
    )
    has_energy = np.isin(steps.words("scan_type"), traces.ISOLATION_KEYS["collision_energy"])[
        pairs.step
    ]
    has_energy &= ~np.isnan(energy)
    if not (signal.takes_channel.any() or has_energy.any()):
        return signal
    keys = [pairs.target, np.nan_to_num(steps.of_steps("isolation_mz"))[pairs.step]]
    keys += [
        np.unique(steps.words(name), return_inverse=True)[1][pairs.step]
        for name in ("polarity", "scan_type")
    ]
    rivals = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
    owners = np.repeat(np.arange(len(rivals)), np.diff(signal.offsets))

    def least_among_rivals(values: NDArray[np.float64]) -> NDArray[np.float64]:
        least = np.full(len(rivals), np.inf)
        np.minimum.at(least, rivals, values)
        return least[rivals]

    reach = np.where(
        signal.takes_channel, least_among_rivals(distance) + traces.CHANNEL_JITTER, np.inf
    )
    is_kept = signal.cells["merit"] <= reach[owners]
    energy = np.where(has_energy & (np.bincount(owners, is_kept, len(rivals)) > 0), energy, np.inf)
    is_kept &= (energy <= least_among_rivals(energy))[owners]
    counts = np.bincount(owners[is_kept], minlength=len(rivals))
    return Signal(offsets_of(counts), signal.cells[is_kept], signal.takes_channel)
