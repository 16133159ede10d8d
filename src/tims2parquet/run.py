"""A raw run, open for reading."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from tims2parquet.core import arguments
from tims2parquet.core.arguments import AnyPath
from tims2parquet.core.options import ReadOptions, thread_count
from tims2parquet.errors import Finding
from tims2parquet.readers.opening import open_with
from tims2parquet.readers.run import DESCRIPTIVE_TABLES, Run, SpectrumIndex
from tims2parquet.readers.streaming import stream_points


def open_run(
    path: AnyPath,
    *,
    pressure_compensation: str = "global",
    stored_counts: bool = False,
    approximate_calibration: bool = False,
    skip_bad_frames: bool = False,
    acquisition_calibration: bool = False,
) -> "RawRun":
    """Open a raw run for reading, without converting it.

    Args:
        path: The run's `.d` folder, or a file in it.
        pressure_compensation: Which tunnel pressure corrects Bruker's 1/K0: that of the first
            frame ("global"), that of each frame ("frame"), or "none".
        stored_counts: Keep Bruker's counts as stored, instead of scaling them by accumulation time.
        approximate_calibration: Accept m/z and 1/K0 from the acquisition range where a calibration
            model is unknown.
        skip_bad_frames: Leave out the frames that cannot be read, instead of raising an error.
        acquisition_calibration: Leave a later recalibration unapplied.

    Example:
        >>> with t2p.open_run("raw/control_dda_1.d") as run:
        ...     run.summary()["acquisition"]
        'DDA-PASEF'
    """
    options = ReadOptions(
        pressure_compensation,
        stored_counts,
        approximate_calibration,
        skip_bad_frames,
        acquisition_calibration,
    )
    return RawRun(open_with(arguments.path("path", path), options))


class RawRun:
    """What `open_run` gives. Any number of threads may read it at once."""

    def __init__(self, reader: Run) -> None:
        self._reader = reader
        self.path: Path = reader.path
        #: The name that the run would have in a dataset.
        self.name: str = reader.name
        #: The `frames` table. Counts that only decoding can tell are NULL.
        self.frames: pa.Table = reader.frames
        #: The `mobilities` table.
        self.mobilities: pa.Table = reader.mobilities

    def summary(self) -> dict[str, Any]:
        """The run's row of `runs`, as far as it is known without decoding a frame.

        Example:
            >>> run.summary()["vendor"]
            'Bruker'
        """
        return self._reader.summary()

    def findings(self) -> list[Finding]:
        """What the run's index shows to be wrong or notable, without decoding a frame.

        Example:
            >>> run.findings()
            []
        """
        return self._reader.findings()

    def spectrum_index(self) -> SpectrumIndex:
        """The `spectra` and `selections` tables, without any spectrum's points.

        Example:
            >>> spectra, selections = run.spectrum_index()
        """
        return self._reader.spectrum_index()

    def table_parts(self, table: str) -> Iterator[pa.Table]:
        """The rows of one of the other tables, in parts of bounded size.

        Args:
            table: "windows", "metadata", "properties" or "segments".

        Example:
            >>> next(run.table_parts("metadata")).column_names
            ['section', 'key', 'item', 'value']
        """
        if table not in DESCRIPTIVE_TABLES:
            raise arguments.refusal("table", table, f"Use one of: {', '.join(DESCRIPTIVE_TABLES)}")
        return self._reader.table_parts(table)

    def peaks(
        self,
        frames: Iterable[int] | None = None,
        *,
        exact_mz: bool = False,
        threads: int | None = None,
    ) -> pa.RecordBatchReader:
        """Stream the rows of `peaks`, in the order of frames.

        Args:
            frames: The ids of the frames to read. By default, all.
            exact_mz: Leave out the rounding of m/z to float32 precision that a dataset has.
            threads: How many threads decode. By default there is one for each core.

        Example:
            >>> run.peaks([1]).read_all().column_names
            ['frame', 'scan', 'tof', 'intensity', 'mz', 'mobility']
        """
        exact_mz = arguments.flag("exact_mz", exact_mz)
        return stream_points(self._reader, "peaks", frames, exact_mz, threads)

    def centroids(
        self, frames: Iterable[int] | None = None, *, threads: int | None = None
    ) -> pa.RecordBatchReader:
        """Stream the rows of `centroids`: the peak lists that an instrument stores beside profiles.

        Args:
            frames: The ids of the frames to read. By default, all.
            threads: How many threads decode. By default there is one for each core.

        Example:
            >>> len(run.centroids().read_all())  # a TDF run has none
            0
        """
        return stream_points(self._reader, "centroids", frames, True, threads)

    def spectra(
        self,
        *,
        mobility: bool = False,
        centroid: bool = False,
        ms_level: int | None = None,
        refine_precursors: bool = False,
        threads: int | None = None,
    ) -> pa.RecordBatchReader:
        """Stream one row for each spectrum: the columns of `spectra`, and its arrays as lists.

        The lists are `mz` (exact and ascending) and `intensity`, summed over mobility.

        Args:
            mobility: Keep scans apart, and add the list `peak_mobility`.
            centroid: Give the instrument's centroids where they are stored, and otherwise ours.
            ms_level: Only the spectra of this level, 1 or 2.
            refine_precursors: Measure each precursor's m/z again in the MS1 frames.
            threads: How many threads decode. By default there is one for each core.

        Example:
            >>> run.spectra().read_next_batch()["native_id"][0].as_py()
            'frame=1'
        """
        from tims2parquet.spectra.batches import as_reader
        from tims2parquet.spectra.pipeline import open_stream
        from tims2parquet.spectra.processing import SpectrumOptions
        from tims2parquet.spectra.raw import RawSource

        how = SpectrumOptions(mobility, centroid, refine_precursors)
        stream = open_stream(RawSource(self._reader).at_level(arguments.level(ms_level)), how)
        return as_reader(stream.batches(thread_count(threads)), how, with_run=False)

    def export(
        self,
        path: AnyPath,
        rows: str | None = None,
        *,
        ms_level: int | None = None,
        centroid: bool = True,
        mobility: bool = False,
        top_n: int | None = None,
        min_intensity: float | None = None,
        refine_precursors: bool = False,
        threads: int | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> list[Path]:
        """Write spectra as `Dataset.export` does, without converting the run.

        Args:
            path: A name that ends in .mgf, .msp, .mzML, .mzML.gz, .imzML or .parquet.
            rows: A query on the run's `spectra`, `selections` and `frames`. By default, all.
            ms_level: 1 or 2. By default MGF and MSP take MS/MS, and the others both.
            centroid: Write centroids. False writes profiles, where the run has them.
            mobility: Give each peak its mobility. MGF and MSP have no place for it.
            top_n: Keep only this many of the most intense peaks of each spectrum.
            min_intensity: Keep only the peaks of at least this intensity.
            refine_precursors: Measure each precursor's m/z again in the MS1 frames.
            threads: How many threads read. By default there is one for each core, up to three.
            progress: A function that is told how many spectra are written, and of how many.

        Example:
            >>> run.export("{run}.mzML")[0].name
            'control_dda_1.mzML'
        """
        from tims2parquet.export.files import Choice, Export
        from tims2parquet.export.saving import files_named_in
        from tims2parquet.spectra.processing import SpectrumOptions
        from tims2parquet.spectra.raw import RawSource
        from tims2parquet.spectra.source import Source

        how = SpectrumOptions(mobility, centroid, refine_precursors, top_n, min_intensity)
        export = Export(path, ms_level, how, threads, progress, files_named_in(rows))
        source: Source = RawSource(self._reader)
        if rows is not None:
            from tims2parquet.spectra.raw_queries import matching

            source = matching(source, arguments.text("rows", rows))
        return export.write([Choice.of_source(source)], rows is not None)

    def close(self) -> None:
        """Release the run's files. A `with` block does so at its end.

        Example:
            >>> t2p.open_run("raw/control_dda_1.d").close()
        """
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<RawRun {str(self.path)!r} with {len(self.frames):,} frames>"
