"""Sage and Comet on our files of `dda-hela`, with only the proteins that are known to be in it."""

import csv
import gzip
import re
import shutil
import subprocess

import pytest
from support.searching import index_proteins, median_errors, search

import tims2parquet as t2p

SPECTRA = 2_519


@pytest.fixture(scope="module")
def known(shared_runs):
    with (shared_runs / "expected" / "dda-hela" / "psms.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def fasta(shared_runs, known):
    wanted = {row["protein"].split(";")[0] for row in known}
    text = gzip.decompress((shared_runs / "proteins" / "human.fasta.gz").read_bytes()).decode()
    return "".join(f">{e}\n" for e in text[1:].split("\n>") if e.split(maxsplit=1)[0] in wanted)


def exported(shared_runs, path, **options):
    with t2p.open_run(shared_runs / "bruker" / "dda-hela.d") as run:
        return run.export(path, ms_level=2, **options)[0]


@pytest.mark.parametrize(("name", "refine"), [("a.mgf", False), ("a.mzML", True)])
def test_sage_finds_what_it_found_in_the_vendors_centroids(
    shared_runs, tmp_path, known, fasta, name, refine
):
    pytest.importorskip("sagepy")
    path = exported(shared_runs, tmp_path / name, refine_precursors=refine)
    count, matches = search(path, index_proteins(fasta))
    found = {re.search(r"precursor=(\d+)", m.title)[1] for m in matches if m.q <= 0.01}
    assert count == SPECTRA and len(found & {row["precursor"] for row in known}) > 0.97 * len(known)
    precursors, fragments = median_errors(matches)
    assert fragments < 4.3 and (precursors < 2.5) == refine


@pytest.mark.parametrize("name", ["a.mgf", "a.mzML"])
def test_comet_loads_every_spectrum(shared_runs, tmp_path, fasta, name):
    if not (comet := shutil.which("comet-ms")):
        pytest.skip("Comet is not installed (Debian's comet-ms)")
    path = exported(shared_runs, tmp_path / name, top_n=100)
    (tmp_path / "a.fasta").write_text(fasta[: fasta.index("\n>", 5_000)] + "\n")
    subprocess.run([comet, "-p"], cwd=tmp_path, check=False, capture_output=True)
    settings = (tmp_path / "comet.params.new").read_text()
    changes = {"database_name": "a.fasta", "minimum_peaks": 1, "digest_mass_range": "0 20000"}
    # Comet would otherwise search a spectrum without a charge once for each likely one.
    changes |= {"precursor_charge": "2 2", "override_charge": 1}
    for key, value in (changes | {"num_threads": 2, "max_precursor_charge": 9}).items():
        settings = re.sub(rf"^{key} =.*", f"{key} = {value}", settings, flags=re.M)
    (tmp_path / "comet.params").write_text(settings)
    said = subprocess.run([comet, path.name], cwd=tmp_path, check=True, capture_output=True).stdout
    assert sum(map(int, re.findall(rb"Load spectra: *(\d+)", said))) == SPECTRA
