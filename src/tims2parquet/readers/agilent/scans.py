"""Runs without ion mobility, where each record is a frame and a spectrum."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import positions_in
from tims2parquet.readers.agilent.folder import Folder
from tims2parquet.readers.agilent.index import INDEX_FILE, Index
from tims2parquet.readers.agilent.plan import (
    Parts,
    Plan,
    choose_blocks,
    named,
    polarities,
    positive,
)
from tims2parquet.readers.agilent.records import Records
from tims2parquet.readers.agilent.storage import Storage
from tims2parquet.readers.text import prefixed

_SCAN_TYPES = {
    # Beside the ordinary full scan, high-resolution and total-ion scans.
    "full": (1, 4, 8),
    "sim": (2,),
    "mrm": (256,),
    "product_ion": (512,),
    "precursor_ion": (1024,),
    "neutral_loss": (2048,),
    "neutral_gain": (4096,),
}
_Q_TOF = 6
_ICP_SOURCE = 1024
_HIGHEST_LEVEL = 10
_PARENT_FIELD = "DataDependentScanParamType.DDScanID"
_MAPPED_FIELDS = {"ScanID", "ScanTime", "ScanMethodID", "IonPolarity", "TIC", "BasePeakValue"}
_MAPPED_FIELDS |= {_PARENT_FIELD, "ChargeState", "MzIsolationWidth"}


def plan_scans(folder: Folder, index: Index, storage: Storage) -> Plan:
    records = index.records
    records.require("MSLevel")
    ids, segments = records.unique_ids("ScanID"), records.labels("TimeSegmentID")
    peaks, centroids = choose_blocks(folder, index, storage)

    codes, levels = records.labels("ScanType", absent=1), records.labels("MSLevel")
    types = {name: np.isin(codes, known) for name, known in _SCAN_TYPES.items()}
    # ICP-MS scans call themselves MRM at level 2, whatever the instrument did.
    is_icp = records.labels("IonMode") == _ICP_SOURCE
    is_icp |= index.where(peaks, lambda each: each.has_channels)
    # Negative mode stores energies negated.
    energies = np.abs(records.reals("CollisionEnergy"))
    is_survey = types["full"] & (levels == 1) & (index.analyser == _Q_TOF)
    is_all_ions = _above_lowest(energies, is_survey, segments, records.labels("IonPolarity"))
    levels = np.select([is_icp, is_all_ions], [1, 2], levels)
    if ((levels < 1) | (levels > _HIGHEST_LEVEL)).any():
        raise folder.damaged(INDEX_FILE, f"a scan's MS level is outside 1 to {_HIGHEST_LEVEL}")
    scan_types = named({"icp": is_icp, "all_ions": is_all_ions} | types)
    if scan_types.null_count:
        message = f"{scan_types.null_count:,} scans have an unknown type, so no scan_type"
        folder.warn("unknown_scan_type", message)

    has_precursor = (types["mrm"] | types["product_ion"]) & ~is_icp
    has_neutral_mass = types["neutral_loss"] | types["neutral_gain"]
    return Plan(
        frames={
            "frame": ids,
            "rt": records.seconds("ScanTime"),
            "ms_level": levels,
            "polarity": polarities(records.labels("IonPolarity", absent=-1)),
            "scan_type": scan_types,
            "scan_method": records.labels("ScanMethodID"),
            "tic": records.reals("TIC"),
            "base_peak_intensity": records.reals("BasePeakValue"),
        },
        spectra={
            "native_id": prefixed("scanId=", ids),
            "collision_energy": np.where(levels > 1, energies, np.nan),
            "neutral_mass": positive(records.reals("MzOfInterest"), has_neutral_mass),
            **_precursors(records, ids, has_precursor),
        },
        parts={"peaks": Parts.one_each(peaks), "centroids": Parts.one_each(centroids)},
        leading=peaks,
        sample_counts=peaks["points"].astype(np.int64),
        calibration_ids=records.labels("CalibrationID", absent=1),
        records=records,
        mapped_fields=_MAPPED_FIELDS,
        segments=segments,
        ranges=_ranges(index, _groups(segments, levels)),
    )


def _precursors(
    records: Records, ids: NDArray[np.int32], applies: NDArray[np.bool_]
) -> dict[str, Any]:
    parents = records.labels(_PARENT_FIELD, absent=-1)
    # A scan without a parent names itself.
    has_parent = applies & (parents != ids) & (positions_in(ids, parents) >= 0)
    return {
        "precursor_mz": positive(records.reals("MzOfInterest"), applies),
        "precursor_charge": positive(np.abs(records.labels("ChargeState")), applies),
        "isolation_width": positive(records.reals("MzIsolationWidth"), applies),
        "parent_frame": np.where(has_parent, parents, np.nan),
    }


def _groups(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.int64]:
    """A number from 0 for each pair of labels."""
    return np.unique((first.astype(np.int64) << 32) + second, return_inverse=True)[1]


def _extreme(choose: np.ufunc, values: NDArray[np.float64], groups: NDArray[np.int64]) -> Any:
    """For each row, the least or greatest value in its group."""
    extremes = np.full(len(values), np.nan)
    choose.at(extremes, groups, values)
    return extremes[groups]


def _above_lowest(
    energies: NDArray[np.float64],
    is_survey: NDArray[np.bool_],
    segments: NDArray[np.int32],
    polarity_codes: NDArray[np.int32],
) -> NDArray[np.bool_]:
    """All Ions methods store every scan as MS1, and take turns between collision energies."""
    own = np.where(is_survey, energies, np.nan)
    return own > _extreme(np.fmin, own, _groups(segments, polarity_codes))


def _ranges(index: Index, groups: NDArray[np.int64]) -> NDArray[np.float64]:
    records = index.records
    stated = np.column_stack([records.reals(f"MeasuredMassRange{end}") for end in ("Min", "Max")])
    is_stated = stated[:, 1] > 0
    if is_stated.all():
        return stated
    # A TOF scan states only its first and last peak, by the default calibration. Those of all the
    # scans like it show what was measured.
    seen = []
    for field, choose, outward in (("MinX", np.fmin, np.floor), ("MaxX", np.fmax, np.ceil)):
        ends = np.array([records.reals(prefix + field) for prefix in index.block_prefixes])
        own = choose.reduce(np.where(ends > 0, ends, np.nan))
        seen.append(outward(_extreme(choose, own, groups)))
    return np.where(is_stated[:, None], stated, np.column_stack(seen))
