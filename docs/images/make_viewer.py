"""Take viewer.png, on a simulated cohort. Needs the `test` extra and Chromium."""

import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import tims2parquet as t2p
from tims2parquet.simulate import simulate_cohort

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "tests"))
from support.browsing import LAPTOP, chromium, settled, viewer  # noqa: E402

with TemporaryDirectory() as scratch, chromium() as browser:
    raw, out = Path(scratch, "raw"), Path(scratch, "simulated")
    runs = simulate_cohort(raw, runs=8, peaks=20_000_000)
    t2p.convert(raw, out)
    analytes = runs[0].analytes
    is_early = analytes.rt < 0.9 * min(run.frames["time"][-1] for run in runs)
    strongest = (analytes.abundance * is_early * analytes.responds).argsort()[-3]
    shown = [run.path.name for run in runs[:4]]
    trace = t2p.open_dataset(out).xic(analytes.mz[strongest], runs=shown[3]).sort_by("intensity")
    query = "".join(f"runs={name}&" for name in shown)
    query += f"run={shown[3]}&trace=xic&mz={analytes.mz[strongest]:.4f}&frame={trace['frame'][-1]}"
    with viewer(out, "--samples", raw / "samples.csv") as (address, _):
        page = browser.new_page(viewport=LAPTOP)
        page.goto(f"{address}?{query}")
        settled(page)
        page.wait_for_timeout(1000)
        Image.open(BytesIO(page.screenshot())).save(HERE / "viewer.png", optimize=True)
