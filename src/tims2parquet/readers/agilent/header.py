"""What the XML files tell of a run, under the names of `runs`."""

from typing import Any
from xml.etree.ElementTree import Element

import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core import schema
from tims2parquet.readers.agilent.folder import Folder, text_of
from tims2parquet.readers.agilent.index import Index
from tims2parquet.readers.agilent.terms import VENDOR
from tims2parquet.readers.discovery import Kind

CONTENTS_FILE, DEVICES_FILE, SAMPLE_FILE = "Contents.xml", "Devices.xml", "sample_info.xml"

_ANALYSERS = {2: "quadrupole", 4: "TOF", 5: "triple quadrupole", 6: "Q-TOF"}
_SEPARATIONS = {"1": "none", "2": "GC", "3": "LC", "4": "CE"}
# An acquisition that the operator stopped is closed like one that ran to its end.
_IS_CLOSED = {"0": False, "1": False, "2": True, "3": True}
_IS_COMPLETED = {"-1": True, "true": True, "0": False, "false": False}
_STORES_SPECTRA = "8"
_ACQUISITIONS = {
    "sim": "SIM",
    "mrm": "MRM",
    "product_ion": "MS/MS",
    "precursor_ion": "precursor ion",
    "neutral_loss": "neutral loss",
    "neutral_gain": "neutral gain",
    "all_ions": "All Ions",
    "icp": "ICP-MS",
}


def sample_fields(folder: Folder) -> list[tuple[str, str | None]]:
    fields = folder.xml(SAMPLE_FILE).iter("Field")
    return [(text_of(field, "Name") or "", text_of(field, "Value")) for field in fields]


def describe(
    folder: Folder, index: Index, frames: pa.Table, mobilities: pa.Table
) -> dict[str, Any]:
    contents, sample = folder.xml(CONTENTS_FILE), dict(sample_fields(folder))
    device = _spectrometer(folder.xml(DEVICES_FILE))
    model = " ".join(filter(None, (text_of(device, "Name"), text_of(device, "ModelNumber"))))
    label = text_of(contents, "InstrumentName") or sample.get("InstrumentName")
    completed = _IS_COMPLETED.get((sample.get("RunCompletedFlag") or "").lower())
    used = set(pc.unique(frames["scan_type"]).to_pylist())
    modes = [mode for scan_type, mode in _ACQUISITIONS.items() if scan_type in used]
    if "full" in used and used & set(schema.TARGETED_SCAN_TYPES):
        modes.insert(0, "full scan")
    if "icp" in used and frames["scan_count"].null_count < len(frames):
        modes[modes.index("ICP-MS")] = "ICP-MS/MS"
    header: dict[str, Any] = {
        "vendor": VENDOR,
        "format": Kind.MASSHUNTER.value,
        "analyser": _ANALYSERS.get(index.analyser),
        "vendor_version": index.version,
        "acquisition": " + ".join(modes) or "MS1 only",
        "instrument": model or label,
        "instrument_serial": text_of(device, "SerialNumber"),
        "software": "MassHunter",
        "software_version": text_of(contents, "AcqSoftwareVersion"),
        "acquired_at_text": text_of(contents, "AcquiredTime") or sample.get("AcqTime"),
        "sample_name": sample.get("Sample Name"),
        "method": sample.get("Method"),
        "operator": sample.get("OperatorName"),
        "closed_properly": _IS_CLOSED.get(text_of(contents, "AcqStatus") or "", completed),
        "details": {
            "analyser": _ANALYSERS.get(index.analyser),
            "instrument_label": label,
            "separation": _SEPARATIONS.get(text_of(contents, "SeparationTechnique") or ""),
        },
    }
    if len(mobilities):
        header |= {
            "mobility_unit": schema.DRIFT_TIME_UNIT,
            "mobility_conversion": "drift period",
            "mobility_lower": 0.0,
            "mobility_upper": pc.max(mobilities["mobility"]).as_py(),
        }
    return header


def _spectrometer(devices: Element) -> Element:
    listed = devices.findall("Device")
    storing = [device for device in listed if text_of(device, "StoredDataType") == _STORES_SPECTRA]
    return [*storing, *listed, Element("Device")][0]
