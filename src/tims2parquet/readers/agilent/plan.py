"""What a run's index says of each frame, in one form for runs with and without ion mobility."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, offsets_of
from tims2parquet.readers.agilent.folder import Folder
from tims2parquet.readers.agilent.formats import PEAK_FILE, PROFILE_FILE
from tims2parquet.readers.agilent.index import NO_FORMAT, Blocks, Index, no_blocks
from tims2parquet.readers.agilent.records import Records
from tims2parquet.readers.agilent.storage import Storage

# By `IonPolarity`. Its other codes are unassigned and mixed.
_POLARITIES = arrow(["+", "-"])


@dataclass(frozen=True)
class Parts:
    """The blocks that each frame gives to one table, in the order of `scan`."""

    blocks: Blocks
    counts: NDArray[np.int64]

    @classmethod
    def one_each(cls, blocks: Blocks) -> "Parts":
        is_present = (blocks["format"] != NO_FORMAT) | (blocks["points"] != 0)
        return cls(blocks[is_present], is_present.astype(np.int64))

    def total(self, values: NDArray[Any]) -> NDArray[np.int64]:
        """For each frame, the sum of a number that each block has."""
        return np.diff(offsets_of(values)[offsets_of(self.counts)])


@dataclass
class Plan:
    #: Columns of `frames` and of `spectra`. Those that follow from the blocks are added later.
    frames: dict[str, Any]
    spectra: dict[str, Any]
    parts: dict[str, Parts]
    #: For each frame, the block that tells its representation and its axis.
    leading: Blocks
    sample_counts: NDArray[np.int64]
    calibration_ids: NDArray[np.int32]
    #: The record of each frame, and those of its fields that columns hold already.
    records: Records
    mapped_fields: set[str]
    segments: NDArray[np.int32]
    #: The lowest and highest m/z measured, for frames without an axis to tell them.
    ranges: NDArray[np.float64]
    #: The start and step that the method states, for frames without data to tell them.
    stated_axes: NDArray[np.float64] | None = None
    mobilities: pa.Table = field(default_factory=lambda: schema.empty_table(schema.MOBILITIES))
    #: Why some rows cannot be read, where the index already shows it.
    problems: dict[int, str] = field(default_factory=dict)


def choose_blocks(folder: Folder, index: Index, storage: Storage) -> tuple[Blocks, Blocks]:
    """Each record's block for `peaks`, and the one for `centroids` if it has both kinds."""
    profiles, lists = index.blocks()
    has_profile, has_list = profiles["points"] != 0, lists["format"] != NO_FORMAT
    has_peaks = lists["points"] != 0
    is_profile_lost = has_profile & storage.is_missing(PROFILE_FILE)
    is_list_lost = has_peaks & storage.is_missing(PEAK_FILE)
    # Without its file, an empty peak list does not show that the scan was empty.
    can_stand_in = has_list & (not is_list_lost.any())
    is_replaced = np.where(
        has_profile,
        is_profile_lost & can_stand_in,
        has_peaks | (has_list & (profiles["format"] == NO_FORMAT)),
    )
    is_lost = np.where(is_replaced, is_list_lost, is_profile_lost)
    is_beside = has_list & ~is_replaced
    for code, affected, file, consequence in (
        ("profile_missing", is_replaced & has_profile, PROFILE_FILE, "only their centroids"),
        ("centroids_missing", is_beside & is_list_lost & ~is_lost, PEAK_FILE, "no centroids"),
        ("data_missing", is_lost & ~is_replaced, PROFILE_FILE, "no data"),
        ("data_missing", is_lost & is_replaced, PEAK_FILE, "no data"),
    ):
        if count := affected.sum():
            folder.warn(code, f"{file} is missing or empty, so {count:,} scans have {consequence}")
    is_beside &= can_stand_in
    chosen = np.where(is_replaced, lists, profiles), np.where(is_beside, lists, no_blocks(1))
    for blocks in chosen:
        index.require_known(blocks, storage.is_missing)
    return chosen


def polarities(codes: NDArray[Any]) -> pa.Array:
    is_known = (codes == 0) | (codes == 1)
    return _POLARITIES.take(arrow((codes == 1).astype(np.int8), mask=~is_known))


def named(names: dict[str, NDArray[np.bool_]]) -> pa.Array:
    """For each row, the first name whose mask is set there; NULL if none is."""
    codes = np.select(list(names.values()), list(range(len(names))), -1)
    return arrow(list(names)).take(arrow(codes, mask=codes < 0))


def positive(values: NDArray[Any], applies: NDArray[np.bool_]) -> NDArray[np.float64]:
    """NaN where a field does not apply, or is 0 for unknown."""
    return np.where(applies & (values > 0), values, np.nan)
