"""What was planted in runs of simulated peptides, as a database and as a search result."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tims2parquet.core.proforma import residues_of
from tims2parquet.simulate.bruker import SimulatedRun
from tims2parquet.simulate.bruker.schedule import make_schedule

_PEPTIDES_A_PROTEIN = 10
#: The share of the analytes that is abundant enough for a search to find.
_FOUND_SHARE = 0.1
_HEADER = ("run", "native_id", "peptide", "charge", "protein", "q_value", "rt", "mobility")


def write_answers(folder: Path, runs: list[SimulatedRun]) -> None:
    peptides = max((run.analytes.peptide for run in runs), key=len).tolist()
    with (folder / "proteins.fasta").open("w", encoding="utf-8") as file:
        for start in range(0, len(peptides), _PEPTIDES_A_PROTEIN):
            sequence = "".join(map(residues_of, peptides[start : start + _PEPTIDES_A_PROTEIN]))
            file.write(f">{_protein(start)}\n{sequence}\n")
    with (folder / "psms.tsv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(_HEADER)
        for run in runs:
            writer.writerows(_matches(run))


def _protein(analyte: int) -> str:
    return f"simulated_{analyte // _PEPTIDES_A_PROTEIN + 1}"


def _matches(run: SimulatedRun) -> Iterator[tuple[object, ...]]:
    analytes, times = run.analytes, dict(run.frames[["id", "time"]].tolist())
    is_found = analytes.abundance >= np.quantile(analytes.abundance, 1 - _FOUND_SHARE)
    if len(run.precursors):
        picked = run.precursors[["id", "analyte", "parent"]].tolist()
        found = [(f"precursor={number}", k, times[parent]) for number, k, parent in picked]
    else:
        # As a DIA search does, this names no spectrum, but the apex of each isolated peptide.
        calibration, windows = make_schedule(run.settings).segments[0].calibration, run.windows
        scan = calibration.scan(analytes.mobility, run.frames["pressure"][0])
        holds = np.abs(analytes.mz[:, None] - windows["mz"]) < windows["width"] / 2
        holds &= (scan[:, None] >= windows["scan_begin"]) & (scan[:, None] < windows["scan_end"])
        found = [("", k, analytes.rt[k]) for k in np.flatnonzero(holds.any(axis=1)).tolist()]
    for native_id, k, rt in found:
        if is_found[k]:
            peptide = analytes.peptide[k], analytes.charge[k], _protein(k)
            yield run.path.name, native_id, *peptide, 0, f"{rt:.3f}", f"{analytes.mobility[k]:.4f}"
