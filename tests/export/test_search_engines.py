"""Sage and Comet on our files of `dda-hela`, with only the proteins that are known to be in it."""

import re

import pytest
from support import needs
from support.searching import (
    index_proteins,
    known_matches,
    known_proteins,
    median_errors,
    run_comet,
    search,
)

import tims2parquet as t2p

SPECTRA = 2_519


@pytest.fixture(scope="module")
def known(shared_runs):
    return known_matches(shared_runs)


@pytest.fixture(scope="module")
def fasta(shared_runs):
    return known_proteins(shared_runs)


def exported(shared_runs, path, **options):
    with t2p.open_run(shared_runs / "bruker" / "dda-hela.d") as run:
        return run.export(path, ms_level=2, **options)[0]


@pytest.mark.parametrize(("name", "refine"), [("a.mgf", False), ("a.mzML", True)])
def test_sage_finds_what_it_found_in_the_vendors_centroids(
    shared_runs, tmp_path, known, fasta, name, refine
):
    needs.peer("sagepy")
    path = exported(shared_runs, tmp_path / name, refine_precursors=refine)
    count, matches = search(path, index_proteins(fasta))
    found = {re.search(r"precursor=(\d+)", m.title)[1] for m in matches if m.q <= 0.01}
    assert count == SPECTRA and len(found & {row["precursor"] for row in known}) > 0.97 * len(known)
    precursors, fragments = median_errors(matches)
    assert fragments < 4.3 and (precursors < 2.5) == refine


@pytest.mark.parametrize("name", ["a.mgf", "a.mzML"])
def test_comet_loads_every_spectrum(shared_runs, tmp_path, fasta, name):
    comet = needs.comet()
    path = exported(shared_runs, tmp_path / name, top_n=100)
    changes = {"minimum_peaks": 1, "digest_mass_range": "0 20000", "max_precursor_charge": 9}
    # Comet would otherwise search a spectrum without a charge once for each likely one.
    changes |= {"precursor_charge": "2 2", "override_charge": 1}
    said = run_comet(comet, path, fasta[: fasta.index("\n>", 5_000)] + "\n", **changes)
    assert sum(map(int, re.findall(rb"Load spectra: *(\d+)", said))) == SPECTRA
