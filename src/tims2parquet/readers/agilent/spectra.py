"""The spectra of an Agilent run: one for each frame, or for each precursor of ICP-MS/MS."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, numbers, ranges, scalar
from tims2parquet.readers.agilent.channels import Channels
from tims2parquet.readers.run import SpectrumIndex
from tims2parquet.readers.text import prefixed


def build_index(
    frames: pa.Table, of_frames: dict[str, Any], channels: Channels, precursors: NDArray[np.int64]
) -> SpectrumIndex:
    """`precursors` counts those of each ICP-MS/MS frame, and is 0 for other frames."""
    counts = precursors.clip(1)
    rows, places = np.repeat(np.arange(len(frames)), counts), ranges(counts * 0, counts)
    is_tandem = precursors[rows] > 0
    frames = frames.select(["frame", "rt", "ms_level", "polarity", "scan_count"]).take(arrow(rows))
    columns = {
        name: values.take(rows if isinstance(values, np.ndarray) else arrow(rows))
        for name, values in of_frames.items()
    }
    if is_tandem.any():
        columns["precursor_mz"][is_tandem] = channels.precursors(rows[is_tandem], places[is_tandem])
        parts = (
            prefixed("frame=", numbers(frames["frame"], np.int32)),
            prefixed("selection=", places + 1),
        )
        names = pc.binary_join_element_wise(*parts, scalar(" "))
        columns["native_id"] = pc.if_else(arrow(is_tandem), names, columns["native_id"])
    shared = {
        "spectrum": np.arange(len(frames)),
        "frame": frames["frame"],
        "isolation_mz": columns["precursor_mz"],
        "isolation_width": columns["isolation_width"],
        "collision_energy": columns["collision_energy"],
    }
    inherited = {name: frames[name] for name in ("rt", "ms_level", "polarity")}
    spectra = shared | columns | inherited | {"incomplete": np.zeros(len(frames), bool)}
    ends = np.where(is_tandem, places + 1, numbers(frames["scan_count"], np.float64, null=np.nan))
    scans = {"scan_begin": np.where(np.isnan(ends), np.nan, places), "scan_end": ends}
    return SpectrumIndex(
        schema.build_table(schema.SPECTRA, spectra),
        schema.build_table(schema.SELECTIONS, shared | scans),
    )
