"""Spectra as files: which spectra go into which file, and in which format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import arguments
from tims2parquet.core.arrays import viewed
from tims2parquet.core.formats import SpectrumFormat
from tims2parquet.core.options import thread_count
from tims2parquet.errors import QueryError, UsageError
from tims2parquet.export import peak_lists
from tims2parquet.export.saving import replacing, require_no_input
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.lookup import Wanted
from tims2parquet.spectra.matches import match_of, with_matches
from tims2parquet.spectra.pipeline import Stream, open_stream, stream_of
from tims2parquet.spectra.processing import SpectrumOptions
from tims2parquet.spectra.source import Source
from tims2parquet.spectra.spectrum import Spectrum

#: Is told how many spectra are written, and how many there will be.
Progress = Callable[[int, int], object]

_RUN = "{run}"
_PEAK_LISTS = {SpectrumFormat.MGF: peak_lists.mgf, SpectrumFormat.MSP: peak_lists.msp}
# More threads would only wait for the one that writes, each with its batch in memory.
_MOST_THREADS = 3


class Choice(NamedTuple):
    """The spectra of one run that were asked for, without opening it yet."""

    run: str
    #: The MS level of each.
    levels: NDArray[Any]
    open: Callable[[int | None, SpectrumOptions], Stream]
    #: As in `Wanted`.
    matches: pa.Table | None = None

    @classmethod
    def of_source(cls, source: Source) -> "Choice":
        levels = viewed(source.spectra["ms_level"])
        return cls(source.run, levels, lambda level, how: open_stream(source.at_level(level), how))

    @classmethod
    def of_spectrum(cls, spectrum: Spectrum) -> "Choice":
        levels = np.array([spectrum.ms_level])
        return cls(
            spectrum.run, levels, lambda _, how: stream_of(spectrum, how), match_of(spectrum)
        )

    @classmethod
    def of_stored(cls, wanted: Wanted) -> "Choice":
        from tims2parquet.spectra.stored import StoredSource

        def open_(level: int | None, how: SpectrumOptions) -> Stream:
            source = StoredSource(wanted).at_level(level)
            if len(wanted.whole_frames):
                # They have the highest scan numbers, and Comet needs those to rise.
                source = source.only(
                    np.argsort(viewed(source.spectra["spectrum"]) < 0, stable=True)
                )
            return open_stream(source, how)

        return cls(wanted.run.name, wanted.levels(), open_, wanted.matches)

    def size(self, level: int | None) -> int:
        return len(self.levels) if level is None else int((self.levels == level).sum())


class Export:
    """The arguments of `Dataset.export`, checked before any query runs.

    `inputs` are the user's files that the export reads, and so must not replace.
    """

    def __init__(
        self,
        path: Any,
        ms_level: int | None,
        options: SpectrumOptions,
        threads: int | None,
        progress: Progress | None,
        inputs: Iterable[object],
    ) -> None:
        self._inputs = list(inputs)
        self._path = arguments.path("path", path)
        self._form = SpectrumFormat.of(self._path)
        self._level, self._options = arguments.level(ms_level), options
        self._threads = min(thread_count(threads), threads or _MOST_THREADS)
        if progress is not None and not callable(progress):
            raise arguments.refusal("progress", progress, "Give a function of two numbers")
        self._progress, self._done, self._total = progress, 0, 0
        if options.mobility and self._form in _PEAK_LISTS:
            raise UsageError(
                f"{self._form.name} has no place for each peak's mobility. Leave out the mobility "
                "option, or export as mzML or Parquet."
            )

    def write(self, choices: Sequence[Choice], are_chosen: bool) -> list[Path]:
        """`are_chosen` tells that the user named the spectra, and did not ask for all."""
        level = self._level
        # MS1 is written unasked only where the user chose nothing else.
        if level is None and self._form in _PEAK_LISTS:
            level = 2 if not are_chosen or any(each.size(2) for each in choices) else None
        if not (kept := [each for each in choices if each.size(level)]):
            if level and any(each.size(None) for each in choices):
                raise QueryError(
                    f"There are no MS{level} spectra to export. For the others, give "
                    f"--ms-level {3 - level} (ms_level={3 - level} in Python)."
                )
            raise QueryError("There are no spectra to export. Check the query and the runs.")
        files: dict[Path, list[Choice]] = {}
        for each in kept:
            files.setdefault(self._path_of(each.run), []).append(each)
        for path in files:
            require_no_input(path, self._inputs)
        if self._form.holds_one_run and len(files) < len(kept):
            raise UsageError(
                f"An {self._form.removesuffix('.gz')} file holds one run, and these spectra are of "
                f"{len(kept):,}. Put {_RUN} into the file's name, or choose one run."
            )
        self._total = sum(each.size(level) for each in kept)
        self._advance(0)
        for path, own in files.items():
            # The formats that hold one run hold each of its spectra once.
            streams = (
                with_matches(
                    each.open(level, self._options), each.matches, self._form.holds_one_run
                )
                for each in own
            )
            self._write_file(path, streams, any(each.matches is not None for each in own))
        return list(files)

    def _path_of(self, run: str) -> Path:
        if _RUN not in str(self._path):
            return self._path
        stem = peak_lists.run_stem(run)
        # A dataset may come from a stranger, whose names must not choose the folder.
        if not stem.strip(".") or "\0" in stem or PurePath(stem).name != stem:
            raise UsageError(
                f"The run {run!r} cannot stand for {_RUN}, since its name would be read as a "
                "path. Give it a plain name with `tims2parquet rename`."
            )
        return Path(str(self._path).replace(_RUN, stem))

    def _advance(self, count: int) -> None:
        self._done += count
        if self._progress:
            # A spectrum with several peptides can be written several times.
            self._progress(self._done, max(self._total, self._done))

    def _write_file(self, path: Path, streams: Iterator[Stream], has_matches: bool) -> None:
        form, pace = self._form, (self._threads, self._advance)
        with ExitStack() as stack:

            def opened(target: Path) -> BinaryIO:
                return stack.enter_context(stack.enter_context(replacing(target, path)).open("wb"))

            file = opened(path)
            if form in _PEAK_LISTS:
                for stream in streams:
                    spell = partial(_spelled, _PEAK_LISTS[form], stream.options)
                    for count, text in stream.map(spell, self._threads):
                        file.write(text)
                        self._advance(count)
            elif form is SpectrumFormat.PARQUET:
                from tims2parquet.export.spectrum_rows import write_rows

                first = next(streams)
                write_rows(chain([first], streams), first.options, has_matches, file, *pace)
            elif form is SpectrumFormat.IMZML:
                from tims2parquet.export.imzml import write_imzml

                write_imzml(next(streams), file, opened(path.with_suffix(".ibd")), *pace)
                # If this fails, an earlier export still has its own arrays.
                file.flush()
            else:
                from tims2parquet.export.mzml import write_mzml

                if form is SpectrumFormat.MZML_GZ:
                    from isal.igzip import IGzipFile

                    file = stack.enter_context(IGzipFile("", "wb", 1, file, mtime=0))  # type: ignore[assignment]
                write_mzml(next(streams), file, *pace)


def _spelled(
    spell: Callable[[Batch], bytes], options: SpectrumOptions, batch: Batch
) -> tuple[int, bytes]:
    return len(batch), spell(batch if options.drops_points else batch.with_zeros())
