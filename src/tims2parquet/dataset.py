"""A converted dataset, open for questions. The work is done by the layers below."""

import sys
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pyarrow as pa

from tims2parquet.analysis import chromatograms, maps
from tims2parquet.analysis.overview import as_html
from tims2parquet.analysis.samples import Samples
from tims2parquet.core import arguments
from tims2parquet.core.arguments import AnyPath, Range, Runs
from tims2parquet.core.extras import import_extra
from tims2parquet.core.options import thread_count
from tims2parquet.core.schema import TABLES
from tims2parquet.core.urls import Url
from tims2parquet.dataset_catalog import DatasetCatalog
from tims2parquet.errors import DatasetError, QueryError, RunReplacedError
from tims2parquet.inputs.xic_options import XicOptions
from tims2parquet.sql.definitions import Definitions
from tims2parquet.sql.queries import Queries
from tims2parquet.store.opening import open_store
from tims2parquet.store.snapshots import RunFinder, Snapshot, resolve_run, resolve_runs

if TYPE_CHECKING:
    import duckdb
    import pandas
    import polars
    import pyarrow.dataset

    from tims2parquet.analysis.linking.view import Psms
    from tims2parquet.spectra.lookup import Wanted
    from tims2parquet.spectra.spectrum import Spectrum
    from tims2parquet.spectrl import Compression

Answer = TypeVar("Answer")

# A question is asked again if a run was replaced while it was being answered.
_ATTEMPTS = 3


def open_dataset(
    path: AnyPath, runs: Runs = None, *, samples: Any = None, psms: Any = None
) -> "Dataset":
    """Open a dataset for queries.

    Args:
        path: The output of a conversion: a folder, or `s3://bucket/prefix`.
        runs: The name of a run, or a list of names, to which the dataset is limited.
        samples: A sample sheet (a CSV, TSV or SDRF file, or a dataframe) for the `samples` view.
        psms: A search engine's result file, a list of them, or a dataframe, for the `psms` view.

    Example:
        >>> t2p.open_dataset("out", runs="control_dda_1").runs
        ['control_dda_1.d']
    """
    return Dataset(path, runs, samples=samples, psms=psms)


