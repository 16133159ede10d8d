"""Time tims2parquet beside its peers, and print a Markdown table.

Needs Linux, Python 3.12, the `bench` extra, and about 40 GB of disk at full scale.
"""

import argparse
import subprocess
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import OURS, Bench, timed_process

SECTIONS = {
    "real_runs": "conversion",
    "large_runs": "conversion",
    "streaming": "conversion",
    "other_formats": "conversion",
    "database": "overheads",
    "memory": "conversion",
    "agilent": "agilent_peers",
    "cohort": "cohort_queries",
    "quantification": "quantification",
    "many_runs": "overheads",
    "long_run": "overheads",
    "export": "spectra",
    "codec": "spectra",
    "dia_tokens": "spectra",
    "identifications": "identifications",
    "linking": "linking",
    "large_report": "linking",
    "centroids": "exports",
    "exports": "exports",
    "large_exports": "exports",
    "bucket": "bucket",
    "writers": "exports",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every input")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--rounds", type=int, default=2, help="the best of so many is reported")
    parser.add_argument("--work", type=Path, help="where to make a temporary folder")
    real_runs = Path(__file__).resolve().parents[2] / "shared" / "runs"
    parser.add_argument("--real-runs", type=Path, default=real_runs, help="left out if absent")
    parser.add_argument("--keep", action="store_true", help="use --work itself, and keep its runs")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    if given.keep and not given.work:
        parser.error("--keep needs --work")

    if given.inside:
        bench = Bench(given.inside, given.real_runs, given.scale, given.seed, given.rounds)
        (section,) = given.sections
        for figure in getattr(import_module(SECTIONS[section]), section)(bench):
            print("|", " | ".join(figure), "|", flush=True)
        return
    options = [
        f"--{k.replace('_', '-')}={getattr(given, k)}"
        for k in ("scale", "seed", "rounds", "real_runs")
    ]
    print("| work | ours | beside | times as fast |\n|---|---|---|---|", flush=True)
    if given.keep:
        given.work.mkdir(exist_ok=True)
    with nullcontext(given.work) if given.keep else TemporaryDirectory(dir=given.work) as work:
        with TemporaryDirectory(dir=work) as scratch:
            timed_process([*OURS, "demo", Path(scratch, "warm-up")])
        # A process for each, so that none inherits another's memory.
        for section in given.sections or SECTIONS:
            command = [sys.executable, __file__, section, f"--inside={work}", *options]
            subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
