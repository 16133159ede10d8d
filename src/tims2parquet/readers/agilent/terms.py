"""The PSI-MS terms for Agilent's files, instruments and software."""

from typing import Any

from tims2parquet.core.vocabulary import Origin

VENDOR = "Agilent"
TERMS = {
    "Agilent MassHunter format": "MS:1001509",
    "Agilent MassHunter nativeID format": "MS:1001508",
    "Agilent instrument model": "MS:1000490",
    "MassHunter Data Acquisition": "MS:1000678",
}


def origin(run_row: dict[str, Any], native_id: str) -> Origin:
    return Origin(
        TERMS["Agilent MassHunter format"],
        TERMS["Agilent MassHunter nativeID format"] if native_id.startswith("scanId=") else None,
        TERMS["Agilent instrument model"],
        TERMS["MassHunter Data Acquisition"],
    )
