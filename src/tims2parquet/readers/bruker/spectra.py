"""Which spectra a Bruker run has, from its index alone. Built in bulk, a kind at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import (
    arrow,
    offsets_of,
    positions_in,
    ranges,
    scalar,
    split_by_weight,
)
from tims2parquet.core.mobility import ccs
from tims2parquet.readers.bruker.database import take
from tims2parquet.readers.bruker.frames import ALL_IONS, DDA_PASEF, DIA_PASEF, MS1, PRM_PASEF
from tims2parquet.readers.bruker.selections import RENAMED, Ranges, ScanRanges, is_range, subset
from tims2parquet.readers.run import SpectrumIndex
from tims2parquet.readers.text import prefixed

# Stepped methods have a few windows a frame and diagonal ones hundreds, one for each scan.
_MOST_STEPPED_WINDOWS = 64
_PART_SELECTIONS = 2**16
_SPECTRA_A_FRAME = 2
_ISOLATION = ("isolation_mz", "isolation_width")


class _Kind(NamedTuple):
    """The spectra of one kind, numbered from 0, and the selections that feed them."""

    #: The first selection of each spectrum, which gives its frame and isolation.
    firsts: Ranges
    columns: dict[str, Any]
    selections: Ranges
    owners: NDArray[np.int64]


def index_parts(source: ScanRanges, frames: pa.Table) -> Iterator[SpectrumIndex]:
    """The spectra that start in each stretch of frames. A long run has a million."""
    pasef_starts = _starting_rows(source.pasef, source.usable(source.pasef, DDA_PASEF))
    prm_starts = np.where(source.usable(source.prm, PRM_PASEF), source.prm["row"], -1)
    starts = np.concatenate([pasef_starts, prm_starts])
    weights = np.bincount(starts[starts >= 0], minlength=len(frames)) + _SPECTRA_A_FRAME
    count = 0
    for stretch in split_by_weight(weights, _PART_SELECTIONS):
        pasef, prm = (
            subset(table, (own >= stretch.start) & (own < stretch.stop))
            for table, own in ((source.pasef, pasef_starts), (source.prm, prm_starts))
        )
        rows = np.arange(stretch.start, stretch.stop)
        kinds = [
            _whole_frames(source, rows),
            _precursors(source, subset(pasef, ~np.isnan(pasef["owner"]))),
            _targets(source, subset(prm, ~np.isnan(prm["owner"]))),
            *(_unowned(source, subset(table, np.isnan(table["owner"]))) for table in (pasef, prm)),
            *_dia(source, rows),
        ]
        part = _merged(source, frames, kinds, count)
        count += len(part.spectra)
        yield part


def _starting_rows(pasef: Ranges, is_usable: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The frame in which each selection's spectrum starts; -1 where it has none."""
    rows = np.where(is_usable, pasef["row"], -1)
    is_owned = is_usable & ~np.isnan(pasef["owner"])
    _, first, owners = np.unique(pasef["owner"][is_owned], return_index=True, return_inverse=True)
    rows[is_owned] = rows[is_owned][first][owners]
    return rows


def _merged(source: ScanRanges, frames: pa.Table, kinds: list[_Kind], first: int) -> SpectrumIndex:
    """All kinds in the order of frame and scan, numbered from `first`."""
    rows, scans = (
        np.concatenate([k.firsts[name] for k in kinds]) for name in ("row", "scan_begin")
    )
    order = np.lexsort((scans, rows))
    spectra = pa.concat_tables(_spectra(kind, frames) for kind in kinds).take(arrow(order))

    bases = offsets_of([len(kind.firsts["row"]) for kind in kinds])
    owners = np.concatenate([kind.owners + base for kind, base in zip(kinds, bases, strict=False)])
    selections = {
        name: np.concatenate([kind.selections[name] for kind in kinds])
        for name in ("row", *RENAMED.values())
    }
    selections["spectrum"] = first + np.argsort(order)[owners]
    selections["frame"] = source.frames["Id"][selections.pop("row")]
    selections = subset(selections, np.argsort(selections["spectrum"], kind="stable"))
    return SpectrumIndex(
        schema.with_columns(spectra, spectrum=first + np.arange(len(spectra))),
        schema.build_table(schema.SELECTIONS, selections),
    )


