"""Tokens for many spectra."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from loky import get_reusable_executor

from tims2parquet.core.arrays import split_by_weight
from tims2parquet.core.options import thread_count
from tims2parquet.core.threads import map_in_order, submit_in_order
from tims2parquet.dataset import resolve_run
from tims2parquet.spectra.lookup import Wanted
from tims2parquet.spectra.spectrum import TokenOptions
from tims2parquet.spectra.stored import Batch, SpectrumReader

TOKENS = pa.schema(
    [
        ("run", pa.string()),
        ("spectrum", pa.int32()),
        ("native_id", pa.string()),
        ("token", pa.string()),
    ]
)

# A token's header costs as much as this many points.
_HEADER_POINTS = 500
_TASK_POINTS = 2**18
# Writing a header holds the GIL. Processes take about as long to start as this many tokens.
_WORTH_PROCESSES = 4_000

Row = tuple[int | None, str, str]
#: A run, and rows by their position in it.
Encoded = tuple[str, dict[int, Row]]


def export_tokens(
    root: Path,
    wanted: list[Wanted],
    options: TokenOptions,
    mobility: bool,
    centroid: bool,
    threads: int | None,
) -> pa.RecordBatchReader:
    workers = thread_count(threads)
    tasks = (
        batch.part(part)
        for own in wanted
        if len(own.spectra) or len(own.whole_frames)
        for batch in SpectrumReader(root, own, mobility, centroid).batches(threads)
        for part in split_by_weight(np.diff(batch.arrays.offsets) + _HEADER_POINTS, _TASK_POINTS)
    )
    encode = partial(_encode, options)
    if workers > 1 and sum(len(own.spectra) for own in wanted) >= _WORTH_PROCESSES:
        # Unlike the standard library's, these workers do not run the user's script again.
        encoded = submit_in_order(get_reusable_executor(workers), encode, tasks, 8 * workers)
    else:
        encoded = map_in_order(encode, tasks, threads)
    return pa.RecordBatchReader.from_batches(TOKENS, _in_order(encoded))


def tokens_in_order(root: Path, runs: list[str], spectra: list[int]) -> pa.Array:
    """The default token of each pair of a run and a spectrum's number."""
    names = {run: resolve_run(root, run) for run in set(runs)}
    by_run = defaultdict(list)
    for run, number in zip(runs, spectra, strict=True):
        by_run[names[run]].append(number)
    wanted = [Wanted(run, np.unique(own)) for run, own in by_run.items()]
    rows = export_tokens(root, wanted, TokenOptions(), False, False, None).read_all().to_pylist()
    tokens = {(row["run"], row["spectrum"]): row["token"] for row in rows}
    pairs = zip(runs, spectra, strict=True)
    return pa.array([tokens[names[run], number] for run, number in pairs], pa.string())


def _encode(options: TokenOptions, batch: Batch) -> Encoded:
    return batch.run, {
        position: (
            spectrum.row["spectrum"] if spectrum.row["spectrum"] >= 0 else None,
            spectrum.row["native_id"],
            spectrum.token_with(options),
        )
        for position, spectrum in zip(batch.positions.tolist(), batch, strict=True)
    }


def _in_order(encoded: Iterable[Encoded]) -> Iterator[pa.RecordBatch]:
    """Blocks of different MS levels overlap in time, so tokens wait for those before them."""
    waiting: dict[int, Row] = {}
    current, due = None, 0
    for run, tokens in encoded:
        if run != current:
            current, due = run, 0
        waiting |= tokens
        ready = []
        while due in waiting:
            ready.append((run, *waiting.pop(due)))
            due += 1
        if ready:
            yield pa.record_batch(list(map(list, zip(*ready, strict=True))), schema=TOKENS)
