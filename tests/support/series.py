"""A simulated series of one method, with calibrants in every run and faults in three."""

from unittest.mock import patch

import numpy as np
from support.helpers import edit

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker
from tims2parquet.simulate.bruker import plan

#: m/z and 1/K0. The third calibrant, 1221.991, is left out of the spray.
CALIBRANTS = {622.028960: 0.9915, 922.009798: 1.1986}
DRIFTED, DROPOUT, WEAK = "run_06.d", "run_02.d", "run_04.d"
DRIFT_PPM, WEAK_SHARE, EMPTY_FRAMES = 8, 0.25, range(300, 380)
#: Text that would do harm in a page, in a formula or in a spreadsheet, if it did not stay text.
MARKUP = "</script><img src=x onerror=document.title='harmed'>$$x$$"
ODD_RUN = "=<b>&amp;'$$x$$.d"


def _with_calibrants(make_analytes):
    """An analyte that elutes again twice a second gives a steady signal."""

    def make(*arguments):
        analytes = make_analytes(*arguments)
        for k, (mz, mobility) in enumerate(CALIBRANTS.items()):
            rows = np.searchsorted(analytes.rt, np.arange(k / 4, analytes.rt[-1], 0.5))
            analytes.mz[rows], analytes.mobility[rows] = mz, mobility
            analytes.charge[rows], analytes.abundance[rows] = 1, 150
        return analytes

    return make


def simulate_series(folder, runs=8, peaks=300_000, last_name=ODD_RUN, operator=MARKUP):
    """Write `raw`, its dataset `out` and `samples.csv`, and give the simulated runs by name."""
    made, sheet = {}, ["run,condition,operator"]
    for number in range(runs):
        name = last_name if number == runs - 1 else f"run_{number:02}.d"
        empty = EMPTY_FRAMES if name == DROPOUT else ()
        with patch.object(plan, "make_analytes", _with_calibrants(plan.make_analytes)):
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
