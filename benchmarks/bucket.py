"""Requests and bytes on a bucket. The server is moto on loopback, so no time is reported."""

import runpy
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import Bench, Figure, size_of

import tims2parquet as t2p

URL = "s3://bucket/study"
_LATENCY_SECONDS = 0.03
_MZS = (445.12, 622.03, 785.84, 1035.51)


def bucket(bench: Bench) -> Iterator[Figure]:
    real, out = bench.real_runs / "bruker" / "dda-hela.d", bench.work / "out"
    bench.convert(source := real if real.exists() else bench.run("dda", 30))
    ms1 = sum(map(size_of, out.glob("peaks/*/ms_level=1")))
    script = Path(__file__).resolve().parents[1] / "scripts" / "loopback_s3.py"
    with runpy.run_path(str(script))["serving"]() as server:
        t2p.convert(source, URL)
        yield Figure(f"Convert {source.name} into a bucket", f"{len(server.log):,} requests")
        server.latency = _LATENCY_SECONDS

        def counted(work: str, ask: Callable[[t2p.Dataset], object], whole: int, of: str) -> Figure:
            """From opening the dataset to the answer, with nothing cached."""
            server.log.clear()
            with t2p.open_dataset(URL) as dataset:
                ask(dataset)
            fetched = sum(each.byte_count for each in server.log)
            blocks = [each for each in server.log if "/peaks/" in each.path]
            return Figure(
                work,
                f"{len(server.log)} requests, {max(each.open_requests for each in blocks)} at "
                f"once, {fetched / 1e6:.2f} MB",
                f"{fetched / whole:.1%} of {of} ({whole / 1e6:.1f} MB)",
            )

        for mz in _MZS:
            yield counted(f"Chromatogram of {mz}", lambda d, mz=mz: d.xic(mz), ms1, "MS1")
        yield counted("The same, as a target list", lambda d: d.xic([_MZS[-1]]), ms1, "MS1")
        with t2p.open_dataset(out) as local:
            middle = local.sql(
                "SELECT run, spectrum, spectra.ms_level, peak_file FROM spectra "
                "JOIN frames USING (run, frame) QUALIFY row_number() OVER "
                "(PARTITION BY spectra.ms_level ORDER BY spectrum) = 10 ORDER BY 3"
            ).fetchall()
        for run, number, level, file in middle:
            block = size_of(next(out.glob(f"peaks/*/{file}")))
            yield counted(
                f"An MS{level} spectrum",
                lambda dataset, run=run, number=number: dataset.spectrum(run, number),
                block,
                "its block",
            )
