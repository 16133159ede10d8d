"""The spectra of an Agilent run: one for each frame."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core import schema
from tims2parquet.core.arrays import scalar
from tims2parquet.readers.run import SpectrumIndex


def build_index(frames: pa.Table, columns: dict[str, Any]) -> SpectrumIndex:
    shared = {
        "spectrum": np.arange(len(frames)),
        "frame": frames["frame"],
        "isolation_mz": columns["precursor_mz"],
        "isolation_width": columns["isolation_width"],
        "collision_energy": columns["collision_energy"],
    }
    inherited = {name: frames[name] for name in ("rt", "ms_level", "polarity")}
    spectra = shared | columns | inherited | {"incomplete": np.zeros(len(frames), bool)}
    scans = {
        "scan_begin": pc.multiply(frames["scan_count"], scalar(0)),
        "scan_end": frames["scan_count"],
    }
    return SpectrumIndex(
        schema.build_table(schema.SPECTRA, spectra),
        schema.build_table(schema.SELECTIONS, shared | scans),
    )
