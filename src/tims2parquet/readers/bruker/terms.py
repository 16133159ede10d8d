"""The PSI-MS terms for Bruker's files, instruments and software."""

from typing import Any

from tims2parquet.core.vocabulary import Origin

VENDOR = "Bruker"
TERMS = {
    "Bruker TDF format": "MS:1002817",
    "Bruker TSF format": "MS:1003282",
    "Bruker TSF nativeID format": "MS:1003283",
    "Bruker Daltonics timsTOF series": "MS:1003123",
    "timsTOF": "MS:1003229",
    "timsTOF Pro": "MS:1003005",
    "timsTOF Pro 2": "MS:1003230",
    "timsTOF fleX": "MS:1003124",
    "timsTOF SCP": "MS:1003231",
    "timsTOF HT": "MS:1003404",
    "timsTOF Ultra": "MS:1003383",
    "timsTOF Ultra 2": "MS:1003412",
    "timsTOF fleX MALDI-2": "MS:1003397",
    "timsMetabo": "MS:1003479",
    "timsUltra AIP": "MS:1003480",
    "timsOmni": "MS:1003481",
    "Bruker software": "MS:1000692",
}

_MODELS = {name.lower(): term for name, term in TERMS.items() if name.startswith("tims")}


def origin(run_row: dict[str, Any], native_id: str) -> Origin:
    is_tsf, model = run_row["format"] == "TSF", (run_row["instrument"] or "").strip().lower()
    return Origin(
        TERMS["Bruker TSF format" if is_tsf else "Bruker TDF format"],
        TERMS["Bruker TSF nativeID format"] if is_tsf else None,
        _MODELS.get(model, TERMS["Bruker Daltonics timsTOF series"]),
        TERMS["Bruker software"],
        scales_counts=not is_tsf,
    )
