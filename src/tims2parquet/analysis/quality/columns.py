"""The figures of `qc`: what each is called, and how far it may differ from run to run."""

from typing import NamedTuple

import pyarrow as pa

from tims2parquet.analysis.quality.calibrants import CALIBRANTS


class Figure(NamedTuple):
    label: str
    #: A format for `str.format`, with the unit.
    form: str
    #: The least difference from the usual value that matters. Without one it is not compared.
    tolerance: float | None = None
    #: Whether the tolerance is a factor, as it is for amounts.
    is_amount: bool = False

    def spelled(self, value: float) -> str:
        return self.form.format(value)


_COUNT, _PPM, _SHARE = "{:,.0f}", "{:+z.1f} ppm", "{:.0%}"
FIGURES = {
    "duration": Figure("Duration", "{:,.0f} s", 1.15, True),
    "tic": Figure("Total ion current", "{:.3g}", 2, True),
    "peak_count": Figure("Number of peaks", _COUNT, 2, True),
    "spectrum_count": Figure("Number of spectra", _COUNT),
    "ms1_spectra": Figure("MS1 spectra", _COUNT),
    "ms2_spectra": Figure("MS/MS spectra", _COUNT),
    "msms_rate": Figure("MS/MS rate", "{:.1f} Hz", 1.5, True),
    "precursor_count": Figure("Number of precursors", _COUNT),
    "precursor_intensity": Figure("Median precursor intensity", _COUNT, 2, True),
    "charge_1": Figure("Share of charge 1", _SHARE, 0.15),
    "charge_2": Figure("Share of charge 2", _SHARE, 0.15),
    "charge_3": Figure("Share of charge 3", _SHARE),
    "charge_4_up": Figure("Share of charge 4 and up", _SHARE),
    "charge_unknown": Figure("Share of unknown charge", _SHARE),
    "dropouts": Figure("Spray dropouts", _COUNT),
    "dropout_seconds": Figure("Time without spray", "{:.1f} s"),
    "calibrant_error_ppm": Figure("Mass error of the calibrants", _PPM, 4),
    **{c.error_column: Figure(f"Mass error of {c.mz:.3f}", _PPM) for c in CALIBRANTS},
    **{c.mobility_column: Figure(f"1/K0 of {c.mz:.3f}", "{:.4f}", 0.015) for c in CALIBRANTS},
    "pressure": Figure("Tunnel pressure", "{:.3f} mbar", 0.1),
    "pressure_drift": Figure("Pressure drift", "{:.4f} mbar", 0.05),
    "temperature": Figure("Flight tube temperature", "{:.2f} °C"),
    "temperature_drift": Figure("Temperature drift", "{:.3f} °C", 0.5),
    "skipped_frames": Figure("Skipped frames", _COUNT),
    "targets_found": Figure("Number of standards found", _COUNT, 1.3, True),
    "target_area_ratio": Figure("Relative area of the standards", "{:.2f}", 2, True),
    "target_rt_shift": Figure("Time shift of the standards", "{:+z.1f} s", 15),
    "target_error_ppm": Figure("Mass error of the standards", _PPM, 4),
    "psm_count": Figure("Number of identifications", _COUNT, 1.5, True),
    "peptide_count": Figure("Number of peptides", _COUNT),
    "psm_error_ppm": Figure("Mass error of the identifications", _PPM, 4),
}
MASS_ERRORS = ("calibrant_error_ppm", "target_error_ppm", "psm_error_ppm")
#: Runs that agree in these are compared with each other.
METHOD_KEYS = ("instrument_serial", "method", "acquisition", "polarities")

_WHOLE = {name for name, each in FIGURES.items() if each.form == _COUNT} - {"precursor_intensity"}
QC = pa.schema(
    {"run": pa.string(), "acquired_at": pa.timestamp("us")}
    | dict.fromkeys(METHOD_KEYS, pa.string())
    | {name: pa.int64() if name in _WHOLE else pa.float64() for name in FIGURES}
    | dict.fromkeys(["findings", "flags", "reasons"], pa.list_(pa.string()))
)
