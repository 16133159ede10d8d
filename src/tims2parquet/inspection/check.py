"""What is wrong with a raw run or a dataset."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from tims2parquet.errors import Finding, UsageError
from tims2parquet.inspection.integrity import check_dataset
from tims2parquet.store.layout import is_dataset

AnyPath = str | PathLike[str]


def check(
    path: AnyPath,
    sources: AnyPath | Iterable[AnyPath] = (),
    *,
    runs: Iterable[str] | None = None,
    threads: int | None = None,
) -> list[Finding]:
    """The findings on a raw run, with every frame decoded; or on the files of a dataset.

    With `sources`, which are as in `convert`, the dataset's runs from them are checked and every
    peak is compared with the raw run. `runs` limits the check of a dataset to some names.
    """
    paths = [Path(sources)] if isinstance(sources, str | PathLike) else list(map(Path, sources))
    # The other checks are imported late, so that checksums alone do not wait for numba.
    if not is_dataset(Path(path)):
        if paths or runs:
            raise UsageError(f"{path} is not a dataset. --source and --run only apply to one.")
        from tims2parquet.inspection.raw import check_run

        return check_run(Path(path), threads)
    if not paths:
        return check_dataset(Path(path), runs, threads)
    if runs:
        raise UsageError("--source already chooses the runs to check. Leave out --run.")
    from tims2parquet.inspection.comparing import compare_sources

    return compare_sources(Path(path), paths, threads)
