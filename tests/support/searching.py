"""Searches with Sage and Comet, for the tests and for `benchmarks/identifications.py`."""

import csv
import gzip
import re
import subprocess
from typing import NamedTuple

import numpy as np


class Match(NamedTuple):
    title: str
    q: float
    precursor_ppm: float
    fragment_ppm: np.ndarray


def known_matches(shared_runs):
    """What Sage found in the vendor's centroids of `dda-hela`."""
    with (shared_runs / "expected" / "dda-hela" / "psms.csv").open() as file:
        return list(csv.DictReader(file))


def known_proteins(shared_runs):
    """The proteins of those matches as FASTA, which is much quicker to search than all."""
    wanted = {row["protein"].split(";")[0] for row in known_matches(shared_runs)}
    text = gzip.decompress((shared_runs / "proteins" / "human.fasta.gz").read_bytes()).decode()
    return "".join(f">{e}\n" for e in text[1:].split("\n>") if e.split(maxsplit=1)[0] in wanted)


def run_comet(program, path, fasta, **changes):
    """Search a file, with the results beside it, and give what Comet printed."""
    folder = path.parent
    (folder / "a.fasta").write_text(fasta)
    subprocess.run([program, "-p"], cwd=folder, check=False, capture_output=True)
    settings = (folder / "comet.params.new").read_text()
    for key, value in (changes | {"database_name": "a.fasta", "num_threads": 2}).items():
        settings = re.sub(rf"^{key} =.*", f"{key} = {value}", settings, flags=re.M)
    (folder / "comet.params").write_text(settings)
    return subprocess.run([program, path.name], cwd=folder, check=True, capture_output=True).stdout


def index_proteins(fasta):
    from sagepy.core import EnzymeBuilder, SageSearchConfiguration

    trypsin = EnzymeBuilder(1, 7, 30, cleave_at="KR", restrict="P", c_terminal=True)
    settings = SageSearchConfiguration(
        fasta, enzyme_builder=trypsin, static_mods={"C": "[UNIMOD:4]"}
    )
    return settings.generate_indexed_database()


def search(path, database):
    """How many spectra Sage read from the file, and its target matches."""
    spectra, hits = sage_hits(path, database)
    return len(spectra), [_match(hit, q) for hit, q in hits if hit.label == 1]


def sage_hits(path, database, fragment_ppm=20):
    """The spectra that Sage read, and the best hit of each that has one, with its q-value."""
    from sagepy.core import Scorer, Tolerance
    from sagepy.core.scoring import ScoreType
    from sagepy.core.spectrum import read_processed_spectra

    spectra = read_processed_spectra(str(path), take_top_n=150, deisotope=True, num_threads=2)
    scorer = Scorer(
        precursor_tolerance=Tolerance(ppm=(-20, 20)),
        fragment_tolerance=Tolerance(ppm=(-fragment_ppm, fragment_ppm)),
        min_matched_peaks=4,
        min_isotope_err=0,
        max_isotope_err=1,
        min_precursor_charge=2,
        max_fragment_charge=1,
        static_mods={"C": "[UNIMOD:4]"},
        variable_mods={},
        score_type=ScoreType("hyperscore"),
    )
    best = [hits[0] for hits in scorer.score_collection_top_n(database, spectra, 2) if hits]
    best.sort(key=lambda hit: -hit.hyperscore)
    is_decoy = np.array([hit.label == -1 for hit in best])
    rates = np.cumsum(is_decoy) / np.cumsum(~is_decoy).clip(1)
    q_values = np.minimum.accumulate(rates[::-1])[::-1]
    return spectra, list(zip(best, q_values, strict=True))


def _match(hit, q):
    mass = hit.calcmass + hit.isotope_error
    found, due = np.array([hit.fragments.mz_experimental, hit.fragments.mz_calculated])
    return Match(hit.spec_id, q, (hit.expmass / mass - 1) * 1e6, (found / due - 1) * 1e6)


def median_errors(matches):
    """Of the precursors and of the fragments at 1% FDR, in ppm and without their signs."""
    sure = [match for match in matches if match.q <= 0.01]
    fragments = np.concatenate([match.fragment_ppm for match in sure])
    return np.median([abs(match.precursor_ppm) for match in sure]), np.median(np.abs(fragments))
