"""What is wrong with a raw run or a dataset."""

from collections.abc import Iterable

from tims2parquet.core import arguments
from tims2parquet.core.arguments import AnyPath, Runs
from tims2parquet.core.options import thread_count
from tims2parquet.errors import Finding, UsageError
from tims2parquet.inspection.integrity import check_dataset
from tims2parquet.store.opening import is_dataset, open_store


def check(
    path: AnyPath,
    sources: AnyPath | Iterable[AnyPath] = (),
    *,
    runs: Runs = None,
    threads: int | None = None,
) -> list[Finding]:
    """The findings on a raw run, with every frame decoded; or on the files of a dataset.

    Args:
        path: A raw run or a dataset.
        sources: Raw runs or folders of them, as for `convert`. Only their runs in the dataset are
            checked, and every peak is compared with the raw run.
        runs: The names of the runs to check in a dataset. By default, all.
        threads: How many threads check. By default there is one for each core.

    Example:
        >>> t2p.check("out")
        []
    """
    paths, threads = arguments.paths("sources", sources), thread_count(threads)
    # The other checks are imported late, so that checksums alone do not wait for numba.
    if not is_dataset(path):
        if paths or runs is not None:
            raise UsageError(f"{path} is not a dataset. --source and --run only apply to one.")
        from tims2parquet.inspection.raw import check_run

        return check_run(arguments.path("path", path), threads)
    if not paths:
        return check_dataset(open_store(path), runs, threads)
    if runs is not None:
        raise UsageError("--source already chooses the runs to check. Leave out --run.")
    from tims2parquet.inspection.comparing import compare_sources

    return compare_sources(open_store(path), paths, threads)
