"""A MassHunter run behind the reader protocol."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.options import ReadOptions
from tims2parquet.core.points import PointBuffer
from tims2parquet.errors import Finding
from tims2parquet.readers.agilent import metadata
from tims2parquet.readers.agilent.folder import Folder
from tims2parquet.readers.agilent.frames import Frames
from tims2parquet.readers.agilent.header import describe
from tims2parquet.readers.agilent.index import Index
from tims2parquet.readers.agilent.mobility import plan_frames
from tims2parquet.readers.agilent.scans import plan_scans
from tims2parquet.readers.agilent.spectra import build_index
from tims2parquet.readers.agilent.storage import Storage
from tims2parquet.readers.foreign import unconverted_data
from tims2parquet.readers.run import Run, SpectrumIndex


class AgilentRun(Run):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._folder = Folder(path)
        # Corrupt numbers overflow quietly here, and are refused for what they then are.
        with ExitStack() as resources, np.errstate(all="ignore"):
            self._open(resources)
            self._resources = resources.pop_all()

    def _open(self, resources: ExitStack) -> None:
        folder = self._folder
        index = Index(folder)
        storage = Storage(folder, index.formats, resources)
        self._plan = (plan_frames if index.has_mobility else plan_scans)(folder, index, storage)
        self._points = Frames(folder, index, storage, self._plan, self.options)
        count = self._plan.records.count
        columns = self._plan.frames | self._points.columns()
        columns["skipped"] = np.zeros(count, bool)
        columns["property_group"] = np.full(count, metadata.PROPERTY_GROUP)
        self.frames = schema.build_table(schema.FRAMES, columns)
        self.mobilities = self._plan.mobilities
        self._estimates = {
            table: self._points.estimated_points(table) for table in schema.POINT_TABLES
        }

        self.header = describe(folder, index, self.frames, self.mobilities)
        self.header["mz_conversion"] = self._points.flight_times.conversion
        self.header["calibration"] = self._points.flight_times.calibration
        folder.findings += unconverted_data(self.path)
        self.header["details"]["mz_calibration"] = self._points.flight_times.describe_first()
        self._documents = metadata.read_documents(folder)
        if self.header["closed_properly"] is False:
            message = "the acquisition was not closed properly, so the run may be incomplete"
            folder.warn("not_closed_properly", message)
        if (stated := metadata.stated_scan_count(folder)) > count:
            message = f"the index has {count:,} of the {stated:,.0f} scans that were acquired"
            folder.warn("index_ends_early", message)

    def findings(self) -> list[Finding]:
        return list(self._folder.findings)

    def spectrum_parts(self) -> Iterator[SpectrumIndex]:
        yield build_index(
            self.frames, self._plan.spectra, self._points.channels, self._points.precursor_counts
        )

    def table_parts(self, table: str) -> Iterator[pa.Table]:
        if table == "segments":
            yield metadata.segments(self._plan)
        elif table == "metadata":
            yield from metadata.metadata_parts(self._folder, self._documents)
        elif table == "properties":
            yield from metadata.property_parts(self._plan)

    def estimated_points(self, table: str) -> NDArray[np.int64]:
        return self._estimates[table]

    def read_frame(self, table: str, row: int, buffer: PointBuffer) -> None:
        self._points.read(table, row, buffer)

    def frame_checksum(self, table: str, row: int) -> int:
        return self._points.checksum(table, row)

    def close(self) -> None:
        self._resources.close()
