"""Ion-mobility runs: a frame has a record for each occupied drift bin, and one for their sum."""

import struct
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, offsets_of, positions_in
from tims2parquet.core.limits import MAX_SCANS_PER_FRAME
from tims2parquet.errors import CorruptDataError
from tims2parquet.readers.agilent.folder import FILE_HEADER_BYTES, Folder, number_of
from tims2parquet.readers.agilent.index import INDEX_FILE, Blocks, Index, no_blocks
from tims2parquet.readers.agilent.plan import (
    Parts,
    Plan,
    choose_blocks,
    named,
    polarities,
    positive,
)
from tims2parquet.readers.agilent.records import Records, read_layout
from tims2parquet.readers.agilent.storage import Storage
from tims2parquet.readers.text import prefixed, to_number

METHODS_FILE, _FRAMES_FILE = "IMSFrameMeth.xml", "IMSFrame.bin"

_SUM_BIN = 0
_HIGH_ENERGY = 2
_RAMPED_ENERGY = 2
_MULTIPLEXED_GATE, _NOT_DEMULTIPLEXED = 2, 1
_FIRST_RECORD = struct.Struct("<4xi")
_MOST_DRIFT_PERIODS = 256
_MAPPED_FIELDS = {"FrameId", "FrameScanTime", "FrameMethodId", "FrameTic", "FrameBaseAbund"}


class _Methods:
    """The settings of each frame's method."""

    def __init__(self, folder: Folder, ids: NDArray[np.int32]) -> None:
        self._methods = list(folder.required_xml(METHODS_FILE).iter("FrameMethod"))
        known = np.array([to_number(method.get("FrameMethId")) for method in self._methods])
        self._positions = positions_in(known, ids)

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        values = [number_of(method, name) for method in self._methods]
        return np.array([*values, np.nan])[self._positions]


def plan_frames(folder: Folder, index: Index, storage: Storage) -> Plan:
    frames = _read_frames(folder)
    ids, methods = frames.unique_ids("FrameId"), _Methods(folder, frames.labels("FrameMethodId"))
    order, owners = _arrange(folder, index.records, ids)
    peaks, centroids = (blocks[order] for blocks in choose_blocks(folder, index, storage))
    bins = index.records.labels("DriftBin")[order]
    problems = _problems(frames, owners, bins)

    # The sum is left out, unless it is all that a frame has.
    is_sum, has_data = bins == _SUM_BIN, peaks["points"] != 0
    has_bins = np.bincount(owners[has_data & ~is_sum], minlength=len(ids)) > 0
    is_used = has_data & (is_sum != has_bins[owners])
    parts = Parts(peaks[is_used], np.bincount(owners[is_used], minlength=len(ids)))
    has_scans = has_bins | (parts.counts == 0)
    leading = _firsts(peaks, owners, is_used, len(ids))
    is_empty = parts.counts == 0
    leading[is_empty] = _firsts(peaks, owners, is_sum, len(ids))[is_empty]

    samples = np.nan_to_num(methods["MaxMsBin"] - methods["MinMsBin"] + 1).clip(0, 2**31)
    samples = np.where(is_empty, samples, 0).astype(np.int64)
    np.maximum.at(samples, owners, peaks["points"])
    stated_bins = np.nan_to_num(methods["MaxMsPerFrame"]).max(initial=0)
    last_bin = max(int(stated_bins), int(bins[bins < MAX_SCANS_PER_FRAME].max(initial=0)))
    scan_count = min(last_bin + 1, MAX_SCANS_PER_FRAME)
    is_timed = ~_multiplexed(folder, methods)
    curves = np.full(len(ids), np.nan)
    mobilities, curves[is_timed] = _drift_times(
        folder, methods["FrameDtPeriod"][is_timed], scan_count
    )

    isolated = positive(frames.reals("IsolationMz"), np.ones(len(ids), bool))
    is_isolated, is_high = isolated > 0, frames.labels("FragClass") == _HIGH_ENERGY
    is_msms = is_isolated | is_high
    widths = frames.reals("IsolationEndMz") - frames.reals("IsolationStartMz")
    step = methods["FrameMsXPeriod"]
    return Plan(
        frames={
            "frame": ids,
            "rt": frames.seconds("FrameScanTime"),
            "ms_level": np.where(is_msms, 2, 1),
            "polarity": polarities(methods["IonPolarity"]),
            "scan_type": named({"product_ion": is_isolated, "all_ions": is_high, "full": ~is_msms}),
            "scan_method": frames.labels("FrameMethodId"),
            "tic": np.where(is_empty, np.nan_to_num(tic := frames.reals("FrameTic")), tic),
            "base_peak_intensity": frames.reals("FrameBaseAbund").clip(0),
            "scan_count": np.where(has_scans, scan_count, np.nan),
            "mobility_calibration": np.where(has_scans, curves, np.nan),
            "mobility_factor": np.where(has_scans & is_timed, 1.0, np.nan),
        },
        spectra={
            "native_id": _native_ids(ids, owners, index.records.unique_ids("ScanID")[order]),
            "precursor_mz": isolated,
            "isolation_width": positive(widths, is_isolated),
            "collision_energy": np.where(is_msms, _energies(frames, methods), np.nan),
        },
        parts={
            "peaks": parts,
            "centroids": Parts.one_each(_firsts(centroids, owners, is_sum, len(ids))),
        },
        leading=leading,
        sample_counts=samples,
        calibration_ids=np.nan_to_num(methods["DefMassCalId"], nan=1).clip(0, 2**30).astype("i4"),
        records=frames,
        mapped_fields=_MAPPED_FIELDS,
        segments=frames.labels("TimeSegmentId"),
        ranges=np.full((len(ids), 2), np.nan),
        stated_axes=np.column_stack([methods["MinMsBin"] * step, step]),
        mobilities=mobilities,
        problems=problems,
    )