def _spectra(kind: _Kind, frames: pa.Table) -> pa.Table:
    own_frames = frames.select(["frame", "rt", "ms_level", "polarity"]).take(
        arrow(kind.firsts["row"])
    )
    columns = {
        **dict(zip(own_frames.column_names, own_frames.columns, strict=True)),
        **{name: kind.firsts[name] for name in _ISOLATION},
        "collision_energy": _shared_energy(kind),
        "spectrum": np.arange(len(own_frames)),
        "incomplete": np.zeros(len(own_frames), bool),
    }
    return schema.build_table(schema.SPECTRA, columns | kind.columns)


def _shared_energy(kind: _Kind) -> NDArray[np.float64]:
    """Each spectrum's collision energy; NaN if its selections have several."""
    energies = kind.firsts["collision_energy"].copy()
    energies[kind.owners[kind.selections["collision_energy"] != energies[kind.owners]]] = np.nan
    return energies


def _one_each(selections: Ranges, columns: dict[str, Any]) -> _Kind:
    return _Kind(selections, columns, selections, np.arange(len(selections["row"])))


def _native_ids(**parts: NDArray[Any]) -> pa.Array:
    texts = [prefixed(f"{key}=", values) for key, values in parts.items()]
    return pc.binary_join_element_wise(*texts, scalar(" "))


def _all_scans(source: ScanRanges, rows: NDArray[np.int64]) -> Ranges:
    counts = source.scan_counts[rows]
    return {"row": rows, "scan_begin": counts * 0, "scan_end": counts}


