"""Write the frozen dataset and its answers: python tests/store/format_1/make.py

Once format version 1 is released, never run this again: later releases must open these files.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import tims2parquet
from tims2parquet.core import schema
from tims2parquet.simulate import simulate_bruker
from tims2parquet.store import layout

HERE = Path(__file__).parent
QUERIES = [
    "SELECT run, format, frame_count, spectrum_count, peak_count FROM runs ORDER BY run",
    "SELECT run, ms_level, count(*), sum(intensity), sum(tof), min(mz), max(mz), max(mobility) "
    "FROM peaks GROUP BY ALL ORDER BY ALL",
    "SELECT count(*), min(scan_begin), max(scan_end) FROM selections",
    "SELECT run, frame, rt, ms_level, peak_count FROM frames WHERE frame <= 2 ORDER BY ALL",
    "SELECT run, native_id, precursor_mz FROM spectra WHERE spectrum <= 2 ORDER BY ALL",
]


def answers(folder):
    with tims2parquet.open_dataset(folder) as dataset:
        found = {query: [*map(list, dataset.sql(query).fetchall())] for query in QUERIES}
        for run in dataset.runs:
            spectrum = dataset.spectrum(run, 1)
            found[run] = [spectrum.mz.tolist(), spectrum.intensity.tolist()]
    return found


def main():
    assert schema.FORMAT_VERSION == 1, "this release writes another format"
    dataset = HERE / "dataset"
    shutil.rmtree(dataset, ignore_errors=True)
    with TemporaryDirectory() as raw:
        simulate_bruker(Path(raw, "dia.d"), "dia", peaks=600, frames=18, scans=100)
        tims2parquet.convert(raw, dataset)
    shutil.rmtree(dataset / layout.WORK_FOLDER)
    lines = [f"{json.dumps(key)}: {json.dumps(rows)}" for key, rows in answers(dataset).items()]
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
