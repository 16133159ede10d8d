"""What a user of another reader would write: `python peers.py PEER run.d out.parquet`."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS = ("frame", "scan", "tof", "intensity", "mz", "inv_ion_mobility")
BATCH_PEAKS = 1_000_000
BATCH_SPECTRA = 2_000


def opentimspy_batches(run: Path) -> Iterator[pa.RecordBatch]:
    import opentimspy

    opentimspy.setup_opensource()
    reader = opentimspy.OpenTIMS(run)
    ids, batch_of_frame = reader.frames["Id"], np.cumsum(reader.frames["NumPeaks"]) // BATCH_PEAKS
    for frames in np.split(ids, np.flatnonzero(np.diff(batch_of_frame)) + 1):
        yield pa.record_batch(reader.query(frames, columns=COLUMNS))


def openmassspec_batches(run: Path) -> Iterator[pa.RecordBatch]:
    import openmassspec_io

    yield from openmassspec_io.read_arrow(str(run))


def openreadout_batches(run: Path) -> Iterator[pa.RecordBatch]:
    """For TSF, which the other two do not read."""
    import openreadout

    with openreadout.open(run) as reader:
        count = reader.info["spectra"][0]["scan_count"]
        for start in range(0, count, BATCH_SPECTRA):
            spectra = [*map(reader.read_spectrum, range(start, min(start + BATCH_SPECTRA, count)))]
            columns = {
                key: np.concatenate([s[key] for s in spectra]) for key in ("mz", "intensity")
            }
            frames = np.repeat([s["index"] for s in spectra], [len(s["mz"]) for s in spectra])
            yield pa.record_batch({"frame": frames, **columns})


BATCHES = {"opentimspy": opentimspy_batches, "openmassspec-io": openmassspec_batches}


def convert(peer: str, run: Path, out: Path) -> None:
    batches = (BATCHES | {"openreadout": openreadout_batches})[peer](run)
    first = next(batches)
    with pq.ParquetWriter(out, first.schema, compression="zstd") as writer:
        for batch in chain([first], batches):
            writer.write(batch)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
