"""Seeded damage to every Bruker file. A conversion ends in a sound dataset or a clear error.

TIMS2PARQUET_MUTATIONS sets the number of mutations in each test.
"""

import itertools
import os
import random
import shutil
import sqlite3
import struct
from contextlib import closing
from functools import partial

import pytest
import zstandard
from support.converting import edit_database, small_run

from tims2parquet import ConversionError, check, convert
from tims2parquet.conversion.job import UNEXPECTED
from tims2parquet.readers.bruker.database import quoted

MUTATIONS = int(os.environ.get("TIMS2PARQUET_MUTATIONS", "5"))
KINDS = {
    "codec1": ("dda", {"codec": 1, "extra_scans": 2}),
    "codec2": ("dia", {}),
    "line": ("tsf", {"peak_widths": True}),
    "profile": ("tsf", {"profile": True, "tof_bins": 2_000}),
}
WORDS = [0, 1, 7, 8, 2**16, 2**24 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 1]
VALUES = [None, 0, -1, 1, 2, 0.5, 65_535, 2**24, 2**31, -(2**63), 2**63 - 1, 1e-300, 1e300]
VALUES += [float("inf"), "", "text", "1e99", b"\xff\x00"]

# A warning from numpy is noise on the user's terminal, and often a wrong number.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        # Headers and tables of scans come first.
        place = chance.randrange(min(len(data), chance.choice([16, 400, len(data)])) or 1)
        match chance.randrange(8):
            case 0:
                del data[place:]
            case 1:
                data[place:place] = chance.randbytes(chance.choice([1, 4]))
            case 2 | 3 | 4:
                place -= place % 4
                data[place : place + 4] = struct.pack("<I", chance.choice(WORDS))
            case _:
                data[place : place + 1] = chance.randbytes(1)
    return bytes(data)


def _survive(request, caplog, original, mutate):
    """Convert many damaged copies of a run, and count those whose damage was noticed."""
    # A failure's report then has the traceback of any unforeseen error.
    caplog.set_level("DEBUG", "tims2parquet")
    run, out = original.parent / "mutant.d", original.parent / "out"
    faults, noticed = {}, 0
    for seed in range(MUTATIONS):
        chance = random.Random(f"{request.node.name} {seed}")
        shutil.copytree(original, run)
        what = mutate(run, chance)
        lenient = chance.random() < 0.5
        try:
            (outcome,) = convert(
                run, out, threads=1, skip_bad_frames=lenient, approximate_calibration=lenient
            )
            noticed += bool(outcome.findings)
            if errors := [found for found in check(out, run) if found.severity == "error"]:
                faults[seed] = (what, errors)
        except ConversionError as error:
            noticed += 1
            if UNEXPECTED in str(error) or "memory" in str(error) or run.name not in str(error):
                faults[seed] = (what, str(error))
        shutil.rmtree(run)
        shutil.rmtree(out, ignore_errors=True)
    print(f"{noticed} of {MUTATIONS} mutations were noticed")
    assert not faults, "\n".join(f"seed {seed}: {fault}" for seed, fault in faults.items())
    return noticed


@pytest.fixture
def survive(request, caplog):
    return partial(_survive, request, caplog)


def blob_offsets(run):
    with closing(sqlite3.connect(next(run.glob("analysis.t?f")))) as connection:
        return connection.execute("SELECT Id, TimsId FROM Frames").fetchall()


def replace_blob(run, chance, change):
    """Append a changed copy of one frame's blob, and point the index at it."""
    binary = next(run.glob("*_bin"))
    data = binary.read_bytes()
    frame, offset = chance.choice(blob_offsets(run))
    (size,) = struct.unpack_from("<I", data, offset)
    binary.write_bytes(data + change(data[offset : offset + size]))
    edit_database(run, f"UPDATE Frames SET TimsId = {len(data)} WHERE Id = {frame}")


@pytest.mark.parametrize("kind", KINDS)
def test_blobs(tmp_path, survive, kind):
    def mutate(run, chance):
        replace_blob(run, chance, lambda blob: mutated(blob, chance))

    mode, options = KINDS[kind]
    assert survive(small_run(tmp_path / "a.d", mode, **options), mutate)


@pytest.mark.parametrize("kind", ["codec2", "line", "profile"])
def test_what_zstd_hands_to_the_kernels(tmp_path, survive, kind):
    def mutate(run, chance):
        def change(blob):
            (second,) = struct.unpack_from("<I", blob, 4)
            kept = blob[8 : 8 + second] if kind == "profile" else b""
            inflated = (
                zstandard.ZstdDecompressor().decompressobj().decompress(blob[8 + len(kept) :])
            )
            damaged = mutated(inflated, chance)
            if chance.random() < 0.8:
                damaged = (damaged + inflated[len(damaged) :])[: len(inflated)]
            payload = kept + zstandard.compress(damaged)
            second = len(payload) if kind == "line" else second
            return struct.pack("<II", 8 + len(payload), second) + payload

        replace_blob(run, chance, change)

    mode, options = KINDS[kind]
    survive(small_run(tmp_path / "a.d", mode, **options), mutate)


