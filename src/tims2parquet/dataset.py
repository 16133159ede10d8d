"""A converted dataset, open for questions."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from tims2parquet.analysis.chromatograms import Extraction, Runs
from tims2parquet.analysis.overview import as_html
from tims2parquet.analysis.samples import Samples
from tims2parquet.core.arguments import Range
from tims2parquet.core.extras import import_extra
from tims2parquet.core.schema import TABLES
from tims2parquet.errors import DatasetError, QueryError, UsageError
from tims2parquet.readers.discovery import absolute, enclosing_run
from tims2parquet.sql import views
from tims2parquet.sql.macros import macros
from tims2parquet.store.layout import finished_runs, is_dataset, open_file, read_file

if TYPE_CHECKING:
    import duckdb
    import pandas
    import polars
    import pyarrow.dataset

    from tims2parquet.spectra.spectrum import Spectrum
    from tims2parquet.spectrl import Compression
    from tims2parquet.sql.catalog import Catalog


def open_dataset(path: str | PathLike[str], runs: Runs = None, *, samples: Any = None) -> "Dataset":
    """Open the dataset in the folder `path`, or only some of its `runs`.

    `samples` is a CSV, TSV or SDRF file, or a dataframe, that becomes the `samples` view.
    """
    return Dataset(path, runs, samples=samples)


class Dataset:
    """The finished runs of a dataset, including those that finish after it was opened.

    A run can be named with or without its `.d`.
    """

    def __init__(
        self, path: str | PathLike[str], runs: Runs = None, *, samples: Any = None
    ) -> None:
        self.path = absolute(Path(path))
        _require_dataset(Path(path))
        self._only: set[str] | None = None
        self._checked: set[Path] = set()
        self._compact: bool | None = None
        if runs is not None:
            self._only = set(self.run_names(runs))
        self._samples_view: tuple[list[str] | None, str] = None, ""
        self._samples = None if samples is None else Samples(samples)
        shown = self.runs
        if self._samples:
            self._samples.warn_of_mismatches(shown, finished_runs(self.path))

    @property
    def runs(self) -> list[str]:
        """The names of the runs, sorted."""
        return list(self._finished())

    def run_name(self, run: str) -> str:
        """The dataset's own name for a run."""
        return resolve_run(self.path, run, self._only)

    def run_names(self, runs: str | Iterable[str]) -> list[str]:
        """The dataset's own names for one run or several, sorted."""
        given = runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
        if names := sorted({self.run_name(run) for run in given}):
            return names
        raise UsageError("The list of runs is empty. Name a run, or leave it out for all.")

    def sql(self, query: str, parameters: Any = None) -> "duckdb.DuckDBPyRelation":
        """Run SQL on the views and macros. `parameters` fill its `?` or `$name` placeholders."""
        return self.catalog.sql(query, parameters)

    @property
    def connection(self) -> "duckdb.DuckDBPyConnection":
        """The DuckDB connection, with every view and macro defined."""
        catalog = self.catalog
        with catalog.explaining():
            catalog.define_all()
        return catalog.connection

    def definitions(self) -> str:
        """SQL that defines the views and macros in any DuckDB, such as its own shell."""
        runs = self.runs
        if not runs:
            raise DatasetError(f"{self.path} has no runs yet. Convert some first.")
        return self.catalog.script([None] if self._only is None else runs)

    def xic(
        self,
        mz: float | None = None,
        ppm: float | None = None,
        *,
        da: float | None = None,
        targets: Any = None,
        precursor: float | None = None,
        runs: Runs = None,
        rt: Range | None = None,
        mobility: Range | None = None,
        ms_level: int | None = None,
    ) -> pa.Table:
        """The summed intensity within `mz` +- `ppm` (20) or +- `da`, in each MS1 frame.

        A frame that measured the m/z without signal has a zero; other frames have no row.
        `targets`, a file or a dataframe, takes the place of `mz`. With `precursor`, `mz` is a
        fragment, in the scans that isolated that m/z. `rt` (seconds) and `mobility` (the runs'
        unit) are pairs of bounds, both included.
        """
        extraction = Extraction(self, ppm, da, runs, rt, mobility, ms_level)
        return extraction.traces(mz, targets, precursor).read_all()

    def quantify(
        self,
        mz: float | None = None,
        ppm: float | None = None,
        *,
        da: float | None = None,
        targets: Any = None,
        runs: Runs = None,
        rt: Range | None = None,
        mobility: Range | None = None,
        ms_level: int | None = None,
    ) -> pa.Table:
        """The area (intensity times seconds) and the apex of each chromatogram of `xic`."""
        extraction = Extraction(self, ppm, da, runs, rt, mobility, ms_level)
        return extraction.quantities(mz, targets).read_all()

    def polars(self, table: str) -> "polars.LazyFrame":
        """A table or view as a lazy polars frame."""
        from tims2parquet.store.dataframes import polars_frame

        import_extra("polars", "polars")
        if table not in TABLES:
            return self._whole(table).pl(lazy=True)
        finished = self._finished()
        return polars_frame(self.path, list(finished), table, self._is_compact(finished))

    def pandas(self, table: str) -> "pandas.DataFrame":
        """A whole table or view, in memory. For part of one, use `sql(...).df()`."""
        import_extra("pandas", "pandas")
        relation = self._whole(table)
        with self.catalog.explaining():
            return relation.df()

    def arrow(self, table: str) -> "pyarrow.dataset.Dataset":
        """A stored table as a pyarrow dataset."""
        from tims2parquet.store.dataframes import arrow_dataset

        if table not in TABLES:
            raise QueryError(
                f"{table!r} is not among the stored tables: {', '.join(sorted(TABLES))}. "
                "For a view, use sql(...).arrow()."
            )
        finished = self._finished()
        return arrow_dataset(self.path, list(finished), table, self._is_compact(finished))

    def spectrum(
        self, run: str, spectrum: int | str, *, mobility: bool = False, centroid: bool = False
    ) -> "Spectrum":
        """One spectrum, by its number or native id, with exact m/z.

        It is summed over mobility, unless `mobility` keeps its scans apart. `centroid` takes the
        instrument's centroids in place of a profile.
        """
        from tims2parquet.spectra.stored import read_spectrum

        return read_spectrum(self.path, self.run_name(run), spectrum, mobility, centroid)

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
        """Stream `run`, `spectrum`, `native_id` and `token` for the spectra that `rows` identify.

        `rows` is a query, a DuckDB relation or a dataframe with `run` and one of `spectrum`,
        `native_id` and `frame` (with `scan`, for peaks). Each spectrum comes once, in the order of
        run and frame. The options are those of `spectrum` and of `Spectrum.token`.
        """
        from tims2parquet.export.tokens import export_tokens
        from tims2parquet.spectra.identifying import identify_spectra
        from tims2parquet.spectra.spectrum import TokenOptions

        options = TokenOptions(lossless, compression, top_n, url)
        wanted = identify_spectra(self, rows)
        return export_tokens(self.path, wanted, options, mobility, centroid, threads)

    @property
    def catalog(self) -> "Catalog":
        """The views and macros, over the runs that are finished now."""
        finished = self._finished()
        statements = views.derived_views(self._is_compact(finished)) | macros()
        if self._samples:
            if self._samples_view[0] != list(finished):
                view = self._samples.view(finished, finished_runs(self.path))
                self._samples_view = list(finished), view
            statements["samples"] = self._samples_view[1]
        self._catalog.show(list(finished), statements)
        return self._catalog

    def close(self) -> None:
        """Release DuckDB's memory and temporary files now, instead of at garbage collection."""
        if catalog := self.__dict__.pop("_catalog", None):
            catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Dataset {str(self.path)!r} with {len(self.runs):,} runs>"

    def _repr_html_(self) -> str:
        return as_html(self)

    @cached_property
    def _catalog(self) -> "Catalog":
        from tims2parquet.export.token_function import token_function
        from tims2parquet.sql.catalog import Catalog

        catalog = Catalog(self.path)
        catalog.functions["spectrl"] = token_function(self.path)
        return catalog

    def _finished(self) -> dict[str, Path]:
        finished = finished_runs(self.path, self._only)
        for file in finished.values():
            if file not in self._checked:
                with open_file(file):
                    self._checked.add(file)
                self._compact = None
        return finished

    def _is_compact(self, finished: dict[str, Path]) -> bool:
        if self._compact is None and finished:
            first = next(iter(finished.values()))
            self._compact = read_file(first, ["compact"])["compact"][0].as_py()
        return bool(self._compact)

    def _whole(self, table: str) -> "duckdb.DuckDBPyRelation":
        if table not in (known := self.catalog.tables):
            raise QueryError(f"There is no table {table!r}. The tables are: {', '.join(known)}.")
        return self.sql(f"FROM {table}")


def resolve_run(root: Path, run: str, among: set[str] | None = None) -> str:
    """The finished run that a user means by `run`."""
    spellings = [str(run), f"{run}.d"]
    allowed = [name for name in spellings if among is None or name in among]
    if found := finished_runs(root, allowed):
        return next(iter(found))
    known = list(finished_runs(root, among))
    for name in known:
        if name.casefold() in map(str.casefold, spellings):
            return name
    similar = get_close_matches(spellings[1], known, 5, cutoff=0)
    raise QueryError(
        f"{root} has no run {run!r}. "
        + (f"The closest names are: {', '.join(similar)}." if similar else "It has no runs yet.")
    )


def _require_dataset(path: Path) -> None:
    if is_dataset(path):
        return
    if not path.exists():
        raise DatasetError(f"{path} does not exist. Give the output folder of a conversion.")
    if enclosing_run(path):
        raise DatasetError(
            f"{path} is a raw run, not a dataset. Convert it first: tims2parquet RUN OUT"
        )
    raise DatasetError(
        f"{path} is not a dataset: it has no runs table. Give the output folder of a conversion."
    )
