"""Search results in each engine's layout, for precursors whose spectra are known."""

import csv
import sqlite3
from contextlib import closing

PROTON = 1.007276


def write_table(path, rows, separator="\t"):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=separator, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def vendor_precursors(run):
    """Each ddaPASEF precursor by its id, straight from the vendor's database."""
    query = """
        SELECT p.Id AS id, coalesce(MonoisotopicMz, LargestPeakMz) AS mz, Charge AS charge,
               parent.Time AS parent_rt, avg(f.Time) AS mean_rt
        FROM Precursors p JOIN Frames parent ON parent.Id = p.Parent
        JOIN PasefFrameMsMsInfo s ON s.Precursor = p.Id JOIN Frames f ON f.Id = s.Frame
        GROUP BY p.Id"""
    with closing(sqlite3.connect(f"file:{run}/analysis.tdf?immutable=1", uri=True)) as database:
        database.row_factory = sqlite3.Row
        return {row["id"]: dict(row) for row in database.execute(query)}


def sage_row(run, scannr, peptide, charge, mz, rt, **others):
    return {
        "peptide": peptide,
        "proteins": "sp|P1|A",
        "filename": run,
        "scannr": scannr,
        "rank": 1,
        "label": 1,
        "expmass": f"{(mz - PROTON) * charge:.4f}",
        "charge": charge,
        "rt": f"{rt / 60:.6f}",
        "spectrum_q": 0.001,
    } | others
