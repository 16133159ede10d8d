"""From the place that a user names to the store behind it."""

import re
from typing import TYPE_CHECKING, Any

from tims2parquet.core import arguments
from tims2parquet.core.urls import split_url
from tims2parquet.errors import DatasetError, UsageError
from tims2parquet.readers.discovery import absolute, enclosing_run
from tims2parquet.store.base import Store
from tims2parquet.store.local import LocalStore
from tims2parquet.store.publishing import Publisher

if TYPE_CHECKING:
    from tims2parquet.store.bucket import BucketStore


def is_dataset(place: Any) -> bool:
    """A URL that holds no dataset is an error, since it cannot be a raw run either."""
    if split_url(place):
        return bool(open_store(place))
    return LocalStore(absolute(arguments.path("path", place))).is_dataset()


def open_store(place: Any) -> Store:
    """The store of a dataset that exists."""
    if bucket := _bucket_store(place):
        if bucket.is_dataset():
            return bucket
        raise DatasetError(
            f"{bucket} is not a dataset: it has no runs table. Give the output of a conversion. "
            "Raw runs cannot be read from a bucket."
        )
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
    # Imported here, so that queries do not wait for what only writing needs.
    if bucket := _bucket_store(place):
        from tims2parquet.store.bucket_publishing import BucketPublisher

        return BucketPublisher(bucket, settings)
    from tims2parquet.store.local_publishing import LocalPublisher

    return LocalPublisher(_local_store(arguments.path("out", place)), settings)


def _bucket_store(place: Any) -> "BucketStore | None":
    if not (url := split_url(place)):
        return None
    if url[0] != "s3":
        raise UsageError(
            f"A dataset cannot be at a URL that starts with {url[0]}://. Give a folder, or "
            "s3://bucket/prefix."
        )
    # As pathlib would, so that the command line and Python mean the same place.
    bucket, *parts = [part for part in url[1].split("/") if part not in ("", ".")] or [""]
    prefix = "/".join(parts)
    if not re.fullmatch(r"[\w.-]+", bucket, re.A) or "?" in prefix or ".." in parts:
        # The URL is not shown, since it may hold a password or a signature.
        raise UsageError(
            "An s3:// URL must be s3://bucket/prefix, without a password, a port, `..` or `?`. "
            "Credentials and the server come from the AWS settings, such as AWS_ENDPOINT_URL."
        )
    from tims2parquet.store.bucket import BucketStore

    return BucketStore(bucket, arguments.text("prefix", prefix))


def _local_store(path: Any) -> LocalStore:
    root = absolute(path)
    if not arguments.is_unicode(str(root)):
        raise DatasetError(
            f"The path {str(root)!a} is not valid UTF-8, which query engines need. Rename that "
            "folder, or use another."
        )
    return LocalStore(root)
