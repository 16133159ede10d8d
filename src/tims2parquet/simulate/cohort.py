"""A small simulated study: one sample in two conditions, measured in two ways."""

import csv
import os
from pathlib import Path

from tims2parquet.simulate.answers import write_answers
from tims2parquet.simulate.bruker import SimulatedRun, simulate_bruker

FOLD_CHANGES = {"control": 1.0, "treated": 4.0}
DESIGN = [(mode, condition) for mode in ("dda", "dia") for condition in FOLD_CHANGES]


def simulate_cohort(
    folder: str | os.PathLike[str],
    runs: int = 4,
    peaks: int = 1_000_000,
    *,
    seed: int = 0,
    peptides: bool = False,
) -> list[SimulatedRun]:
    """Write `runs` runs of `peaks` peaks each into `folder`, with a `samples.csv` that lists them.

    The runs go through control and treated in ddaPASEF, the same in diaPASEF, and then the next
    replicate. Analytes marked `responds` are four times as abundant in the treated runs.

    Args:
        folder: Where the runs go. It is made if it does not exist, and must have no `samples.csv`.
        runs: How many runs to write.
        peaks: How many peaks each run has.
        seed: Chooses the sample and the noise. The same seed gives the same files.
        peptides: Make the analytes tryptic peptides, with their b and y ions. `proteins.fasta` then
            has their sequences, and `psms.tsv` what a search without errors would find.

    Example:
        >>> from tims2parquet.simulate import simulate_cohort
        >>> [run.path.name for run in simulate_cohort("simulated", runs=2, peaks=10_000)]
        ['control_dda_1.d', 'treated_dda_1.d']
    """
    if runs < 1:
        raise ValueError(f"runs must be at least 1, not {runs}")
    sheet = Path(folder) / "samples.csv"
    if sheet.exists():
        raise FileExistsError(f"{sheet} already exists; choose another folder")
    simulated = []
    rows: list[tuple[str, str, str, int | str]] = [("run", "condition", "acquisition", "replicate")]
    for index in range(runs):
        mode, condition = DESIGN[index % len(DESIGN)]
        replicate = index // len(DESIGN) + 1
        name = f"{condition}_{mode}_{replicate}.d"
        simulated.append(
            simulate_bruker(
                sheet.parent / name,
                mode,
                peaks=peaks,
                seed=seed * runs + index,
                sample_seed=seed,
                fold_change=FOLD_CHANGES[condition],
                sample_name=f"Simulated {condition}",
                peptides=peptides,
            )
        )
        rows.append((name, condition, f"{mode}PASEF", replicate))
    with sheet.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    if peptides:
        write_answers(sheet.parent, simulated)
    return simulated