def _read_frames(folder: Folder) -> Records:
    try:
        with closing(folder.open(_FRAMES_FILE)) as file:
            layout = read_layout(folder, "IMSFrame.xsd", "FrameRecordType")
            (first,) = _FIRST_RECORD.unpack(file.read(FILE_HEADER_BYTES, _FIRST_RECORD.size))
            return Records(folder, file, first, layout)
    except CorruptDataError as error:
        raise folder.damaged(_FRAMES_FILE, error) from None


def _arrange(
    folder: Folder, records: Records, ids: NDArray[np.int32]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The records in the order of frame and drift bin, and the row of each one's frame."""
    records.require("FrameID")
    owners = positions_in(ids, records.labels("FrameID"))
    if orphans := (owners < 0).sum():
        message = f"{orphans:,} drift bins belong to frames that {_FRAMES_FILE} does not list"
        folder.warn("index_ends_early", f"{message}, and are left out")
    order = np.argsort((owners << 32) + records.labels("DriftBin").view(np.uint32), kind="stable")
    order = order[owners[order] >= 0]
    return order, owners[order]


def _problems(
    frames: Records, owners: NDArray[np.int64], bins: NDArray[np.int32]
) -> dict[int, str]:
    is_invalid = (bins < 0) | (bins >= MAX_SCANS_PER_FRAME)
    is_invalid[1:] |= (np.diff(owners) == 0) & (np.diff(bins) == 0)
    last_bins = np.zeros(frames.count, np.int32)
    np.maximum.at(last_bins, owners, bins)
    has_records = np.bincount(owners, minlength=frames.count) > 0
    is_lost = ~has_records & (frames.reals("FrameTic") > 0)
    # Where the index was cut short, its last frame has only some of its drift bins.
    is_lost[owners[-1:]] |= (last_bins < frames.labels("LastNonzeroDriftBin"))[owners[-1:]]
    return {
        **dict.fromkeys(np.flatnonzero(is_lost).tolist(), f"{INDEX_FILE} lacks its drift bins"),
        **dict.fromkeys(owners[is_invalid].tolist(), "its drift bins are impossible"),
    }


def _firsts(
    blocks: Blocks, owners: NDArray[np.int64], eligible: NDArray[np.bool_], count: int
) -> Blocks:
    """Each frame's first eligible block."""
    rows, positions = np.unique(owners[eligible], return_index=True)
    firsts = no_blocks(count)
    firsts[rows] = blocks[np.flatnonzero(eligible)[positions]]
    return firsts


def _multiplexed(folder: Folder, methods: _Methods) -> NDArray[np.bool_]:
    """In these frames the gate opened many times, so a drift bin mixes many drift times."""
    is_multiplexed = methods["ImsGateMode"] == _MULTIPLEXED_GATE
    is_multiplexed &= ~(methods["ImsMuxProcessing"] > _NOT_DEMULTIPLEXED)
    if count := is_multiplexed.sum():
        folder.warn(
            "multiplexed",
            f"{count:,} frames are multiplexed, so their drift bins are not drift times and their "
            "mobility is NULL; demultiplex the run first to get drift times",
        )
    return is_multiplexed


def _drift_times(
    folder: Folder, periods: NDArray[np.float64], scan_count: int
) -> tuple[pa.Table, NDArray[np.int64]]:
    """The `mobilities` table, and each frame's calibration in it."""
    distinct, positions = np.unique(periods, return_inverse=True)
    if len(distinct) > _MOST_DRIFT_PERIODS:
        raise folder.damaged(METHODS_FILE, f"it has over {_MOST_DRIFT_PERIODS} drift periods")
    if not ((distinct > 0) & np.isfinite(distinct * scan_count)).all():
        raise folder.damaged(METHODS_FILE, "it does not give every frame's drift period")
    scans = np.arange(scan_count)
    columns = {
        "mobility_calibration": np.repeat(np.arange(len(distinct)) + 1, scan_count),
        "scan": np.tile(scans, len(distinct)),
        "mobility": np.outer(distinct, scans - 1).ravel(),
    }
    return schema.build_table(schema.MOBILITIES, columns), positions + 1


def _energies(frames: Records, methods: _Methods) -> NDArray[np.float64]:
    """NaN where the energy is ramped with drift time; `metadata` has the ramp."""
    own = np.abs(frames.reals("FragEnergy"))
    fixed = np.where(own > 0, own, np.abs(methods["FragEnergy"]))
    return np.where(methods["FragEnergyMode"] == _RAMPED_ENERGY, np.nan, fixed)


def _native_ids(
    ids: NDArray[np.int32], owners: NDArray[np.int64], scan_ids: NDArray[np.int32]
) -> pa.Array:
    """A frame's spectrum is the one in its first record, which holds the sum."""
    counts = np.bincount(owners, minlength=len(ids))
    firsts = np.append(scan_ids, np.int32(0))[offsets_of(counts)[:-1]]
    return pc.if_else(arrow(counts > 0), prefixed("scanId=", firsts), prefixed("frame=", ids))
