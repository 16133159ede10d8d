"""What Sage identifies in our export of `dda-hela`, against the whole human proteome."""

import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import OURS, Bench, Figure, timed_process

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.searching import index_proteins, median_errors, search


def identifications(bench: Bench) -> Iterator[Figure]:
    if not (run := bench.real_runs / "bruker" / "dda-hela.d").is_dir():
        return
    fasta = gzip.decompress((bench.real_runs / "proteins" / "human.fasta.gz").read_bytes())
    database = index_proteins(fasta.decode())
    for options in ([], ["--refine-precursors"]):
        timed_process([*OURS, "export", run, "-o", (mgf := bench.scratch("hela.mgf")), *options])
        _, matches = search(mgf, database)
        strict, loose = (sum(match.q <= limit for match in matches) for limit in (0.01, 0.05))
        precursors, fragments = median_errors(matches)
        yield Figure(
            " ".join(["Sage on dda-hela", *options]),
            f"{strict:,} PSMs at 1% FDR, {loose:,} at 5%; median error of fragments "
            f"{fragments:.2f} ppm, of precursors {precursors:.2f} ppm",
        )
    _write_timsrust_mgf(run, mgf)
    strict = sum(match.q <= 0.01 for match in search(mgf, database)[1])
    yield Figure("Sage on timsrust's spectra of dda-hela", f"{strict:,} PSMs at 1% FDR")


def _write_timsrust_mgf(run: Path, path: Path) -> None:
    import timsrust_pyo3

    with path.open("w") as file:
        for number, spectrum in enumerate(timsrust_pyo3.read_all_spectra(str(run)), 1):
            ion, peaks = (
                spectrum.precursor,
                zip(spectrum.mz_values, spectrum.intensities, strict=True),
            )
            file.write(f"BEGIN IONS\nTITLE={number}\nPEPMASS={ion.mz}\nRTINSECONDS={ion.rt}\n")
            file.write(f"CHARGE={ion.charge}+\n" if ion.charge else "")
            file.writelines(f"{mz} {intensity}\n" for mz, intensity in peaks)
            file.write("END IONS\n")
