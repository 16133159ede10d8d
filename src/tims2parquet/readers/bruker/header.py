"""What `GlobalMetadata` tells of a run, under the names of `runs`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.readers.bruker.frames import ALL_IONS, DDA_PASEF, DIA_PASEF, MS1, MSMS, PRM_PASEF
from tims2parquet.readers.bruker.terms import VENDOR
from tims2parquet.readers.discovery import Kind
from tims2parquet.readers.text import to_number

_RENAMED = {
    "InstrumentName": "instrument",
    "InstrumentSerialNumber": "instrument_serial",
    "AcquisitionSoftware": "software",
    "AcquisitionSoftwareVersion": "software_version",
    "AcquisitionDateTime": "acquired_at_text",
    "SampleName": "sample_name",
    "MethodName": "method",
    "OperatorName": "operator",
}
_ACQUISITIONS = {
    DDA_PASEF: "DDA-PASEF",
    DIA_PASEF: "DIA-PASEF",
    PRM_PASEF: "PRM-PASEF",
    MSMS: "MS/MS",
    ALL_IONS: "All Ions",
}


def describe(
    settings: dict[str, str], kind: Kind, msms_types: NDArray[np.float64]
) -> dict[str, Any]:
    modes = [_ACQUISITIONS.get(code, "other") for code in np.unique(msms_types) if code != MS1]
    version = (settings.get(f"SchemaVersion{part}", "?") for part in ("Major", "Minor"))
    closed = settings.get("ClosedProperly")
    header: dict[str, Any] = {
        "vendor": VENDOR,
        "analyser": "Q-TOF",
        "format": kind.value,
        "vendor_version": ".".join(version),
        "acquisition": " + ".join(dict.fromkeys(modes)) or "MS1 only",
        "closed_properly": None if closed is None else closed == "1",
        **{ours: settings.get(theirs) or None for theirs, ours in _RENAMED.items()},
    }
    if kind is Kind.TDF:
        header["mobility_unit"] = schema.INVERSE_K0_UNIT
        for end in ("Lower", "Upper"):
            bound = to_number(settings.get(f"OneOverK0AcqRange{end}"))
            header[f"mobility_{end.lower()}"] = None if np.isnan(bound) else bound
    return header
