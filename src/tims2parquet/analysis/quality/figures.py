"""The figures that one run gives by itself."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.analysis.quality.calibrants import CALIBRANTS, calibrant_figures
from tims2parquet.analysis.quality.survey import Survey, dropouts, readable_frames, survey_of
from tims2parquet.core.arrays import numbers, viewed
from tims2parquet.store.runs import StoredRun

_OF_RUN = ["acquired_at", "instrument_serial", "method", "acquisition", "polarities", "peak_count"]
_OF_RUN += ["spectrum_count", "ms1_spectra", "ms2_spectra", "skipped_frames"]
_FLIGHT_TUBE_TEMPERATURE = "TOF_DeviceTempCurrentValue1"


class RunFigures(NamedTuple):
    #: Columns of `qc`. Those that do not apply are absent.
    values: dict[str, Any]
    dropouts: list[tuple[float, float]]
    #: The first finding of each code, with the `count` of such findings.
    findings: list[dict[str, Any]]


def run_figures(run: StoredRun) -> RunFigures:
    frames, findings = readable_frames(run), _findings(run)
    survey = survey_of(run, frames)
    gaps, calibrants = dropouts(survey), calibrant_figures(run, frames)
    values = {"run": run.name} | {name: run.row[name] for name in _OF_RUN}
    values |= _signal(run, survey, gaps) | _precursors(run) | calibrants
    values |= _sensor("pressure", numbers(frames["pressure"], np.float64, null=np.nan))
    values |= _sensor("temperature", _temperatures(run))
    if errors := [calibrants[c.error_column] for c in CALIBRANTS if c.error_column in calibrants]:
        values["calibrant_error_ppm"] = float(np.median(errors))
    values["findings"] = [finding["code"] for finding in findings]
    return RunFigures(values, gaps, findings)


def _signal(run: StoredRun, survey: Survey, gaps: list[tuple[float, float]]) -> dict[str, Any]:
    values: dict[str, Any] = {"tic": float(survey.tic.sum())} if len(survey.tic) else {}
    if duration := (run.row["rt_upper"] or 0) - (run.row["rt_lower"] or 0):
        values["duration"] = duration
        if run.row["ms2_spectra"]:
            values["msms_rate"] = run.row["ms2_spectra"] / duration
    if survey.shows_spray:
        values |= {"dropouts": len(gaps), "dropout_seconds": sum((b - a for a, b in gaps), 0.0)}
    return values


def _precursors(run: StoredRun) -> dict[str, Any]:
    spectra = run.read("spectra", ["precursor_charge", "precursor_intensity"])
    charge = np.abs(numbers(spectra["precursor_charge"], np.int64))
    intensity = numbers(spectra["precursor_intensity"], np.float64)
    if not (is_picked := (charge > 0) | (intensity > 0)).any():
        return {}
    shares = np.bincount(charge[is_picked].clip(max=4), minlength=5) / is_picked.sum()
    names = ("unknown", "1", "2", "3", "4_up")
    values = {f"charge_{name}": share for name, share in zip(names, shares.tolist(), strict=True)}
    if intensity.any():
        values["precursor_intensity"] = float(np.median(intensity[intensity > 0]))
    return values | {"precursor_count": int(is_picked.sum())}


def _temperatures(run: StoredRun) -> NDArray[np.float64]:
    readings = [np.empty(0)]
    with run.open("properties") as file:
        # A long run has millions of properties, so they are read a part at a time.
        for group in range(file.metadata.num_row_groups):
            rows = file.read([group], ["name", "value"])
            names = rows["name"].combine_chunks().dictionary_encode()
            if _FLIGHT_TUBE_TEMPERATURE in (known := names.dictionary.to_pylist()):
                is_wanted = viewed(names.indices) == known.index(_FLIGHT_TUBE_TEMPERATURE)
                readings.append(numbers(rows["value"], np.float64, null=np.nan)[is_wanted])
    return np.concatenate(readings)


def _sensor(name: str, readings: NDArray[np.float64]) -> dict[str, float]:
    """A sensor that is off reads zero."""
    if not len(readings := readings[readings > 0]):
        return {}
    return {name: float(np.median(readings)), f"{name}_drift": float(np.ptp(readings))}


def _findings(run: StoredRun) -> list[dict[str, Any]]:
    by_code: dict[str, dict[str, Any]] = {}
    for finding in run.read("findings").to_pylist():
        by_code.setdefault(finding["code"], finding | {"count": 0})["count"] += 1
    return list(by_code.values())
