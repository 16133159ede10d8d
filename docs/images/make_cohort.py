"""Draw cohort.png, the picture in analysis.md, from the simulated study."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import tims2parquet as t2p
from tims2parquet.simulate import simulate_cohort

PICTURE = Path(__file__).with_name("cohort.png")

with TemporaryDirectory() as folder:
    raw, out = Path(folder, "raw"), Path(folder, "out")
    analytes = simulate_cohort(raw, runs=8, peaks=4_000_000)[0].analytes
    t2p.convert(raw, out)
    best = np.argmax(analytes.abundance * analytes.responds * (abs(analytes.rt - 60) < 30))
    mz, rt = round(analytes.mz[best], 3), analytes.rt[best]
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[6, 5])
    with t2p.open_dataset(out, samples=raw / "samples.csv") as ds:
        t2p.plots.heatmap(ds, "control_dia_1", rt=(0, None), mz_range=(200, 1400), ax=left)
        t2p.plots.xic(ds, mz, rt=(rt - 15, rt + 15), color_by="condition", ax=right)
    left.set_title("One simulated diaPASEF run", loc="left", fontsize="medium")
    right.set_title(f"m/z {mz} in eight simulated runs", loc="left", fontsize="medium")
    figure.savefig(PICTURE, dpi=110)
Image.open(PICTURE).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
    PICTURE, optimize=True
)