def _known_charge(charge: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(charge == 0, np.nan, charge)


def _whole_frames(source: ScanRanges, rows: NDArray[np.int64]) -> _Kind:
    types, ids = source.frames["MsMsType"], source.frames["Id"]
    rows = rows[~np.isin(types[rows], (DDA_PASEF, DIA_PASEF, PRM_PASEF))]
    names = ["Frame", "Parent", "TriggerMass", "IsolationWidth", "PrecursorCharge"]
    stored = source.database.numbers("FrameMsMsInfo", [*names, "CollisionEnergy"])
    positions = np.where(types[rows] == MS1, -1, positions_in(stored["Frame"], ids[rows]))
    own = {name: take(values, positions) for name, values in stored.items()}
    for name in ("TriggerMass", "IsolationWidth", "PrecursorCharge"):
        own[name][types[rows] == ALL_IONS] = np.nan
    # Without a parent frame, the mass was set by the method and not measured.
    parent_rows = positions_in(ids, own["Parent"])
    measured = source.recalibrated(parent_rows.clip(0), own["TriggerMass"])
    selections = _all_scans(source, rows) | {
        "isolation_mz": own["TriggerMass"],
        "isolation_width": own["IsolationWidth"],
        "collision_energy": own["CollisionEnergy"],
    }
    columns = {
        "native_id": _native_ids(frame=ids[rows]),
        "precursor_mz": np.where(parent_rows < 0, own["TriggerMass"], measured),
        "precursor_charge": _known_charge(own["PrecursorCharge"]),
        "parent_frame": np.where(own["Parent"] > 0, own["Parent"], np.nan),
    }
    return _one_each(selections, columns)


def _precursors(source: ScanRanges, selections: Ranges) -> _Kind:
    ids, first, owners = np.unique(selections["owner"], return_index=True, return_inverse=True)
    firsts = subset(selections, first)
    own = source.precursors(ids)
    charge = _known_charge(own["Charge"])
    parent_rows = positions_in(source.frames["Id"], own["Parent"])
    measured_in = np.where(parent_rows < 0, firsts["row"], parent_rows)
    for name in ("MonoisotopicMz", "LargestPeakMz", "AverageMz"):
        own[name] = source.recalibrated(measured_in, own[name])
    mz = np.where(own["MonoisotopicMz"] > 0, own["MonoisotopicMz"], own["LargestPeakMz"])
    mobility = source.mobility_at(measured_in, own["ScanNumber"])
    columns = {
        "native_id": _native_ids(precursor=ids),
        "precursor": ids,
        "precursor_mz": mz,
        "precursor_charge": charge,
        "precursor_intensity": own["Intensity"],
        "monoisotopic_mz": own["MonoisotopicMz"],
        "largest_peak_mz": own["LargestPeakMz"],
        "average_mz": own["AverageMz"],
        "parent_frame": own["Parent"],
        "mobility": mobility,
        "ccs": ccs(mobility, mz, charge),
        **source.mobility_bounds(firsts["row"], firsts),
    }
    return _Kind(firsts, columns, selections, owners)


def _targets(source: ScanRanges, selections: Ranges) -> _Kind:
    pairs = np.stack([selections["parent"], selections["owner"]], axis=1)
    _, first, owners = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    firsts = subset(selections, first)
    names = ["Id", "OneOverK0", "MonoisotopicMz", "Charge"]
    stored = source.database.numbers("PrmTargets", names, "Id")
    positions = positions_in(stored["Id"], firsts["owner"])
    own = {name: take(values, positions) for name, values in stored.items()}
    labels = source.database.rows("PrmTargets", ["ExternalId", "Description"], "Id")
    texts = [str(external or description or "") or None for external, description in labels]
    charge = _known_charge(own["Charge"])
    columns = {
        "native_id": _native_ids(frame=firsts["parent"], target=firsts["owner"]),
        "target": firsts["owner"],
        "target_name": arrow(texts, pa.string()).take(arrow(positions, mask=positions < 0)),
        "precursor_mz": own["MonoisotopicMz"],
        "monoisotopic_mz": own["MonoisotopicMz"],
        "precursor_charge": charge,
        "mobility": own["OneOverK0"],
        "ccs": ccs(own["OneOverK0"], own["MonoisotopicMz"], charge),
        **source.mobility_bounds(firsts["row"], firsts),
    }
    return _Kind(firsts, columns, selections, owners.ravel())


def _unowned(source: ScanRanges, selections: Ranges) -> _Kind:
    ids = _native_ids(frame=selections["parent"], selection=selections["number"])
    bounds = source.mobility_bounds(selections["row"], selections)
    return _one_each(selections, {"native_id": ids, **bounds})


def _dia(source: ScanRanges, rows: NDArray[np.int64]) -> tuple[_Kind, _Kind]:
    windows = subset(source.windows, is_range(source.windows))
    groups, starts, counts = np.unique(windows["parent"], return_index=True, return_counts=True)
    group_of_row = positions_in(groups, source.window_groups)
    rows = rows[group_of_row[rows] >= 0]
    is_diagonal = counts[group_of_row[rows]] > _MOST_STEPPED_WINDOWS

    own_groups = group_of_row[rows[~is_diagonal]]
    stepped = subset(windows, ranges(starts[own_groups], counts[own_groups]))
    stepped["row"] = np.repeat(rows[~is_diagonal], counts[own_groups])
    stepped_columns = {
        "native_id": _native_ids(
            frame=source.frames["Id"][stepped["row"]], window=stepped["number"]
        ),
        "window_group": stepped["parent"],
        "window_number": stepped["number"],
        **source.mobility_bounds(stepped["row"], stepped),
    }

    rows = rows[is_diagonal]
    diagonal = _all_scans(source, rows) | subset(_envelopes(windows, starts), group_of_row[rows])
    diagonal_columns = {
        "native_id": _native_ids(frame=source.frames["Id"][rows]),
        "window_group": source.window_groups[rows],
        **source.mobility_bounds(rows, diagonal),
    }
    return _one_each(stepped, stepped_columns), _one_each(diagonal, diagonal_columns)


def _envelopes(windows: Ranges, starts: NDArray[np.int64]) -> Ranges:
    """For each group, one window that covers all of its own, with their energy if they agree."""
    half_width, energy = windows["isolation_width"] / 2, windows["collision_energy"]
    lower = np.minimum.reduceat(windows["isolation_mz"] - half_width, starts)
    upper = np.maximum.reduceat(windows["isolation_mz"] + half_width, starts)
    is_constant = np.minimum.reduceat(energy, starts) == np.maximum.reduceat(energy, starts)
    return {
        "isolation_mz": (lower + upper) / 2,
        "isolation_width": upper - lower,
        "collision_energy": np.where(is_constant, energy[starts], np.nan),
    }
