"""The chromatograms of an mzML file: the TIC, and each transition of MRM and SIM."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import numbers, viewed
from tims2parquet.core.traces import CHANNEL_JITTER
from tims2parquet.export.markup import element, term
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.pipeline import Stream
from tims2parquet.spectra.source import is_among

# A point of a transition is a row of numbers: first those that tell the transition, then its own.
_KEY_COLUMNS, _COLUMNS = 5, 7
_NO_ENERGY = -1.0


class Chromatogram(NamedTuple):
    id: str
    #: The XML that comes before the arrays.
    description: str
    rt: NDArray[np.float64]
    intensity: NDArray[np.float64]


def transition_points(batch: Batch, chosen: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each point of these spectra: Q1 (0 in SIM), m/z, polarity, energy, method, rt, intensity."""
    if not len(chosen):
        return np.zeros((0, _COLUMNS))
    batch = batch.take(chosen)
    spectra, polarity = batch.spectra, batch.spectra["polarity"]
    energy = np.abs(numbers(spectra["collision_energy"], np.float64, null=np.nan))
    q1, *others = (
        np.repeat(values, batch.arrays.counts)
        for values in (
            numbers(spectra["precursor_mz"], np.float64)
            * is_among(batch.frames["scan_type"], "mrm"),
            1.0 * is_among(polarity, "+") - is_among(polarity, "-"),
            np.nan_to_num(energy, nan=_NO_ENERGY),
            numbers(batch.frames["scan_method"], np.float64),
            viewed(spectra["rt"]),
        )
    )
    return np.column_stack([q1, batch.arrays.mz, *others, batch.arrays.intensity])


def chromatograms(stream: Stream, points: NDArray[np.float64]) -> list[Chromatogram]:
    """The TIC is the one that the instrument recorded, in the frames that the file draws on."""
    rt, tic = viewed(stream.frames["rt"]), numbers(stream.frames["tic"], np.float64)
    order = np.argsort(rt, kind="stable")
    found = [Chromatogram("TIC", term("total ion current chromatogram"), rt[order], tic[order])]
    if len(points):
        points = points[np.lexsort(points[:, [1, 4, 3, 2, 0]].T)]
        steps = np.abs(np.diff(points[:, :_KEY_COLUMNS], axis=0))
        changes = np.flatnonzero((steps > [0, CHANNEL_JITTER, 0, 0, 0]).any(axis=1)) + 1
        seen: Counter[str] = Counter()
        for own in np.split(points, changes):
            trace = _transition(own)
            seen[trace.id] += 1
            repeat = f" repeat={seen[trace.id]}" * (seen[trace.id] > 1)
            found.append(trace._replace(id=trace.id + repeat))
    return found


def _transition(points: NDArray[np.float64]) -> Chromatogram:
    """Named as ProteoWizard does, with times in minutes, since Skyline reads those names."""
    # The instrument stores m/z in single precision, whose noise is no part of a name.
    q1, mz, polarity, energy = np.median(points[:, :4], axis=0).round(4).tolist()
    rt, intensity = points[np.argsort(points[:, _KEY_COLUMNS], stable=True), _KEY_COLUMNS:].T
    name = f"SRM SIC Q1={q1:.10g} Q3={mz:.10g}" if q1 else f"SIM SIC Q1={mz:.10g}"
    name = f"{'- ' * (polarity < 0)}{name} start={rt[0] / 60:.10g} end={rt[-1] / 60:.10g}"
    description = term(f"selected {'reaction' if q1 else 'ion'} monitoring chromatogram")
    if polarity:
        description += term("positive scan" if polarity > 0 else "negative scan")
    activation = term("collision-induced dissociation") if q1 else ""
    if q1 and energy != _NO_ENERGY:
        activation += term("collision energy", energy, "electronvolt")
    description += element("precursor", _window(q1 or mz) + element("activation", activation))
    description += element("product", _window(mz)) if q1 else ""
    return Chromatogram(name, description, rt, intensity)


def _window(mz: float) -> str:
    return element("isolationWindow", term("isolation window target m/z", mz, "m/z"))
