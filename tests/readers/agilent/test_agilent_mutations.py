"""Seeded damage to each file: the result is a clear error or valid tables, and nothing else.

TIMS2PARQUET_MUTATIONS sets the count for each test. For a long campaign also set
NUMBA_BOUNDSCHECK=1, with a NUMBA_CACHE_DIR of its own.
"""

import os
import re
import struct

import numpy as np
import pyarrow.compute as pc
import pytest
from support.agilent import copy_run

import tims2parquet as t2p
from tims2parquet.core.limits import MAX_TOF_INDEX
from tims2parquet.errors import RunError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MUTATIONS = int(os.environ.get("TIMS2PARQUET_MUTATIONS", "12"))
EXTREMES = [
    *(struct.pack("<i", value) for value in (0, 1, 2, 3, 5, 6, 7, -1, 2**24, 2**31 - 1, -(2**31))),
    *(struct.pack("<d", value) for value in (np.nan, np.inf, 1e308, -1e308, 5e-324)),
    struct.pack("<q", 2**63 - 1),
    struct.pack("<I", 0x7F800001),
]
WORDS = [b"", b"-1", b"0", b"1e308", b"nan", b"4294967295", b"xs:double", b"xs:long", b"xs:byte"]
KEPT_INDEX_BYTES = 6000


def mutate(content, name, random):
    content, kind = bytearray(content), random.integers(8)
    if kind == 0:
        return content[: random.integers(len(content))]
    if not name.endswith(".bin") and kind > 1:
        values = list(re.finditer(rb'(?<=>)[^<\s]+(?=<)|(?<==")[^"]*', content))
        begin, end = values[random.integers(len(values))].span()
        return content[:begin] + WORDS[random.integers(len(WORDS))] + content[end:]
    for _ in range(random.integers(1, 5)):
        # Headers are a small share of the bytes, and most of the parsing.
        place = random.integers(min(len(content), random.choice([130, 600, len(content)])))
        patch = random.bytes(1) if kind < 4 else EXTREMES[random.integers(len(EXTREMES))]
        place -= place % random.choice([1, 2, 4])
        content[place : place + len(patch)] = patch
    return content


def check_run(path):
    with t2p.open_run(path, skip_bad_frames=True) as run:
        assert run.summary()["spectrum_count"] == len(run.frames)
        for table in ("metadata", "properties", "segments"):
            for part in run.table_parts(table):
                part.validate(full=True)
        assert run.spectra(threads=1).read_all().num_rows == len(run.frames)
        for reader in (run.peaks(threads=1), run.centroids(threads=1)):
            points = reader.read_all()
            for name in ("mz", "intensity", "mobility"):
                assert pc.all(pc.is_finite(points[name]), min_count=0).as_py(), name
            tof = points["tof"].drop_null().to_numpy()
            assert ((tof >= 0) & (tof <= MAX_TOF_INDEX)).all()


def campaign(path, name):
    (file,) = path.rglob(name)
    intact = file.read_bytes()
    for seed in range(MUTATIONS):
        file.write_bytes(mutate(intact, name, np.random.default_rng([seed, *name.encode()])))
        try:
            check_run(path)
        except RunError as error:
            assert str(path) in str(error)
        except Exception as error:
            error.add_note(f"mutation {seed} of {name}")
            raise


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("lzf", "MSScan.bin"),
        ("lzf", "MSProfile.bin"),
        ("run_length", "MSScan.bin"),
        ("run_length", "MSProfile.bin"),
        ("run_length", "MSPeak.bin"),
        ("run_length", "MSMassCal.bin"),
        ("run_length", "MSScan.xsd"),
        ("run_length", "DefaultMassCal.xml"),
        ("run_length", "MSTS.xml"),
    ],
)
def test_simulated_runs(simulated, tmp_path, encoding, name):
    campaign(copy_run(simulated[encoding].path, tmp_path)[0], name)


@pytest.mark.parametrize(
    ("run", "name"),
    [
        ("ims-allions", "MSScan.bin"),
        ("ims-allions", "MSScan.xsd"),
        ("ims-allions", "MSProfile.bin"),
        ("ims-allions", "IMSFrame.bin"),
        ("ims-allions", "IMSFrame.xsd"),
        ("ims-allions", "IMSFrameMeth.xml"),
        ("entab", "MSScan.bin"),
        ("entab", "MSProfile.bin"),
        ("qqq-mix", "MSScan.bin"),
        ("qqq-mix", "MSPeak.bin"),
        ("silver", "MSScan.bin"),
        ("silver", "MSProfile.bin"),
        ("silver", "MSTS_XAddition.xml"),
    ],
)
def test_real_runs(real, tmp_path, run, name):
    path, data = copy_run(real(run), tmp_path)
    os.truncate(data / "MSScan.bin", KEPT_INDEX_BYTES)
    campaign(path, name)
