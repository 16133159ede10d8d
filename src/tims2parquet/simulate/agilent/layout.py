"""The layout of MSScan.bin, as a Q-TOF with schema 2.0 writes it."""

import struct
from typing import Any

import numpy as np

PROFILE_FORMAT, CENTROID_FORMAT = 1, 2
Q_TOF = 6

_BLOCKS = "SpectrumParamValues"
_TYPES = {
    "ScanRecordType": """
        ScanID:int ScanMethodID:int TimeSegmentID:int ScanTime:double MSLevel:short ScanType:int
        TIC:double BasePeakMZ:double BasePeakValue:double CalibrationID:short CycleNumber:int
        IonMode:int IonPolarity:short Fragmentor:float CollisionEnergy:float MzOfInterest:double
        MzIsolationWidth:float AbundanceLimit:double SamplingPeriod:double Threshold:double
        ChargeState:short ChromScaleFactor:float MassCalOffset:long ActualsOffset:long
        NumOfActualsPerScan:short DataDependentScanParamType:DataDependentScanParamType
        SpectrumParamValues:SpectrumParamsType""",
    "SpectrumParamsType": """
        SpectrumFormatID:short SpectrumOffset:long ByteCount:int PointCount:int
        UncompressedByteCount:int MinX:double MaxX:double MinY:double MaxY:double
        MeasuredNoise:double OneDataRangeDeltaYOffset:int""",
    "DataDependentScanParamType": "DDScanID:int DDScanID2:int DDScanID3:int",
}
_NUMBERS = {"short": "<i2", "int": "<i4", "long": "<i8", "float": "<f4", "double": "<f8"}
_COMPRESSIONS = {"lzf": 512, "run_length": 4096}


def file_header(tag: int) -> bytes:
    return struct.pack("<i64x", tag)


def _fields(type_name: str) -> list[list[str]]:
    return [field.split(":") for field in _TYPES[type_name].split()]


def record_type(blocks: int, type_name: str = "ScanRecordType") -> np.dtype[Any]:
    return np.dtype(
        [
            (name, _NUMBERS.get(kind) or record_type(blocks, kind), (blocks,) * (name == _BLOCKS))
            for name, kind in _fields(type_name)
        ]
    )


def schema_text() -> str:
    lines = ['<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" version="2.0">']
    for type_name in _TYPES:
        lines += [f'  <xs:complexType name="{type_name}">', "    <xs:sequence>"]
        for name, kind in _fields(type_name):
            prefix = "xs:" if kind in _NUMBERS else ""
            repeats = ' maxOccurs="unbounded"' if name == _BLOCKS else ""
            lines.append(f'      <xs:element name="{name}" type="{prefix}{kind}"{repeats} />')
        lines += ["    </xs:sequence>", "  </xs:complexType>"]
    return "\n".join([*lines, "</xs:schema>"])


def index_header(encoding: str, blocks: int) -> bytes:
    """Everything before the first record."""
    in_profile_file, in_peak_file, even, irregular = 2, 3, 1, 8
    flight_time, abundance = 7, 15
    int32, float32, float64 = 3, 5, 6
    every_value, start_and_step = 2, 3
    entry, array = struct.Struct("<5i"), struct.Struct("<iidii")
    table = (
        entry.pack(PROFILE_FORMAT, in_profile_file, _COMPRESSIONS[encoding], even, 2)
        + array.pack(1, flight_time, 1.0, float64, start_and_step)
        + array.pack(2, abundance, 1.0, int32, every_value)
        + entry.pack(CENTROID_FORMAT, in_peak_file, 0, irregular, 2)
        + array.pack(1, flight_time, 1.0, float64, every_value)
        + array.pack(2, abundance, 1.0, float32, every_value)
    )
    start, counts = file_header(0x101), struct.Struct("<6i")
    first_record = len(start) + counts.size + len(table)
    return start + counts.pack(2, Q_TOF, blocks, 2, 0, first_record) + table
