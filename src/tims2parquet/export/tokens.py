"""Tokens for many spectra."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, split_by_weight
from tims2parquet.core.options import thread_count
from tims2parquet.core.processes import can_start_processes, process_pool
from tims2parquet.core.threads import map_in_order, submit_in_order
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.lookup import Wanted
from tims2parquet.spectra.matches import MATCH_FIELDS, match_column, with_matches
from tims2parquet.spectra.pipeline import open_stream
from tims2parquet.spectra.processing import SpectrumOptions
from tims2parquet.spectra.spectrum import TokenOptions, make_token
from tims2parquet.spectra.stored import StoredSource
from tims2parquet.store.snapshots import Snapshot

TOKENS = pa.schema(
    [
        ("run", pa.string()),
        ("spectrum", pa.int32()),
        ("native_id", pa.string()),
        ("token", pa.string()),
    ]
)
_PEPTIDE = MATCH_FIELDS.field("peptide")

# A token's header costs as much as this many points.
_HEADER_POINTS = 500
_ENCODING_BYTES = 80 * 2**20
_TASK_POINTS = 2**17
# Writing a header holds the GIL. Processes take about as long to start as this many tokens.
_WORTH_PROCESSES = 4_000
# A larger spectrum spends its time in zlib, which threads can share, and with less memory.
_MOST_POINTS_FOR_PROCESSES = 4_000


def export_tokens(
    wanted: list[Wanted], how: SpectrumOptions, options: TokenOptions, threads: int
) -> pa.RecordBatchReader:
    count = sum(len(each.spectra) for each in wanted)
    columns = TOKENS
    if any(each.matches is not None for each in wanted):
        columns = TOKENS.insert(len(TOKENS) - 1, _PEPTIDE)
    streams = (
        with_matches(open_stream(StoredSource(each, _ENCODING_BYTES), how), each.matches)
        for each in filter(len, wanted)
    )
    batches = chain.from_iterable(stream.batches(threads) for stream in streams)
    return pa.RecordBatchReader.from_batches(
        columns, _encoded(batches, count, partial(_encode, options, columns), threads)
    )


def tokens_in_order(snapshot: Snapshot, runs: list[str], spectra: list[int]) -> pa.Array:
    """The default token of each pair of a run and a spectrum's number."""
    names = {run: snapshot.run(run).name for run in set(runs)}
    by_run = defaultdict(list)
    for run, number in zip(runs, spectra, strict=True):
        by_run[names[run]].append(number)
    wanted = [Wanted(snapshot.runs[run], np.unique(numbers)) for run, numbers in by_run.items()]
    rows = export_tokens(wanted, SpectrumOptions(), TokenOptions(), thread_count(None)).read_all()
    tokens = {(row["run"], row["spectrum"]): row["token"] for row in rows.to_pylist()}
    pairs = zip(runs, spectra, strict=True)
    return arrow([tokens[names[run], number] for run, number in pairs], pa.string())


def _encoded(
    batches: Iterable[Batch], count: int, encode: Callable[[Batch], pa.RecordBatch], threads: int
) -> Iterator[pa.RecordBatch]:
    tasks = (
        batch.take(part)
        for batch in batches
        for part in split_by_weight(batch.arrays.counts + _HEADER_POINTS, _TASK_POINTS)
    )
    first = list(islice(tasks, 4))
    sizes = np.concatenate([[0], *(task.arrays.counts for task in first)])
    are_small = np.median(sizes) < _MOST_POINTS_FOR_PROCESSES
    # An iterator, so that these tasks are let go once they are done.
    work = chain(iter(first), tasks)
    del first
    if threads > 1 and count >= _WORTH_PROCESSES and are_small and can_start_processes():
        with process_pool(threads) as pool:
            yield from submit_in_order(pool, encode, work, 4 * threads)
    else:
        yield from map_in_order(encode, work, threads)


def _encode(options: TokenOptions, fields: pa.Schema, batch: Batch) -> pa.RecordBatch:
    columns = {
        "run": [batch.run] * len(batch.spectra),
        "spectrum": batch.spectrum_numbers(),
        "native_id": batch.spectra["native_id"],
        "token": [make_token(spectrum, options) for spectrum in batch],
    }
    if _PEPTIDE.name in fields.names:
        columns[_PEPTIDE.name] = match_column(batch, _PEPTIDE)
    return schema.build_table(fields, columns).combine_chunks().to_batches()[0]
