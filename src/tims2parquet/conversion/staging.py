"""Writing every table of one run into a staging folder."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tims2parquet._version import __version__
from tims2parquet.conversion.blocks import BlockPlan, WrittenBlock, plan_blocks, write_block
from tims2parquet.conversion.identity import source_checksum
from tims2parquet.conversion.workers import Workers
from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, numbers, release_memory
from tims2parquet.errors import Finding
from tims2parquet.readers.run import DESCRIPTIVE_TABLES, Run, mark_incomplete
from tims2parquet.readers.summary import count_mismatches, count_spectra, summarise
from tims2parquet.store import layout
from tims2parquet.store.parquet import WrittenFile
from tims2parquet.store.publishing import Stage


@dataclass(frozen=True)
class _WrittenTables:
    files: list[WrittenFile]
    spectra: Counter[str]


class Staging:
    """The blocks and the larger tables are tasks for the workers; what depends on their results
    is written here."""

    def __init__(
        self, run: Run, stage: Stage, compact: bool, source: dict[str, Any], index_checksum: int
    ) -> None:
        self._run, self._stage, self._compact, self._source = run, stage, compact, source
        self._checksum = index_checksum
        self._files: dict[tuple[str, str], WrittenFile] = {}
        self._bad_frames: dict[int | None, Finding] = {}
        frames = len(run.frames)
        self._counts = {table: np.zeros(frames, np.int64) for table in schema.POINT_TABLES}
        self._homes = {table: np.full(frames, None, object) for table in schema.POINT_TABLES}

    def write(
        self, workers: Workers, advance: Callable[[float, int], None]
    ) -> tuple[dict[str, Any], list[Finding]]:
        """Stage the run, and give its row of `runs` and its findings.

        `advance` hears of each finished block: its share of the run, and its points.
        """
        run, stage, stamp = self._run, self._stage, self._source["source_stamp"]
        plans = plan_blocks(run)
        total = sum(plan.estimated_points + 1 for plan in plans)
        tasks: list[Future[Any]] = []
        try:
            for task in (_write_spectra, _write_descriptions):
                tasks.append(workers.submit(task, run, stamp, stage))
            for plan in plans:
                tasks.append(workers.submit(write_block, run, stamp, stage, plan, self._compact))
            for plan, of_block in zip(plans, tasks[2:], strict=True):
                block = workers.result(of_block)
                # A fault in the database need not wait for every block.
                for of_tables in (each for each in tasks[:2] if each.done()):
                    of_tables.result()
                self._note_block(plan, block)
                advance((plan.estimated_points + 1) / total, sum(block.counts))
            index, descriptions = map(workers.result, tasks[:2])
        finally:
            _abandon(tasks, workers)
        self._note_files(index.files + descriptions.files)
        if self._bad_frames:
            self._note_files(_write_index(run, stage, list(self._bad_frames))[0])
        return self._write_last_tables(index.spectra)

    def _note_files(self, files: Iterable[WrittenFile]) -> None:
        for written in files:
            # Waiting for the disk here lets the workers go on computing.
            self._stage.flush(written)
            self._files[written.table_name, written.file] = written

    def _note_block(self, plan: BlockPlan, block: WrittenBlock) -> None:
        self._counts[plan.table][plan.rows] = block.counts
        self._checksum += block.checksum
        self._bad_frames |= {finding.frame: finding for finding in block.bad_frames}
        for written, rows in zip(block.files, block.frame_rows, strict=True):
            self._note_files([written])
            self._homes[plan.table][rows] = written.file

    def _write(self, table: str, rows: pa.Table, file: str = layout.SINGLE_FILE) -> WrittenFile:
        written = self._stage.write(table, [rows] if len(rows) else [], file)
        self._note_files([written])
        return written

    def _write_last_tables(self, spectra: Counter[str]) -> tuple[dict[str, Any], list[Finding]]:
        run, skipped = self._run, list(self._bad_frames)
        columns: dict[str, Any] = {
            "skipped": np.isin(run.axes.frame_ids, np.array(skipped, np.int64))
        }
        for table, (count_column, file_column) in schema.POINT_COLUMNS.items():
            columns[count_column] = self._counts[table]
            columns[file_column] = arrow(
                self._homes[table], pa.string(), mask=self._counts[table] == 0
            )
            if not self._counts[table].any():
                self._write(table, schema.empty_table(schema.PEAKS), layout.NO_POINTS_FILE)
        frames = schema.with_columns(run.frames, **columns)
        findings = run.findings() + list(self._bad_frames.values())
        is_read = ~numbers(frames["skipped"], np.bool_)
        findings += count_mismatches(
            run.frames.filter(arrow(is_read)), self._counts["peaks"][is_read]
        )
        self._write("frames", frames)
        self._write("mobilities", run.mobilities)
        self._write("findings", schema.table_from_rows(schema.FINDINGS, [*map(asdict, findings)]))
        listed = [self._files[key]._asdict() for key in sorted(self._files)]
        files = self._write("files", schema.table_from_rows(schema.FILES, listed))

        row = summarise(run.header, frames, spectra) | asdict(run.options) | self._source
        row |= {
            "details": json.dumps(row.get("details", {}), ensure_ascii=False),
            "compact": self._compact,
            "source_checksum": source_checksum(self._checksum),
            "files_checksum": files.checksum,
            "format_version": schema.FORMAT_VERSION,
            "converter_version": __version__,
        }
        self._write("runs", schema.table_from_rows(schema.RUNS, [row]))
        return row, findings


def _write_index(
    run: Run, stage: Stage, skipped: list[int | None]
) -> tuple[list[WrittenFile], Counter[str]]:
    selections, counts = [], Counter[str]()

    def spectra() -> Iterator[pa.Table]:
        for part in run.spectrum_parts():
            selections.append(part.selections)
            counts.update(count_spectra(part.spectra))
            yield mark_incomplete(*part, skipped)

    files = [
        stage.write(table, parts)
        for table, parts in (("spectra", spectra()), ("selections", selections))
    ]
    return files, counts


def _write_descriptions(run: Run, stage: Stage) -> _WrittenTables:
    files = [stage.write(table, run.table_parts(table)) for table in DESCRIPTIVE_TABLES]
    # Otherwise the allocators keep this memory, while blocks take their own.
    release_memory()
    return _WrittenTables(files, Counter())


def _write_spectra(run: Run, stage: Stage) -> _WrittenTables:
    files, counts = _write_index(run, stage, [])
    release_memory()
    return _WrittenTables(files, counts)


def _abandon(tasks: list[Future[Any]], workers: Workers) -> None:
    """Cancel what has not started and wait for the rest, so that nothing writes after clean-up."""
    for task in reversed(tasks):
        task.cancel()
    for task in tasks:
        with suppress(Exception):
            workers.result(task)