@pytest.mark.parametrize("mode", ["mixed", "codec1", "maldi_pasef", "profile"])
def test_database_values(tmp_path, survive, mode):
    def mutate(run, chance):
        with closing(sqlite3.connect(next(run.glob("analysis.t?f")))) as connection, connection:
            listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            tables = [quoted(name) for (name,) in listed.fetchall()]
            filled = [t for t in tables if connection.execute(f"SELECT 1 FROM {t}").fetchone()]
            table = chance.choice(filled + ["Frames", "GlobalMetadata"] * 3)
            # The copy has no constraints, which a damaged file does not keep either.
            connection.executescript(
                f"PRAGMA legacy_alter_table = ON; CREATE TABLE loose AS SELECT * FROM {table};"
                f"DROP TABLE {table}; ALTER TABLE loose RENAME TO {table}"
            )
            columns = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            (rows,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
            column, value = quoted(chance.choice(columns)), chance.choice(VALUES)
            row = f"WHERE rowid = {chance.randint(1, rows)}"
            statement = chance.choice(
                [f"UPDATE {table} SET {column} = :value {row}"] * 5
                + [f"UPDATE {table} SET {column} = :value"] * 2
                + [
                    f"DELETE FROM {table} {chance.choice([row, ''])}",
                    f"INSERT INTO {table} SELECT * FROM {table} {row}",
                    f"ALTER TABLE {table} RENAME COLUMN {column} TO unknown",
                ]
            )
            connection.execute(statement, {"value": value})
        return statement, value

    mode, options = KINDS.get(mode, (mode, {}))
    survive(small_run(tmp_path / "a.d", mode, frames=60, **options), mutate)


@pytest.mark.parametrize("change", ["C2 = -1e9", "DigitizerDelay = -9e18", "C1 = 1e300"])
def test_a_calibration_without_a_solution_is_refused(tmp_path, out, change):
    run = small_run(tmp_path / "a.d")
    edit_database(run, f"UPDATE MzCalibration SET {change}")
    with pytest.raises(ConversionError, match="impossible parameters"):
        convert(run, out)


def test_database_pages(tmp_path, survive):
    def mutate(run, chance):
        data = (run / "analysis.tdf").read_bytes()
        start = chance.randrange(0, len(data), 4096)
        page = mutated(data[start : start + 4096], chance).ljust(4096, b"\0")[:4096]
        (run / "analysis.tdf").write_bytes(data[:start] + page + data[start + 4096 :])

    survive(small_run(tmp_path / "a.d"), mutate)


def with_checksums(log):
    """A log whose damage SQLite cannot see, since each checksum is made anew."""
    log, sums = bytearray(log), (0, 0)
    order = ">" if log[3] & 1 else "<"
    pages = range(32, len(log) - 24 - 4096 + 1, 24 + 4096)
    spans = [(log[at : at + 8] + log[at + 24 : at + 24 + 4096], at + 16) for at in pages]
    for covered, place in itertools.chain([(log[:24], 24)], spans):
        for even, odd in struct.iter_unpack(f"{order}II", covered):
            first = (sums[0] + even + sums[1]) % 2**32
            sums = first, (sums[1] + odd + first) % 2**32
        struct.pack_into(">II", log, place, *sums)
    return bytes(log)


def test_write_ahead_log(tmp_path, survive):
    live = small_run(tmp_path / "live.d", "ms1")
    with closing(sqlite3.connect(live / "analysis.tdf")) as connection:
        connection.executescript(
            "CREATE TEMP TABLE late AS SELECT * FROM Frames WHERE Id > 6;"
            "DELETE FROM Frames WHERE Id > 6; PRAGMA journal_mode = WAL;"
            + "".join(
                f"INSERT INTO Frames SELECT * FROM late WHERE Id = {i};" for i in range(7, 13)
            )
        )
        original = shutil.copytree(live, tmp_path / "a.d", ignore=shutil.ignore_patterns("*-shm"))
    log = (original / "analysis.tdf-wal").read_bytes()
    assert with_checksums(log) == log
    assert convert(original, tmp_path / "whole")[0].peaks == 2_000

    def mutate(run, chance):
        start = chance.choice([0, *range(32, len(log), 24 + 4096)])
        end = start + 24 + 4096
        damaged = log[:start] + mutated(log[start:end], chance) + log[end:]
        is_hidden = chance.random() < 0.7 and len(damaged) >= 32
        (run / "analysis.tdf-wal").write_bytes(with_checksums(damaged) if is_hidden else damaged)

    assert survive(original, mutate)