class Dataset:
    """The finished runs of a dataset, including those that finish after it was opened.

    `open_dataset` makes one. Any number of threads may use it at once. A run can be named with or
    without its `.d`.
    """

    def __init__(
        self, path: AnyPath, runs: Runs = None, *, samples: Any = None, psms: Any = None
    ) -> None:
        self._store = open_store(path)
        place = self._store.locate()
        self.path = Url(place) if self._store.is_remote else Path(place)
        self._finder = RunFinder(self._store)
        self._only: set[str] | None = None
        if runs is not None:
            self._only = set(self.run_names(runs))
        self._catalog = DatasetCatalog(self._store, self._finder, self._only)
        self._samples = None if samples is None else Samples(samples)
        snapshot = self._snapshot()
        if self._samples:
            self._samples.sheet.warn_of_mismatches(list(snapshot.runs), snapshot.all_names)
        given = [samples, *(psms if isinstance(psms, list | tuple) else [psms])]
        self._input_files = [
            Path(each).absolute() for each in given if isinstance(each, str | PathLike)
        ]
        self._psms: Psms | None = None
        if psms is not None:
            from tims2parquet.analysis.linking import view

            self._psms = view.Psms(psms, self._finder, self._only)

    @property
    def runs(self) -> list[str]:
        """The names of the runs, sorted."""
        return list(self._snapshot().runs)

    def run_name(self, run: str) -> str:
        """The dataset's own name for a run.

        Args:
            run: The name, with or without `.d` and in any letter case.

        Example:
            >>> ds.run_name("Control_DDA_1")
            'control_dda_1.d'
        """
        return resolve_run(self._store, run, self._only or self._finder.names())

    def run_names(self, runs: Runs) -> list[str]:
        """The dataset's own names for some runs, sorted.

        Args:
            runs: One name or several, as for `run_name`.

        Example:
            >>> ds.run_names(["treated_dia_1", "control_dia_1"])
            ['control_dia_1.d', 'treated_dia_1.d']
        """
        return resolve_runs(self._store, runs, self._only or self._finder.names())

    def sql(self, query: str, parameters: Any = None) -> "duckdb.DuckDBPyRelation":
        """A query on the views and macros, as a lazy DuckDB relation.

        Args:
            query: DuckDB's SQL. It can name a dataframe in the caller's variables as a table.
            parameters: A list for the query's `?` placeholders, or a dict for its `$name` ones.

        Example:
            >>> ds.sql("SELECT count(*) FROM runs WHERE vendor = ?", ["Bruker"]).fetchall()
            [(4,)]
        """
        query, variables = arguments.text("query", query), _callers_variables()
        return self._answer(None, lambda queries: queries.sql(query, parameters, variables))

    @property
    def connection(self) -> "duckdb.DuckDBPyConnection":
        """This thread's DuckDB connection, with every view and macro defined."""
        return self._answer(None, Queries.connection)

    def definitions(self) -> str:
        """SQL that defines the views and macros in any DuckDB, such as its own shell.

        Example:
            >>> "MACRO xic" in ds.definitions()
            True
        """
        if self._psms:
            raise QueryError(
                "The psms view lasts only as long as this program. Leave out the search results, "
                'and save them apart: tims2parquet sql OUT --psms FILE "FROM psms" -o psms.parquet'
            )
        definitions = self.queries().definitions
        if not (runs := list(definitions.snapshot.runs)):
            raise DatasetError(f"{self.path} has no runs yet. Convert some first.")
        if moving := [name for name in runs if definitions.snapshot.runs[name].manifest.waiting]:
            raise DatasetError(
                f"A change to {moving[0]} in {self.path} is running or was interrupted, and until "
                "it is finished other programs cannot find that run. Wait for it, or run it again."
            )
        return definitions.script([None] if self._only is None else runs)

    def polars(self, table: str) -> "polars.LazyFrame":
        """A table or view as a lazy polars frame.

        Args:
            table: Its name, such as "peaks" or "annotated_peaks".

        Example:
            >>> len(ds.polars("runs").collect())
            4
        """
        from tims2parquet.store.dataframes import checking_versions, polars_frame

        import_extra("polars", "polars")
        if arguments.text("table", table) in TABLES:
            return self._answer(None, lambda queries: polars_frame(queries.snapshot, table))
        from tims2parquet.sql.polars_views import lazy_frame

        return self._answer(
            None, lambda q: checking_versions(lazy_frame(q.whole(table)), q.snapshot)
        )

    def pandas(self, table: str) -> "pandas.DataFrame":
        """A whole table or view, in memory. For part of one, use `sql(...).df()`.

        Args:
            table: Its name, such as "spectra".

        Example:
            >>> len(ds.pandas("runs"))
            4
        """

        def read(queries: Queries) -> "pandas.DataFrame":
            with queries.explaining():
                return queries.whole(arguments.text("table", table)).df()

        import_extra("pandas", "pandas")
        return self._answer(None, read)

    def arrow(self, table: str) -> "pyarrow.dataset.Dataset":
        """A stored table as a pyarrow dataset.

        Args:
            table: Its name, such as "peaks". A view is not stored.

        Example:
            >>> ds.arrow("runs").count_rows()
            4
        """
        from tims2parquet.store.dataframes import arrow_dataset

        if arguments.text("table", table) not in TABLES:
            raise QueryError(
                f"{table!r} is not among the stored tables: {', '.join(sorted(TABLES))}. "
                "For a view, use sql(...).arrow()."
            )
        return self._answer(None, lambda queries: arrow_dataset(queries.snapshot, table))

    def xic(
        self,
        mz: float | Iterable[float] | None = None,
        ppm: float | None = None,
        *,
        da: float | None = None,
        targets: Any = None,
        precursor: float | None = None,
        polarity: str | None = None,
        runs: Runs = None,
        rt: Range | None = None,
        mobility: Range | None = None,
        ms_level: int | None = None,
        rt_unit: str | None = None,
        stream: bool = False,
    ) -> pa.Table | pa.RecordBatchReader:
        """Extracted-ion chromatograms: the intensity within an m/z window, in each frame.

        A frame that measured the m/z without signal has a zero; other frames have no row.

        Args:
            mz: The centre of the m/z window, or a list of several.
            ppm: Half the window's width in ppm. By default the window suits each run: 20 ppm on
                a TOF, 0.5 on a scanning quadrupole, and the nearest channel in SIM, MRM and ICP-MS.
            da: Half the window's width in m/z units, in place of `ppm`.
            targets: In place of `mz`, a list or a search result: a file, a dataframe, or dicts.
                Several files or dataframes make one list.
            precursor: Take the m/z as a fragment, in the scans that isolated this m/z.
            polarity: Only the frames of this polarity, "+" or "-". By default, both.
            runs: One run or several. By default, all.
            rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
            mobility: Mobilities in the runs' unit, as (lower, upper). Both are included.
            ms_level: 1 or 2. By default 2 with a precursor, and otherwise 1.
            rt_unit: "s" or "min", for the times in `targets` that state no unit.
            stream: Return a reader of batches, for a result that may not fit in memory.

        Example:
            >>> ds.xic(1035.512, ppm=15, rt=(49, 73)).column_names[:5]
            ['run', 'frame', 'rt', 'polarity', 'intensity']
        """
        wanted = XicOptions(ppm, da, rt, mobility, ms_level, precursor, polarity, rt_unit)
        return self._rows(runs, stream, lambda q: chromatograms.traces(q, wanted, mz, targets))

    def quantify(
        self,
        mz: float | Iterable[float] | None = None,
        ppm: float | None = None,
        *,
        da: float | None = None,
        targets: Any = None,
        precursor: float | None = None,
        polarity: str | None = None,
        runs: Runs = None,
        rt: Range | None = None,
        mobility: Range | None = None,
        ms_level: int | None = None,
        rt_unit: str | None = None,
        stream: bool = False,
    ) -> pa.Table | pa.RecordBatchReader:
        """The peak of each trace of `xic`: its area (intensity times seconds), bounds and apex.

        Args:
            mz: The centre of the m/z window, or a list of several.
            ppm: Half the window's width in ppm. By default the window suits each run: 20 ppm on
                a TOF, 0.5 on a scanning quadrupole, and the nearest channel in SIM, MRM and ICP-MS.
            da: Half the window's width in m/z units, in place of `ppm`.
            targets: In place of `mz`, a list or a search result: a file, a dataframe, or dicts.
                Several files or dataframes make one list.
            precursor: Take the m/z as a fragment, in the scans that isolated this m/z.
            polarity: Only the frames of this polarity, "+" or "-". By default, both.
            runs: One run or several. By default, all.
            rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
            mobility: Mobilities in the runs' unit, as (lower, upper). Both are included.
            ms_level: 1 or 2. By default 2 with a precursor, and otherwise 1.
            rt_unit: "s" or "min", for the times in `targets` that state no unit.
            stream: Return a reader of batches, for a result that may not fit in memory.

        Example:
            >>> peaks = ds.quantify(1035.512, rt=(49, 73))
            >>> len(peaks), min(peaks["area"].to_pylist()) > 0
            (4, True)
        """
        wanted = XicOptions(ppm, da, rt, mobility, ms_level, precursor, polarity, rt_unit)
        return self._rows(runs, stream, lambda q: chromatograms.quantities(q, wanted, mz, targets))

    def tic(
        self,
        *,
        polarity: str | None = None,
        runs: Runs = None,
        rt: Range | None = None,
        ms_level: int | None = None,
        instrument: bool = False,
    ) -> pa.Table:
        """Total ion chromatograms: the columns of the `tic` macro, and `ms_level`.

        Args:
            polarity: Only the frames of this polarity, "+" or "-". By default, both.
            runs: One run or several. By default, all.
            rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
            ms_level: 1 or 2. By default, the lowest that each run has.
            instrument: Take the totals that the instrument recorded, which reads no peaks.

        Example:
            >>> ds.tic(rt=(0, 60)).column_names[:5]
            ['run', 'frame', 'rt', 'polarity', 'intensity']
        """
        wanted = XicOptions(rt=rt, ms_level=ms_level, polarity=polarity)
        return self._answer(runs, lambda q: chromatograms.overview(q, "tic", wanted, instrument))

    def bpc(
        self,
        *,
        polarity: str | None = None,
        runs: Runs = None,
        rt: Range | None = None,
        ms_level: int | None = None,
        instrument: bool = False,
    ) -> pa.Table:
        """Base peak chromatograms, with the highest single point of each frame.

        Args:
            polarity: Only the frames of this polarity, "+" or "-". By default, both.
            runs: One run or several. By default, all.
            rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
            ms_level: 1 or 2. By default, the lowest that each run has.
            instrument: Take the values that the instrument recorded, which reads no peaks.

        Example:
            >>> ds.bpc(instrument=True).column_names == ds.tic().column_names
            True
        """
        wanted = XicOptions(rt=rt, ms_level=ms_level, polarity=polarity)
        return self._answer(runs, lambda q: chromatograms.overview(q, "bpc", wanted, instrument))

    def mobilogram(
        self,
        mz: float,
        ppm: float | None = None,
        *,
        da: float | None = None,
        polarity: str | None = None,
        runs: Runs = None,
        rt: Range | None = None,
        ms_level: int | None = None,
    ) -> pa.Table:
        """Intensity against mobility, summed over frames: the rows of the `mobilogram` macro.

        Args:
            mz: The centre of the m/z window.
            ppm: Half the window's width in ppm. By default, 20.
            da: Half the window's width in m/z units, in place of `ppm`.
            polarity: Only the frames of this polarity, "+" or "-". By default, both.
            runs: One run or several. By default, all that have ion mobility.
            rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
            ms_level: 1 (the default) or 2.

        Example:
            >>> ds.mobilogram(1035.512, rt=(49, 73)).column_names[:2]
            ['run', 'mobility']
        """
        wanted = XicOptions(ppm, da, rt, None, ms_level, None, polarity)
        return self._answer(runs, lambda queries: chromatograms.mobilogram(queries, wanted, mz))

    def ion_image(
        self,
        mz: float,
        ppm: float | None = None,
        *,
        da: float | None = None,
        precursor: float | None = None,
        polarity: str | None = None,
        runs: Runs = None,
        mobility: Range | None = None,
        ms_level: int | None = None,
    ) -> pa.Table:
        """The intensity of one m/z at each MALDI position: the rows of the `ion_image` macro.

        Args:
            mz: The centre of the m/z window.
            ppm: Half the window's width in ppm. By default, 20.
            da: Half the window's width in m/z units, in place of `ppm`.
            precursor: Take the m/z as a fragment, in the scans that isolated this m/z.
            polarity: Only the frames of this polarity, "+" or "-". By default, both.
            runs: One run or several. By default, all that have positions.
            mobility: Mobilities in the runs' unit, as (lower, upper). Both are included.
            ms_level: 1 or 2. By default 2 with a precursor, and otherwise 1.

        Example:
            >>> image = t2p.open_dataset("imaging").ion_image(622.029)
            >>> image.column_names[:4]
            ['run', 'frame', 'x', 'y']
        """
        wanted = XicOptions(ppm, da, None, mobility, ms_level, precursor, polarity)
        return self._answer(runs, lambda queries: chromatograms.ion_image(queries, wanted, mz))

    def heatmap(
        self,
        run: str,
        *,
        frame: int | None = None,
        rt: Range | None = None,
        mz_range: Range | None = None,
        mobility: Range | None = None,
        ms_level: int | None = None,
        bins: tuple[int, int] = (500, 250),
    ) -> pa.Table:
        """Intensity on a grid of m/z and mobility, with a row for each cell, empty ones too.

        The columns are `mz`, `mobility` and `intensity`, the cell's bounds, and what is the same in
        each row: `mobility_unit`, `ms_level`, `frames`, `first_frame`, `rt_lower` and `rt_upper`.
        Rows ascend in mobility, and then in m/z.

        Args:
            run: The run's name.
            frame: The id of the one frame to show. By default, the strongest.
            rt: Sum the frames within these seconds instead, as (lower, upper), both included.
            mz_range: The m/z to cover, as (lower, upper). By default, all that was measured.
            mobility: The mobilities to cover, as (lower, upper). By default, all.
            ms_level: 1 or 2. By default, the lowest among those frames.
            bins: The number of cells along m/z, and the most along mobility (in whole scans).

        Example:
            >>> cells = ds.heatmap("control_dia_1", rt=(0, 60), bins=(100, 50))
            >>> len(cells["mz"].unique())
            100
        """
        view = maps.View(frame, rt, mz_range, mobility, ms_level, bins)
        return self._answer(self.run_name(run), lambda queries: maps.heatmap(queries, view))

    def isolation_windows(self, run: str, rt: Range | None = None, ms_level: int = 1) -> pa.Table:
        """The boxes in m/z and mobility that the quadrupole isolated, to draw on a heat map.

        The columns are `outline`, `mz_lower`, `mz_upper`, `mobility_lower` and `mobility_upper`.
        The boxes of a diagonal PASEF band share their `outline`, and come in the order of scans.

        Args:
            run: The run's name.
            rt: The times of the map's frames in seconds, as (lower, upper). Both are included.
            ms_level: The level of those frames. MS2 frames have their own windows. MS1 frames have
                the whole DIA scheme, and what was selected until the next MS1 frame.

        Example:
            >>> len(ds.isolation_windows("control_dia_1")) > 0
            True
        """
        span, level = arguments.bounds("rt", rt), arguments.level(ms_level) or 1
        return self._answer(self.run_name(run), lambda q: maps.isolation_windows(q, span, level))

    def qc(self, *, targets: Any = None, runs: Runs = None, rt_unit: str | None = None) -> pa.Table:
        """The quality figures of each run, with the `reasons` for which it needs attention.

        Runs are compared with the chosen runs of the same method. docs/report.md lists the columns.

        Args:
            targets: A list of standards, as for `quantify`, for the `target` columns.
            runs: One run or several. By default, all.
            rt_unit: "s" or "min", for the times in `targets` that state no unit.

        Example:
            >>> ds.qc()["reasons"].to_pylist()
            [[], [], [], []]
        """
        from tims2parquet.analysis.quality.table import qc

        if targets is None and rt_unit is not None:
            raise arguments.refusal("rt_unit", rt_unit, "It is for a target list. Leave it out")
        peaks = (
            None if targets is None else self.quantify(targets=targets, runs=runs, rt_unit=rt_unit)
        )
        return self._answer(runs, lambda queries: qc(queries, peaks))

    def spectrum(
        self, run: str, spectrum: int | str, *, mobility: bool = False, centroid: bool = False
    ) -> "Spectrum":
        """One spectrum, with exact m/z, and with its `peptide` if `psms` has one.

        Args:
            run: The run's name.
            spectrum: Its number in the `spectra` table, or its native id.
            mobility: Keep scans apart, each point with its mobility, instead of summing them.
            centroid: Give the instrument's centroids where they are stored, and otherwise ours.

        Example:
            >>> ds.spectrum("control_dda_1", "precursor=1").ms_level
            2
        """
        from tims2parquet.spectra.matches import with_best_match
        from tims2parquet.spectra.processing import SpectrumOptions
        from tims2parquet.spectra.stored import read_spectrum

        how, name = SpectrumOptions(mobility, centroid), self.run_name(run)

        def read(queries: Queries) -> "Spectrum":
            found = read_spectrum(queries.snapshot.run(name), spectrum, how)
            return with_best_match(found, queries) if self._psms else found

        return self._answer(name, read)

    def spectra(
        self,
        rows: Any = None,
        *,
        mobility: bool = False,
        centroid: bool = False,
        ms_level: int | None = None,
        refine_precursors: bool = False,
        threads: int | None = None,
    ) -> pa.RecordBatchReader:
        """Stream spectra, each once, in the order of run and spectrum.

        A row has `run`, the columns of `spectra`, and the lists `mz` (exact and ascending) and
        `intensity`, just as `spectra` of the raw run gives them.

        Args:
            rows: A query, a DuckDB relation or a dataframe with `run` and one of `spectrum`,
                `native_id` and `frame` (with `scan`, for peaks). By default, every spectrum.
            mobility: Keep scans apart, and add the list `peak_mobility`.
            centroid: Give the instrument's centroids where they are stored, and otherwise ours.
            ms_level: Only the spectra of this level, 1 or 2.
            refine_precursors: Measure each precursor's m/z again in the MS1 frames.
            threads: How many threads read. By default there is one for each core.

        Example:
            >>> table = ds.spectra("FROM spectra WHERE ms_level = 2 LIMIT 3").read_all()
            >>> len(table), table.column_names[-2:]
            (3, ['mz', 'intensity'])
        """
        from tims2parquet.spectra.batches import as_reader
        from tims2parquet.spectra.processing import SpectrumOptions
        from tims2parquet.spectra.stored import stored_batches

        how, level = (
            SpectrumOptions(mobility, centroid, refine_precursors),
            arguments.level(ms_level),
        )
        threads, wanted = thread_count(threads), self._identify(rows, _callers_variables())
        return as_reader(stored_batches(wanted, how, threads, level), how, with_run=True)

    def summed_spectrum(
        self,
        run: str,
        rt: Range | None = None,
        mobility: Range | None = None,
        background: Range | None = None,
        *,
        centroid: bool = False,
        ms_level: int | None = None,
        polarity: str | None = None,
        precursor: float | None = None,
    ) -> "Spectrum":
        """The sum of a run's spectra over a range of time, or over all the pixels of an image.

        Args:
            run: The run's name.
            rt: Retention times in seconds, as (lower, upper). Both are included. By default, all.
            mobility: Mobilities in the run's unit, as (lower, upper). Both are included.
            background: Times whose mean spectrum is subtracted from each spectrum of the sum.
            centroid: Pick the peaks of the sum.
            ms_level: 1 or 2. By default 2 with a precursor, and otherwise the lowest in the range.
            polarity: "+" or "-". It is needed where the range has both.
            precursor: Only the spectra whose isolation window holds this m/z.

        Example:
            >>> ds.summed_spectrum("control_dda_1", rt=(49, 73), background=(0, 20)).ms_level
            1
        """
        from tims2parquet.spectra.averaging import Region, summed_spectrum
        from tims2parquet.spectra.lookup import Wanted
        from tims2parquet.spectra.stored import StoredSource

        region, name = (
            Region(rt, mobility, background, ms_level, polarity, precursor),
            self.run_name(run),
        )
        centroid = arguments.flag("centroid", centroid)

        def summed(queries: Queries) -> "Spectrum":
            source = StoredSource(Wanted.all_of(queries.snapshot.run(name)))
            return summed_spectrum(source, region, centroid, thread_count(None))

        return self._answer(name, summed)

    def export(
        self,
        path: AnyPath,
        rows: Any = None,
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
        """Write spectra as MGF, MSP, mzML, imzML or Parquet, and list the files.

        Rows of `psms` carry their peptides into the file, which makes an MSP a spectral library.

        Args:
            path: A name that ends in .mgf, .msp, .mzML, .mzML.gz, .imzML or .parquet. With
                `{run}` in it, each run has a file of its own.
            rows: A query, a DuckDB relation or a dataframe, as for `spectra`, or one `Spectrum`.
                By default, every spectrum.
            ms_level: 1 or 2. By default MGF and MSP take MS/MS, and the others both.
            centroid: Write centroids. False writes profiles, where the run has them.
            mobility: Give each peak its mobility. MGF and MSP have no place for it.
            top_n: Keep only this many of the most intense peaks of each spectrum.
            min_intensity: Keep only the peaks of at least this intensity.
            refine_precursors: Measure each precursor's m/z again in the MS1 frames.
            threads: How many threads read. By default there is one for each core, up to three.
            progress: A function that is told how many spectra are written, and of how many.

        Example:
            >>> ds.export("{run}.mgf", "FROM spectra WHERE precursor_charge = 2")[0].name
            'control_dda_1.mgf'
        """
        from tims2parquet.export.files import Choice, Export
        from tims2parquet.export.saving import files_named_in
        from tims2parquet.spectra.processing import SpectrumOptions
        from tims2parquet.spectra.spectrum import Spectrum

        how = SpectrumOptions(mobility, centroid, refine_precursors, top_n, min_intensity)
        inputs = [*self._input_files, *files_named_in(rows)]
        export = Export(path, ms_level, how, threads, progress, inputs)
        if isinstance(rows, Spectrum):
            return export.write([Choice.of_spectrum(rows)], are_chosen=True)
        wanted = self._identify(rows, _callers_variables())
        return export.write([Choice.of_stored(each) for each in wanted], rows is not None)

    def tokens(
        self,
        rows: Any,
        *,
        lossless: bool = False,
        compression: "Compression" = "z",
        top_n: int | None = None,
        mobility: bool = False,
        centroid: bool = False,
        url: str | None = None,
        threads: int | None = None,
    ) -> pa.RecordBatchReader:
        """Stream `run`, `spectrum`, `native_id` and `token` for each spectrum of `spectra(rows)`.

        Rows of `psms` give a token for each peptide of a spectrum, and the column `peptide`.

        Args:
            rows: A query, a DuckDB relation or a dataframe, as for `spectra`.
            lossless: Keep every bit. By default m/z is within 0.1 ppm and intensity within 0.028%.
            compression: "z" for zlib, "r" for none, "b" for Brotli, or "auto" for the shortest.
            top_n: Keep only this many of the most intense points, and say so in the token.
            mobility: Keep scans apart, each point with its mobility, instead of summing them.
            centroid: Give the instrument's centroids where they are stored, and otherwise ours.
            url: Give links: this address, with the token as its fragment.
            threads: How many threads or processes encode. By default, one for each core.

        Example:
            >>> ds.tokens("FROM spectra LIMIT 1", top_n=20).read_all().column_names
            ['run', 'spectrum', 'native_id', 'token']
        """
        from tims2parquet.export.tokens import export_tokens
        from tims2parquet.spectra.processing import SpectrumOptions
        from tims2parquet.spectra.spectrum import TokenOptions

        how, threads = SpectrumOptions(mobility, centroid), thread_count(threads)
        options = TokenOptions(lossless, compression, top_n, url)
        return export_tokens(self._identify(rows, _callers_variables()), how, options, threads)

    def queries(self, runs: Runs = None) -> Queries:
        """Some runs as they are at this moment, in the form that the package's own layers take.

        Args:
            runs: One run or several. By default, all.

        Example:
            >>> ds.queries("control_dda_1").fetch("SELECT run FROM runs").to_pylist()
            [{'run': 'control_dda_1.d'}]
        """
        snapshot = self._snapshot(runs)
        views = {"samples": self._samples.view(snapshot)} if self._samples else {}
        if self._psms:
            views["psms"] = self._psms.view(snapshot, runs is None and self._only is None)
        return Queries(self._catalog.open, Definitions(snapshot, views, {"qc": _qc_view}))

    def close(self) -> None:
        """Release DuckDB's memory and temporary files now, instead of at garbage collection.

        Example:
            >>> t2p.open_dataset("out").close()
        """
        self._catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Dataset {str(self._store)!r} with {len(self.runs):,} runs>"

    def _repr_html_(self) -> str:
        return self._answer(None, as_html)

    def _snapshot(self, runs: Runs = None) -> Snapshot:
        return self._finder.snapshot(self._only if runs is None else self.run_names(runs))

    def _answer(self, runs: Runs, ask: Callable[[Queries], Answer]) -> Answer:
        names = None if runs is None else self.run_names(runs)
        for _ in range(_ATTEMPTS - 1):
            try:
                return ask(self.queries(names))
            except RunReplacedError:
                continue
        return ask(self.queries(names))

    def _rows(
        self, runs: Runs, stream: bool, ask: Callable[[Queries], pa.RecordBatchReader]
    ) -> pa.Table | pa.RecordBatchReader:
        if arguments.flag("stream", stream):
            return self._answer(runs, ask)
        return self._answer(runs, lambda queries: ask(queries).read_all())

    def _identify(self, rows: Any, variables: Mapping[str, Any]) -> "list[Wanted]":
        if rows is None:
            from tims2parquet.spectra.lookup import Wanted

            return [Wanted.all_of(run) for run in self._snapshot().runs.values()]
        from tims2parquet.spectra.identifying import identify_spectra

        return self._answer(None, lambda queries: identify_spectra(queries, rows, variables))


def _qc_view(queries: Queries) -> str:
    from tims2parquet.analysis.quality.table import qc_view

    return qc_view(queries)


def _callers_variables() -> dict[str, Any]:
    """Those of the code that called a method of `Dataset`, which DuckDB would see by itself."""
    frame = sys._getframe(2)
    return {**frame.f_globals, **frame.f_locals}
