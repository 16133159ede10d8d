"""What tokens and exported files say of a spectrum. Operator, serial number, sample and paths
stay out.

Files describe many spectra at once (see `export.templates`): a number or a name in a row may then
stand for a whole column. It can be tested for None and for truth, halved, and given to `abs`.
"""

from typing import Any

import numpy as np

from tims2parquet import spectrl
from tims2parquet.core import schema
from tims2parquet.core.vocabulary import TERMS, Origin
from tims2parquet.readers.opening import origin_of, vendor_terms
from tims2parquet.spectra.data import SUM_PREFIX, SpectrumData
from tims2parquet.spectra.processing import step
from tims2parquet.spectrl import Param, ParamGroup, UserParam

Row = dict[str, Any]

#: The published name of every term that we use.
NAMES = {accession: name for name, accession in (TERMS | vendor_terms()).items()}

_KINDS = {
    "sim": "SIM spectrum",
    "mrm": "SRM spectrum",
    "precursor_ion": "precursor ion spectrum",
    "neutral_gain": "constant neutral gain spectrum",
    "neutral_loss": "constant neutral loss spectrum",
}
_POLARITIES = {"+": "positive scan", "-": "negative scan"}
_INVERSE_K0 = "volt-second per square centimeter"
_COUNTS = "number of detector counts"
CONVERSION = step("file format conversion")


def describe(spectrum: SpectrumData) -> spectrl.Spectrum:
    row, frame, run = spectrum.row, spectrum.frame_row, spectrum.run_row
    # A column answers for its first spectrum, and the ids of a run are of one style.
    origin = origin_of(run, row["native_id"])
    kind = _KINDS.get(
        frame["scan_type"], "MS1 spectrum" if row["ms_level"] == 1 else "MSn spectrum"
    )
    flags = _flags(kind, _POLARITIES.get(row["polarity"]), f"{spectrum.representation} spectrum")
    is_summed = frame["scan_count"] is not None and spectrum.mobility is None
    is_summed |= row["native_id"].startswith(SUM_PREFIX)
    return spectrl.Spectrum(
        _arrays(spectrum),
        id=row["native_id"],
        params=[*_valued(("ms level", row["ms_level"], None)), *flags, *_match(row)],
        user_params=[UserParam(text) for text in caveats(run, row["incomplete"])],
        scans=[_scan(row, frame, run)],
        scan_combination=TERMS["sum of spectra"] if is_summed else None,
        precursors=_precursors(row, run) if row["ms_level"] > 1 else [],
        source=spectrl.Source(
            [Param(term) for term in (origin.file_format, origin.id_format) if term],
            name=spectrum.run,
            spectrum_ref=row["native_id"],
        ),
        acquisition=spectrl.Acquisition(describe_instrument(run, origin)),
        processing=[CONVERSION, *spectrum.processing],
    )


def _flags(*names: str | None) -> list[Param]:
    return [Param(TERMS[name]) for name in names if name]


def _valued(*terms: tuple[str, Any, str | None]) -> list[Param]:
    """The terms, given as name, value and unit, whose value is known."""
    return [
        Param(TERMS[name], value, unit and TERMS[unit])
        for name, value, unit in terms
        if value is not None
    ]


def _match(row: Row) -> list[Param]:
    """What a search found in the spectrum, if its row was joined with that."""
    return _valued(
        ("proforma peptidoform ion notation", row.get("peptide"), None),
        ("PSM-level q-value", row.get("q_value"), None),
    ) + _flags("decoy peptide" if row.get("is_decoy") else None)


def _is_drift(run: Row) -> bool:
    return run["mobility_unit"] == schema.DRIFT_TIME_UNIT


def _arrays(spectrum: SpectrumData) -> dict[str, spectrl.Array]:
    arrays = {
        "mz": spectrl.Array(spectrum.mz, unit=TERMS["m/z"]),
        "intensity": spectrl.Array(spectrum.intensity, unit=TERMS[_COUNTS]),
    }
    if spectrum.mobility is not None and not np.isnan(spectrum.mobility).any():
        kind = "raw" if spectrum.representation == schema.PROFILE else "mean"
        name, unit = mobility_array(spectrum.run_row, kind)
        arrays[TERMS[name]] = spectrl.Array(spectrum.mobility, unit=TERMS[unit])
    return arrays


def mobility_array(run: Row, kind: str) -> tuple[str, str]:
    """The names of the "raw" or "mean" array of a run's mobility, and of its unit."""
    if _is_drift(run):
        return f"{kind} ion mobility drift time array", "millisecond"
    return f"{kind} inverse reduced ion mobility array", _INVERSE_K0


def caveats(run: Row, is_incomplete: bool = False) -> list[str]:
    """What a reader of the values should know."""
    applies = {
        "incomplete: a frame could not be read": is_incomplete,
        "approximate calibration": schema.APPROXIMATION in (run["mz_conversion"] or ""),
        "stored counts, not scaled by accumulation time": (
            run["stored_counts"] and origin_of(run, "").scales_counts
        ),
    }
    return [text for text in applies if applies[text]]


def _scan(row: Row, frame: Row, run: Row) -> spectrl.Scan:
    window = _valued(
        ("scan window lower limit", frame["mz_lower"], "m/z"),
        ("scan window upper limit", frame["mz_upper"], "m/z"),
    )
    unit = TERMS["millisecond" if _is_drift(run) else _INVERSE_K0]
    return spectrl.Scan(
        _valued(
            ("scan start time", row["rt"], "second"),
            ("analyzer scan offset", row["neutral_mass"], "m/z"),
            ("position x", frame["x"], None),
            ("position y", frame["y"], None),
        ),
        [
            UserParam(f"ion mobility {end} limit", row[f"mobility_{end}"], unit)
            for end in ("lower", "upper")
            if row[f"mobility_{end}"] is not None
        ]
        + ([UserParam("MALDI spot", frame["spot"])] if frame["spot"] else []),
        windows=[ParamGroup(window)] if window else [],
    )


def _precursors(row: Row, run: Row) -> list[spectrl.Precursor]:
    half_width = None if row["isolation_width"] is None else row["isolation_width"] / 2
    isolation = _valued(
        ("isolation window target m/z", row["isolation_mz"] or None, "m/z"),
        ("isolation window lower offset", half_width, "m/z"),
        ("isolation window upper offset", half_width, "m/z"),
    )
    ion = _valued(
        ("selected ion m/z", row["precursor_mz"] or None, "m/z"),
        ("charge state", row["precursor_charge"] or None, None),
        ("peak intensity", row["precursor_intensity"], _COUNTS),
        ("inverse reduced ion mobility", None if _is_drift(run) else row["mobility"], _INVERSE_K0),
        ("collisional cross sectional area", row["ccs"], "square angstrom"),
    )
    # Instruments store the cell's voltage, which is negative for negative ions.
    energy = None if row["collision_energy"] is None else abs(row["collision_energy"])
    activation = _flags("collision-induced dissociation")
    activation += _valued(("collision energy", energy, "electronvolt"))
    return [
        spectrl.Precursor(
            isolation_window=ParamGroup(isolation) if isolation else None,
            selected_ions=[ParamGroup(ion)] if ion else [],
            activation=ParamGroup(activation),
        )
    ]


def describe_instrument(run: Row, origin: Origin) -> spectrl.Instrument:
    return spectrl.Instrument(
        [Param(origin.instrument)],
        name=run["instrument"],
        software=spectrl.Software(
            [Param(origin.software)], name=run["software"], version=run["software_version"]
        ),
    )
