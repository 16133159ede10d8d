"""One spectrum from all the frames of a range of time, or from all the pixels of an image."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import arguments, schema
from tims2parquet.core.arguments import Range
from tims2parquet.core.arrays import arrow, numbers, positions_in, viewed
from tims2parquet.core.calibration import mz_from_index
from tims2parquet.core.traces import FRAME_KEYS
from tims2parquet.spectra.arrays import Spectra
from tims2parquet.spectra.centroiding import FWHM_IN_SIGMAS, TOF_RESOLUTION
from tims2parquet.spectra.data import SUM_PREFIX
from tims2parquet.spectra.peaks import find_peaks
from tims2parquet.spectra.pipeline import open_stream, stream_of
from tims2parquet.spectra.processing import SpectrumOptions, step
from tims2parquet.spectra.source import Source, is_among, scan_ranges
from tims2parquet.spectra.spectrum import Spectrum

# Peak lists are merged on a grid with this many bins to a peak's width.
_BINS_A_WIDTH = 8
_QUADRUPOLE_WIDTH, _CHANNEL_WIDTH = 0.4, 0.02
_PLACE = ("x", "y", "spot", "region", "stage_x", "stage_y")
_ISOLATION = ("precursor_mz", "precursor_charge", "isolation_mz", "isolation_width")


@dataclass(frozen=True)
class Region:
    """What to sum. The fields are arguments of `Dataset.summed_spectrum`."""

    rt: Range | None = None
    mobility: Range | None = None
    background: Range | None = None
    ms_level: int | None = None
    polarity: str | None = None
    precursor: float | None = None

    def __post_init__(self) -> None:
        for name in ("rt", "mobility", "background"):
            object.__setattr__(self, name, arguments.bounds(name, getattr(self, name)))
        object.__setattr__(self, "ms_level", arguments.level(self.ms_level))
        if self.polarity not in (None, "+", "-"):
            raise arguments.refusal("polarity", self.polarity, 'Use "+" or "-"')
        if self.precursor is not None:
            object.__setattr__(self, "precursor", arguments.size("precursor", self.precursor))


def summed_spectrum(source: Source, region: Region, centroid: bool, threads: int) -> Spectrum:
    """`source` has all the spectra of a run."""
    if region.mobility and source.run_row["mobility_unit"] is None:
        raise source.refusal("has no ion mobility. Leave out the mobility range.")
    rows = positions_in(source.axes.frame_ids, viewed(source.spectra["frame"]))
    is_alike = _alike(source, rows, region)
    signal = np.flatnonzero(is_alike & _within(source, region.rt))
    (frame,) = source.frames.take(arrow(rows[signal[len(signal) // 2, None]])).to_pylist()
    axis = _Samples(frame) if frame["mz_model"] else _Lists(frame, source.is_quadrupole)
    totals = _Totals()
    is_incomplete = _add(source.only(signal), region, axis, totals, 0, threads)
    share = 0.0
    if region.background:
        blank = np.flatnonzero(is_alike & _within(source, region.background))
        if not len(blank):
            raise source.refusal(f"has no such spectra in the background range. {_span(source)}")
        is_incomplete |= _add(source.only(blank), region, axis, totals, 1, threads)
        share = len(signal) / len(blank)
    mz, intensity, tof = axis.finished(totals, share)

    row = _shared_row(source.spectra.take(arrow(signal)), region) | {"incomplete": is_incomplete}
    frame = axis.frame | dict.fromkeys(_PLACE if len(signal) > 1 else ())
    frame |= {"rt": row["rt"], "tic": float(intensity.sum())}
    times = viewed(source.spectra["rt"])[signal]
    span = {"first_scan_time": float(times.min()), "last_scan_time": float(times.max())}
    steps = [step("data processing action", spectra_summed=len(signal), **span)]
    if region.background:
        lower, upper = region.background
        steps.append(step("baseline reduction", background_from=lower, background_to=upper))
    found = Spectrum(
        source.run, mz, intensity, None, tof, frame["representation"], row, frame, source.run_row
    )
    found = replace(found, processing=tuple(steps))
    if centroid:
        (batch,) = stream_of(found, SpectrumOptions(centroid=True)).batches(1)
        return next(iter(batch))
    return found


def _within(source: Source, rt: Range | None) -> NDArray[np.bool_]:
    (lower, upper), times = arguments.closed(rt), viewed(source.spectra["rt"])
    return (lower <= times) & (times <= upper)


def _span(source: Source) -> str:
    times = viewed(source.spectra["rt"])
    return f"Its spectra run from {times.min(initial=np.inf):g} to {times.max(initial=0):g} s."


def _alike(source: Source, rows: NDArray[np.int64], region: Region) -> NDArray[np.bool_]:
    """The spectra of the one kind that is summed, at any time."""
    spectra, in_range = source.spectra, _within(source, region.rt)
    levels = viewed(spectra["ms_level"])
    level = region.ms_level or (2 if region.precursor else levels[in_range].min(initial=2))
    is_alike = levels == level
    if region.polarity:
        is_alike &= is_among(spectra["polarity"], region.polarity)
    if region.precursor:
        centres = numbers(spectra["isolation_mz"], np.float64, null=np.nan)
        widths = numbers(spectra["isolation_width"], np.float64, null=1)
        is_alike &= np.abs(centres - region.precursor) <= np.where(widths > 0, widths, 1) / 2
    if not (is_alike & in_range).any():
        raise source.refusal(f"has no MS{level} spectra that match. {_span(source)}")
    kinds = source.frames.select(FRAME_KEYS)
    counts = Counter(
        tuple(kind.values()) for kind in kinds.take(arrow(rows[is_alike & in_range])).to_pylist()
    )
    if len({polarity for polarity, _, _ in counts}) > 1:
        raise source.refusal('has both polarities there. Give a polarity, "+" or "-".')
    # A scan of a range says more than the chosen masses that were measured in turn with it.
    kind = max(counts, key=lambda each: (each[1] not in schema.TARGETED_SCAN_TYPES, counts[each]))
    for name, value in zip(FRAME_KEYS, kind, strict=True):
        if value is not None:
            is_alike &= is_among(kinds[name], value)[rows]
    return is_alike


def _shared_row(spectra: pa.Table, region: Region) -> dict[str, Any]:
    """The sum's row of `spectra`, with what its spectra have in common."""
    frames, row = viewed(spectra["frame"]), dict.fromkeys(schema.SPECTRA.names)
    for name in ("ms_level", "polarity", "collision_energy", "neutral_mass", *_ISOLATION):
        if len(values := spectra[name].unique()) == 1:
            row[name] = values[0].as_py()
    row["mobility_lower"], row["mobility_upper"] = region.mobility or (None, None)
    return row | {
        "spectrum": -1,
        "native_id": f"{SUM_PREFIX}{frames.min()}-{frames.max()}",
        "frame": int(frames[0]),
        "rt": float(viewed(spectra["rt"]).mean()),
        "precursor_mz": row["precursor_mz"] or region.precursor,
    }


