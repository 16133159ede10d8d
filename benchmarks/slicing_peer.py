"""Each transition's summed intensity in AlphaTims: `python slicing_peer.py run.d targets.csv`.

It prints the seconds of loading and of slicing. The first slice, which compiles, is left out.
"""

import csv
import sys
import time
from pathlib import Path

from alphatims.bruker import TimsTOF

PPM = 20


def intensity(run: TimsTOF, target: dict[str, str]) -> float:
    precursor, mz, start, end = (
        float(target[name]) for name in ("precursor_mz", "product_mz", "rt_lower", "rt_upper")
    )
    reach = mz * PPM / 1e6
    points = run[start:end, :, precursor, mz - reach : mz + reach, "raw"]
    return run.intensity_values[points].sum()


if __name__ == "__main__":
    with Path(sys.argv[2]).open() as file:
        targets = list(csv.DictReader(file))
    begin = time.perf_counter()
    loaded = TimsTOF(sys.argv[1])
    loading = time.perf_counter() - begin
    intensity(loaded, targets[0])
    begin = time.perf_counter()
    for each in targets:
        intensity(loaded, each)
    print(loading, time.perf_counter() - begin)
