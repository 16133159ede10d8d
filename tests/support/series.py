"""A simulated series of one method, with calibrants in every run and faults in three."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from support.helpers import edit

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker
from tims2parquet.simulate.bruker import plan
from tims2parquet.simulate.bruker.sample import Analytes

#: m/z and 1/K0. The third calibrant, 1221.991, is left out of the spray.
CALIBRANTS = {622.028960: 0.9915, 922.009798: 1.1986}
DRIFTED, DROPOUT, WEAK = "run_06.d", "run_02.d", "run_04.d"
DRIFT_PPM, WEAK_SHARE, EMPTY_FRAMES = 8, 0.25, range(300, 380)
#: Text that would do harm in a page, in a formula or in a spreadsheet, if it did not stay text.
MARKUP = "</script><img src=x onerror=document.title='harmed'>$$x$$"
ODD_RUN = "=<b>&amp;'$$x$$.d"


@contextmanager
def _spraying_calibrants():
    """The sample's first analytes become the calibrants, and are there at all times."""
    make_analytes, ions_at_time = plan.make_analytes, Analytes.ions_at_time

    def make(*arguments):
        analytes, first = make_analytes(*arguments), slice(len(CALIBRANTS))
        analytes.mz[first], analytes.mobility[first] = zip(*CALIBRANTS.items(), strict=True)
        analytes.charge[first] = 1
        return analytes

    def ions(analytes, time):
        return np.where(np.isin(analytes.mz, list(CALIBRANTS)), 2000, ions_at_time(analytes, time))

    with (
        patch.object(plan, "make_analytes", make),
        patch.object(Analytes, "ions_at_time", ions),
        patch.object(Analytes, "eluting", lambda analytes, *_: slice(0, len(analytes))),
    ):
        yield


def simulate_series(folder, runs=8, peaks=300_000, last_name=ODD_RUN, operator=MARKUP):
    """Write `raw`, its dataset `out` and `samples.csv`, and give the simulated runs by name."""
    made, sheet = {}, ["run,condition,operator"]
    for number in range(runs):
        name = last_name if number == runs - 1 else f"run_{number:02}.d"
        empty = EMPTY_FRAMES if name == DROPOUT else ()
        with _spraying_calibrants():
            made[name] = run = simulate_bruker(
                folder / "raw" / name, peaks=peaks, frames=700, seed=number, empty_frames=empty
            )
        time = f"2024-03-01T{8 + number:02}:00:00.000+00:00"
        edit(
            run.path,
            f"UPDATE GlobalMetadata SET Value = '{time}' WHERE Key = 'AcquisitionDateTime'",
        )
        sheet.append(f"{name},{('control', 'treated')[number % 2]},{operator}")
    edit(made[DRIFTED].path, f"UPDATE MzCalibration SET C1 = C1 * {1 + DRIFT_PPM / 1e6}")
    edit(
        made[WEAK].path,
        f"UPDATE Frames SET AccumulationTime = AccumulationTime / {WEAK_SHARE}, "
        f"SummedIntensities = round(SummedIntensities * {WEAK_SHARE})",
    )
    (folder / "samples.csv").write_text("\n".join(sheet), "utf-8")
    t2p.convert(folder / "raw", folder / "out")
    return made


def standards_of(run):
    """A target list of four strong analytes that elute before the dropout."""
    analytes = run.analytes
    rows = np.argsort(-analytes.abundance * ((analytes.rt > 12) & (analytes.rt < 28)))[:4]
    return [{"name": f"standard {k}", "mz": analytes.mz[k], "rt (s)": analytes.rt[k]} for k in rows]


def write_identifications(folder, runs):
    """Runs of peptides in `out`, and `psms.csv` with the planted peptide of 30 precursors in each.

    The m/z in the file are 3 ppm too high. Its last ten rows of each run fail the 1% limit.
    """
    lines, rows = ["run,native_id,peptide,charge,q_value,precursor_mz"], []
    for number, name in enumerate(runs):
        run = simulate_bruker(
            folder / "raw" / name, peaks=600_000, frames=150, seed=number, peptides=True
        )
        for k, precursor in enumerate(np.sort(run.precursors, order="intensity")[::-1][:30]):
            analyte, q_value = (
                run.analytes[[precursor["analyte"]]],
                0.0001 * (k + 1) + 0.1 * (k >= 20),
            )
            row = name, f"precursor={precursor['id']}", analyte.peptide[0], analyte.charge[0]
            rows.append((*row, q_value, analyte.mz[0] * (1 + 3e-6)))
    (folder / "psms.csv").write_text(
        "\n".join([*lines, *(",".join(map(str, row)) for row in rows)])
    )
    t2p.convert(folder / "raw", folder / "out")
    return rows