class _Totals:
    """For each bin from `first` on: the signal, the background, and their moment in m/z."""

    def __init__(self) -> None:
        self.first, self.sums = 0, np.zeros((3, 0))

    def add(self, line: int, bins: NDArray[np.int64], weights: NDArray[np.float64]) -> None:
        if not len(bins):
            return
        lowest, size = int(bins.min()), self.sums.shape[1]
        sums, first = np.bincount(bins - lowest, weights), self.first if size else lowest
        room = max(first - lowest, 0), max(lowest + len(sums) - first - size, 0)
        if any(room):
            self.first, self.sums = first - room[0], np.pad(self.sums, ((0, 0), room))
        self.sums[line, lowest - self.first :][: len(sums)] += sums


class _Samples:
    """The axis of one frame. The points of others go to its nearest bin in m/z."""

    def __init__(self, frame: dict[str, Any]) -> None:
        self.frame = frame

    def _mz(self, index: NDArray[Any]) -> NDArray[np.float64]:
        values = index.astype(np.float64)
        mz_from_index(self.frame["mz_model"], self.frame["mz_parameters"], values)
        return values

    def bins(self, points: Spectra) -> NDArray[np.int64]:
        """By Newton's method, which needs one step unless the axes start at different times."""
        index = points.tof.astype(np.float64)
        for _ in range(8):
            here = self._mz(index)
            change = (points.mz - here) / (self._mz(index + 1) - here)
            index += change
            if np.abs(change).max(initial=0) < 10:
                break
        return np.rint(index).astype(np.int64)

    def finished(self, totals: _Totals, share: float) -> tuple[Any, Any, Any]:
        net = totals.sums[0] - share * totals.sums[1]
        kept = np.flatnonzero(net > 1e-9 * totals.sums[0])
        mz, before = self._mz(kept + totals.first), min(totals.first, 0)
        start, step, *others = self.frame["mz_parameters"]
        self.frame["mz_parameters"] = [start + before * step, step, *others]
        return mz, net[kept], (kept + totals.first - before).astype(np.int32)


