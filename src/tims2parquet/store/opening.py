"""From the place that a user names to the store behind it."""

from typing import Any

from tims2parquet.core import arguments
from tims2parquet.errors import DatasetError
from tims2parquet.readers.discovery import absolute, enclosing_run
from tims2parquet.store.base import Store
from tims2parquet.store.local import LocalStore
from tims2parquet.store.publishing import Publisher


def is_dataset(place: Any) -> bool:
    return LocalStore(absolute(arguments.path("path", place))).is_dataset()


def open_store(place: Any) -> Store:
    """The store of a dataset that exists."""
    path = arguments.path("path", place)
    if is_dataset(path):
        return _local_store(path)
    if not path.exists():
        raise DatasetError(f"{path} does not exist. Give the output folder of a conversion.")
    if enclosing_run(path):
        raise DatasetError(
            f"{path} is a raw run, not a dataset. Convert it first: tims2parquet RUN OUT"
        )
    raise DatasetError(
        f"{path} is not a dataset: it has no runs table. Give the output folder of a conversion."
    )


def open_publisher(place: Any, settings: dict[str, Any]) -> Publisher:
    """What writes into the dataset at `place`, which need not exist yet."""
    # Imported here, so that queries do not wait for the locking library.
    from tims2parquet.store.local_publishing import LocalPublisher

    return LocalPublisher(_local_store(arguments.path("out", place)), settings)


def _local_store(path: Any) -> LocalStore:
    root = absolute(path)
    if not arguments.is_unicode(str(root)):
        raise DatasetError(
            f"The path {str(root)!a} is not valid UTF-8, which query engines need. Rename that "
            "folder, or use another."
        )
    return LocalStore(root)
