"""`tims2parquet demo`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tims2parquet.cli.terminal import plain
from tims2parquet.core.formats import Format
from tims2parquet.core.urls import as_typed

_PEAKS_A_RUN = 500_000
_QUERY = """SELECT run, ms_level, count(*) AS peaks, round(min(mz)) AS lowest_mz,
       round(max(mz)) AS highest_mz, sum(intensity) AS total
FROM peaks GROUP BY ALL ORDER BY ALL"""
_STRONGEST = """SELECT run, spectrum FROM spectra
WHERE precursor_charge = 2 ORDER BY precursor_intensity DESC, run, spectrum LIMIT 1"""


def demo(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder for the dataset.")],
) -> None:
    """Simulate a small cohort, convert it and query it."""
    import shutil
    from tempfile import TemporaryDirectory

    import pyarrow as pa

    from tims2parquet.cli.output import Output
    from tims2parquet.cli.progress import convert_with_progress
    from tims2parquet.core.leftovers import scratch_folder
    from tims2parquet.dataset import open_dataset
    from tims2parquet.errors import DatasetError
    from tims2parquet.inspection.info import info
    from tims2parquet.simulate import simulate_cohort
    from tims2parquet.store.opening import open_publisher

    publisher, place = open_publisher(out, {}), as_typed(out)
    publisher.require_safe_place()
    for row in info(out)["runs"] if publisher.store.is_dataset() else []:
        if not (row["sample_name"] or "").startswith("Simulated"):
            raise DatasetError(
                f"{place} already holds {row['run']}, and simulated runs must not join real ones. "
                "Give a new folder."
            )
    print(
        "Simulating four timsTOF runs. The first time also compiles the kernels.", file=sys.stderr
    )
    with TemporaryDirectory(dir=scratch_folder()) as folder:
        simulate_cohort(folder, peaks=_PEAKS_A_RUN)
        convert_with_progress([Path(folder)], out)
        if not publisher.store.is_remote and not (out / "samples.csv").exists():
            shutil.copy(Path(folder, "samples.csv"), out)
    with open_dataset(out) as dataset:
        print(plain(f'\n$ tims2parquet sql {place} "{_QUERY}"'))
        Output(Format.TABLE).write(pa.table(dataset.sql(_QUERY)).to_reader())
        print(plain(f'\n$ tims2parquet tokens {place} --top-n 20 --sql "{_STRONGEST}"'))
        Output(Format.CSV).write(dataset.tokens(_STRONGEST, top_n=20))
    print("\nThe data is simulated. `tims2parquet decode TOKEN` shows what the token holds.")
