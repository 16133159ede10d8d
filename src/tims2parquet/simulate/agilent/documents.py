"""The XML files of a simulated run."""

from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
from numpy.typing import NDArray

from tims2parquet.simulate.agilent.instrument import CORRECTION_POWERS, DEFAULT_CALIBRATION
from tims2parquet.simulate.agilent.layout import Q_TOF, schema_text
from tims2parquet.simulate.agilent.settings import AgilentSettings

CALIBRATION_ID = 1

_ACQUIRED_AT = "2026-01-05T09:00:00Z"


def write_documents(folder: Path, settings: AgilentSettings, times: NDArray[np.float64]) -> None:
    contents = _values(
        Version=4,
        AcquiredTime=_ACQUIRED_AT,
        AcqStatus=2,
        InstrumentName="Simulated Q-TOF",
        SeparationTechnique=3,
        TotalRunDuration=times[-1],
        AcqSoftwareVersion="tims2parquet simulator",
    )
    device = _values(
        Name="QTOF", ModelNumber="simulated", SerialNumber="SIM0001", Type=Q_TOF, StoredDataType=8
    )
    segment = _values(StartTime=times[0] / 60, EndTime=times[-1] / 60, NumOfScans=len(times))
    sample = {
        "Sample Name": settings.sample_name,
        "Method": "simulated.m",
        "Comment": "Simulated data: no sample was measured.",
        "OperatorName": "simulator",
        "AcqTime": _ACQUIRED_AT,
        "RunCompletedFlag": "True",
    }
    fields = [_tag("Field", _values(Name=name, Value=value)) for name, value in sample.items()]
    documents = {
        "MSScan.xsd": schema_text(),
        "Contents.xml": _tag("Contents", contents),
        "Devices.xml": _tag("Devices", _tag("Device", device, DeviceID=1)),
        "MSTS.xml": _tag("TimeSegments", _tag("TimeSegment", segment, TimeSegmentID=1)),
        "sample_info.xml": _tag("SampleInfo", "".join(fields)),
        "DefaultMassCal.xml": _default_calibration(),
    }
    for name, text in documents.items():
        (folder / name).write_bytes(f'<?xml version="1.0" encoding="utf-8"?>\n{text}'.encode())


def _default_calibration() -> str:
    values, mask = DEFAULT_CALIBRATION.stored_values(), sum(1 << p for p in CORRECTION_POWERS)
    steps = _step(1, "Traditional", 0, values[:2]) + _step(2, "Polynomial", mask, values[2:])
    calibration = _tag("DefaultCalibration", steps, DefaultCalibrationID=CALIBRATION_ID)
    return _tag("DefaultMassCalibration", _tag("DefaultCalibrations", calibration))


def _step(number: int, formula: str, mask: int, values: list[float]) -> str:
    described = _values(
        CalibrationTechnique="ExternalReference",
        CalibrationFormula=formula,
        NumberOfCoefficients=len(values),
        ValueUseFlags=mask,
    )
    listed = "".join(_tag("Value", repr(value), Number=k) for k, value in enumerate(values, 1))
    return _tag("Step", described + _tag("Values", listed), Number=number)


def _tag(name: str, content: str, **attributes: int) -> str:
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{listed}>{content}</{name}>\n"


def _values(**values: object) -> str:
    return "".join(_tag(name, escape(str(value))) for name, value in values.items())
