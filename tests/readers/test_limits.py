"""A header that claims too much is refused before anything is allocated for it."""

import os
import struct
import tracemalloc

import pytest
from support.converting import edit_database, small_run

from tims2parquet import ConversionError, convert
from tims2parquet.core import limits

TOO_MANY_PEAKS = f"UPDATE Frames SET NumPeaks = {limits.MAX_PEAKS_PER_FRAME + 1}"
TOO_MANY_SAMPLES = (
    f"UPDATE GlobalMetadata SET Value = {limits.MAX_TOF_INDEX + 1} "
    "WHERE Key = 'DigitizerNumSamples'"
)
# The start of a zstd frame that declares 4 GiB of content.
HUGE_ZSTD = b"\x28\xb5\x2f\xfd\xe0" + struct.pack("<Q", 2**32)


def in_index(statement):
    return lambda run: edit_database(run, statement)


def in_first_blob(place, data):
    def damage(run):
        binary = next(run.glob("*_bin"))
        edit_database(run, "UPDATE Frames SET TimsId = 0")
        with binary.open("r+b") as stream:
            stream.write(struct.pack("<II", 200, 100).ljust(200, b"\0"))
            stream.seek(place)
            stream.write(data)
        # Sparse, and long enough that only the limit can refuse the claim.
        os.truncate(binary, limits.MAX_BLOCK_BYTES + 100)

    return damage


@pytest.mark.parametrize(
    ("options", "damage", "cause"),
    [
        ({}, in_index(TOO_MANY_PEAKS), "peaks, outside the limit"),
        ({"codec": 1}, in_index(TOO_MANY_PEAKS), "peaks, outside the limit"),
        ({"mode": "tsf"}, in_index(TOO_MANY_PEAKS), "peaks, outside the limit"),
        ({}, in_index("UPDATE Frames SET NumScans = 2000000000"), "scans"),
        ({}, in_first_blob(4, struct.pack("<I", 2**31)), "scans, outside the limit"),
        ({"codec": 1}, in_first_blob(4, struct.pack("<I", 2**31)), "scans, outside the limit"),
        ({}, in_first_blob(0, struct.pack("<I", limits.MAX_BLOCK_BYTES + 1)), "bytes, outside"),
        ({}, in_first_blob(8, HUGE_ZSTD), "does not hold"),
        ({"mode": "tsf"}, in_first_blob(8, HUGE_ZSTD), "does not hold"),
        (
            {"mode": "tsf", "profile": True, "tof_bins": 2_000},
            in_index(TOO_MANY_SAMPLES),
            "samples, outside the limit",
        ),
    ],
)
def test_a_claim_beyond_a_limit_allocates_nothing(tmp_path, out, options, damage, cause):
    run = small_run(tmp_path / "a.d", **options)
    # What a sound run allocates, kernels apart, is the yardstick.
    convert(run, out, threads=1)
    tracemalloc.start()
    try:
        convert(run, out, threads=1, overwrite=True)
        _, usual = tracemalloc.get_traced_memory()
        damage(run)
        with pytest.raises(ConversionError, match=cause):
            convert(run, out, threads=1, overwrite=True)
        _, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert most < usual + 32 * 2**20
