"""Cutting a run into blocks of frames, and writing each block as one file of tiles."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tims2parquet.conversion.tiling import Block
from tims2parquet.core import schema
from tims2parquet.core.arrays import numbers, split_by_weight
from tims2parquet.errors import Finding
from tims2parquet.readers.run import Run
from tims2parquet.readers.streaming import read_chunks
from tims2parquet.store import layout
from tims2parquet.store.parquet import WrittenFile
from tims2parquet.store.publishing import Stage

# A chromatogram reads a tile of every block, and a spectrum a whole block. MS1 is asked mostly for
# the first and MS2 for the second, so MS2 blocks are smaller.
BLOCK_POINTS = 7_500_000
_MS2_SHARE = 0.4
TILE_ROWS = 3 * 2**16
_NO_GROUP = -1
_LAST_BLOCKS = 16


@dataclass(frozen=True)
class BlockPlan:
    """Frames of one MS level and shape, in the order of their ids."""

    table: str
    ms_level: int
    #: The DIA window group that has files of its own, if any.
    window_group: int | None
    #: The block's place among those of its table.
    number: int
    rows: NDArray[np.int64]
    estimated_points: int


@dataclass
class WrittenBlock:
    """What became of a plan. `counts` has the points of each of its frames."""

    counts: list[int] = field(default_factory=list)
    files: list[WrittenFile] = field(default_factory=list)
    #: For each file, the rows of `frames` whose points it has.
    frame_rows: list[NDArray[np.int64]] = field(default_factory=list)
    bad_frames: list[Finding] = field(default_factory=list)
    #: Of the bytes that were read from the source.
    checksum: int = 0


def plan_blocks(run: Run) -> list[BlockPlan]:
    """In the order of their first frames, so that the source is read from start to end.

    The last few go from large to small, so that all threads finish at about the same time.
    """
    plans = [plan for table in schema.POINT_TABLES for plan in _plan_table(run, table)]
    plans.sort(key=lambda plan: plan.rows[0])
    plans[-_LAST_BLOCKS:] = sorted(plans[-_LAST_BLOCKS:], key=lambda plan: -plan.estimated_points)
    return plans


def _plan_table(run: Run, table: str) -> Iterator[BlockPlan]:
    estimates = run.estimated_points(table)
    levels, shapes = numbers(run.frames["ms_level"], np.int64), run.axes.shape_codes(table)
    groups = _groups_kept_apart(run, estimates)
    rows = np.argsort(run.axes.frame_ids, kind="stable")
    rows = rows[estimates[rows] >= 0]
    rows = rows[np.lexsort((groups[rows], shapes[rows], levels[rows]))]
    changes = np.diff(levels[rows]) | np.diff(shapes[rows]) | np.diff(groups[rows])
    weights = np.maximum(estimates, 1)
    number = 0
    for alike in np.split(rows, np.flatnonzero(changes) + 1):
        is_ms2 = (levels[alike] > 1).any()
        for part in split_by_weight(weights[alike], BLOCK_POINTS * (_MS2_SHARE if is_ms2 else 1)):
            rows = alike[part]
            level, group = int(levels[rows[0]]), int(groups[rows[0]])
            window_group = None if group == _NO_GROUP else group
            yield BlockPlan(table, level, window_group, number, rows, int(estimates[rows].sum()))
            number += 1


def _groups_kept_apart(run: Run, estimates: NDArray[np.int64]) -> NDArray[np.int64]:
    """A fragment chromatogram needs one DIA window group, so each gets its own files if they
    will not be small."""
    groups = numbers(run.frames["window_group"], np.int64, null=_NO_GROUP)
    grouped = groups != _NO_GROUP
    is_large = estimates[grouped].sum() >= len(np.unique(groups[grouped])) * BLOCK_POINTS // 8
    return groups if is_large else np.full(len(groups), _NO_GROUP)


def write_block(run: Run, stage: Stage, plan: BlockPlan, compact: bool) -> WrittenBlock:
    result = WrittenBlock()
    for block in _filled_blocks(run, plan, result):
        if block.count:
            file = layout.block_file(
                plan.ms_level, plan.window_group, plan.number, len(result.files)
            )
            tiles = block.tiles(TILE_ROWS, with_mobility=not compact)
            result.files.append(stage.write(plan.table, tiles, file, compact))
            result.frame_rows.append(block.rows)
    return result


def _filled_blocks(run: Run, plan: BlockPlan, result: WrittenBlock) -> Iterator[Block]:
    """One block, or several where the estimate was far too low: memory stays bounded."""
    shape = run.axes.shape(plan.table, plan.rows[0])
    most_points = BLOCK_POINTS * 5 // 4
    block = Block(run.axes, shape, most_points + BLOCK_POINTS // 8)
    bad_frames = result.bad_frames if run.options.skip_bad_frames else None
    for chunk in read_chunks(run, plan.table, plan.rows, bad_frames):
        if block.count >= most_points:
            yield block
            block.clear()
        block.add(chunk)
        result.checksum += chunk.checksum
        result.counts += np.diff(chunk.offsets).tolist()
        # So that the next chunk takes this one's memory, which is still in the cache.
        del chunk
    yield block