class _Lists:
    """A fine grid on which peak lists are merged, as the points of a sparse profile are."""

    def __init__(self, frame: dict[str, Any], is_quadrupole: bool) -> None:
        self.frame, self._is_quadrupole = frame, is_quadrupole

    def bins(self, points: Spectra) -> NDArray[np.int64]:
        if self.frame["scan_type"] in schema.TARGETED_SCAN_TYPES:
            widths = points.mz / _CHANNEL_WIDTH
        elif self._is_quadrupole:
            widths = points.mz / _QUADRUPOLE_WIDTH
        else:
            widths = np.log(points.mz.clip(1)) * TOF_RESOLUTION
        return np.rint(widths * _BINS_A_WIDTH).astype(np.int64)

    def finished(self, totals: _Totals, share: float) -> tuple[Any, Any, Any]:
        bins = np.flatnonzero(totals.sums[:2].sum(axis=0) > 0)
        sums = totals.sums[:, bins]
        rule = np.array([[_BINS_A_WIDTH / FWHM_IN_SIGMAS, 0, FWHM_IN_SIGMAS, 1]])
        starts, _ = find_peaks(
            np.array([0, len(bins)]), bins.astype(np.int32), sums[0] + sums[1], rule
        )
        signal, background, moment = np.add.reduceat(sums, starts[:-1], axis=1)
        net = signal - share * background
        kept = np.flatnonzero(net > 1e-9 * signal)
        return moment[kept] / signal[kept], net[kept], np.full(len(kept), -1, np.int32)


def _add(
    source: Source,
    region: Region,
    axis: _Samples | _Lists,
    totals: _Totals,
    line: int,
    threads: int,
) -> bool:
    """Add the source's spectra to a line of the totals. Tells whether one was incomplete."""
    if region.mobility:
        source.selections = _narrowed(source, region.mobility)
    is_incomplete = False
    stream = open_stream(source, SpectrumOptions())
    for batch, bins in stream.map(lambda batch: (batch, axis.bins(batch.arrays)), threads):
        totals.add(line, bins, batch.arrays.intensity)
        if line == 0 and isinstance(axis, _Lists):
            totals.add(2, bins, batch.arrays.intensity * batch.arrays.mz)
        is_incomplete |= bool(numbers(batch.spectra["incomplete"], np.bool_).any())
    return is_incomplete


def _narrowed(source: Source, mobility: Range) -> pa.Table:
    """The selections, less their scans outside a range of mobility."""
    rows = positions_in(source.axes.frame_ids, viewed(source.selections["frame"]))
    counts = numbers(source.frames["scan_count"], np.int64)
    (lower, upper), inside = arguments.closed(mobility), np.zeros((len(counts), 2), np.int64)
    for row in np.unique(rows).tolist():
        values = source.axes.mobilities.at(np.full(counts[row], row), np.arange(counts[row]))
        if len(scans := np.flatnonzero((lower <= values) & (values <= upper))):
            inside[row] = scans[0], scans[-1] + 1
    begin, end = scan_ranges(source.selections)
    return schema.with_columns(
        source.selections,
        scan_begin=np.maximum(begin, inside[rows, 0]),
        scan_end=np.minimum(end, inside[rows, 1]),
    )
