"""A dataset in an S3 bucket."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import groupby
from math import ceil
from typing import Any

import pyarrow as pa
import xxhash

from tims2parquet.store import layout, s3
from tims2parquet.store.base import BucketError, FileState, Item, Result, Store
from tims2parquet.store.bucket_files import TAIL_BYTES, BucketFile

#: How many requests wait for the server at once.
REQUESTS_AT_ONCE = 32
_MOST_DELETED_AT_ONCE = 1000


class BucketStore(Store):
    """It holds no credentials: each process that gets it uses its own AWS settings."""

    is_remote = True

    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket, self._prefix = bucket, prefix and f"{prefix}/"
        #: By folder, each file as it was last listed for a query. DuckDB reads these versions.
        self.listed: dict[str, dict[str, FileState]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BucketStore, (self._bucket, self._prefix[:-1])

    def locate(self, key: str = "") -> str:
        url = f"s3://{self._bucket}/{self._prefix}{key}"
        return url if key else url[:-1]

    def steps(self) -> Iterator[tuple["BucketStore", str]]:
        """Each place above this one, with the name that leads on from it."""
        parts = self._prefix.split("/")[:-1]
        for depth, name in enumerate(parts):
            yield BucketStore(self._bucket, "/".join(parts[:depth])), name

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        if len(items := list(items)) < 2:
            return list(map(function, items))
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(function, items))

    def names(self, folder: str) -> Iterator[str]:
        # Asked for folders alone, some servers name those too whose files have all been deleted.
        names = (key[len(folder) + 1 :].partition("/")[0] for key, _ in self._files(f"{folder}/"))
        return (name for name, _ in groupby(names))

    def keys_below(self, folder: str) -> Iterator[str]:
        return iter(self.states_below(folder))

    def states_below(self, folder: str) -> dict[str, FileState]:
        return dict(self._files(f"{folder}/"))

    def states(self, folder: str, keys: Iterable[str]) -> list[FileState | None]:
        return list(map(self.list_for_query(folder).get, keys))

    def list_for_query(self, folder: str) -> dict[str, FileState]:
        found = self.listed[folder] = self.states_below(folder)
        return found

    def state(self, key: str) -> FileState | None:
        # Unlike HEAD, a listing finds folders too, and says why it fails.
        for start in (key, f"{key}/"):
            if not (first := next(self._files(start, MaxKeys=1), None)):
                return None
            if first[0] == key or first[0].startswith(f"{key}/"):
                return first[1]
        return None

    def is_dataset(self) -> bool:
        return self.state(layout.WORK_FOLDER) is not None or super().is_dataset()

    def open(self, key: str) -> pa.NativeFile:
        try:
            tail, answer = self._download(key, Range=f"bytes=-{TAIL_BYTES}")
        except s3.ConditionError:
            # An empty object has no range.
            return pa.BufferReader(b"")
        size = int(answer.get("ContentRange", "").rpartition("/")[2] or len(tail))
        if len(tail) == size:
            return pa.BufferReader(tail)
        return BucketFile(
            lambda spans: self.map(lambda span: self.fetch(key, answer["ETag"], span), spans),
            size,
            {size - len(tail): tail},
        )

    def fetch(self, key: str, etag: str, span: range) -> bytes:
        """Some bytes of one version of a file."""
        return self._download(key, IfMatch=etag, Range=f"bytes={span.start}-{span.stop - 1}")[0]

    def checksum(self, key: str) -> str:
        digest = xxhash.xxh3_64()
        for piece in self.pieces(key):
            digest.update(piece)
        return digest.hexdigest()

    def put(self, key: str, content: bytes, only_new: bool = False) -> bool:
        """False if the file was to be new, and another was there first."""
        try:
            condition = {"IfNoneMatch": "*"} if only_new else {}
            self._request("put_object", key, Key=self._prefix + key, Body=content, **condition)
        except s3.ConditionError:
            if not only_new:
                raise
            return False
        return True

    def put_once(self, key: str, content: bytes) -> None:
        """Write a file by requests that cannot write it again, should they arrive a second time.

        That takes a multipart upload, whose id the server forgets when the upload is complete.
        """
        upload = {"Key": self._prefix + key}
        upload["UploadId"] = self._request("create_multipart_upload", key, **upload)["UploadId"]
        etag = self._request("upload_part", key, PartNumber=1, Body=content, **upload)["ETag"]
        parts = {"Parts": [{"PartNumber": 1, "ETag": etag}]}
        try:
            self._request("complete_multipart_upload", key, MultipartUpload=parts, **upload)
        except BucketError:
            # If only the answer was lost, the repeated request has found no upload.
            if self.state(key) is None:
                raise

    def copy(self, key: str, target: str, written_by: float | None = None) -> None:
        """Have the server copy a file, unless that was written later than `written_by`."""
        request: dict[str, Any] = {
            "CopySource": {"Bucket": self._bucket, "Key": self._prefix + key}
        }
        if written_by is not None:
            # The header has whole seconds, while some servers keep fractions.
            request["CopySourceIfUnmodifiedSince"] = datetime.fromtimestamp(ceil(written_by), UTC)
        self._request("copy_object", key, Key=self._prefix + target, **request)

    def delete(self, keys: Iterable[str]) -> None:
        objects = [{"Key": self._prefix + key} for key in keys]
        for start in range(0, len(objects), _MOST_DELETED_AT_ONCE):
            batch = {"Objects": objects[start : start + _MOST_DELETED_AT_ONCE], "Quiet": True}
            for refused in self._request("delete_objects", "", Delete=batch).get("Errors", ()):
                # Some servers only report their load here, where boto3 does not retry.
                key = refused["Key"].removeprefix(self._prefix)
                self._request("delete_object", key, Key=refused["Key"])

    def require_conditional_writes(self, folder: str) -> None:
        key = f"{folder}/probe-{os.urandom(8).hex()}"
        self.put(key, b"first")
        is_ignored = self.put(key, b"second", only_new=True)
        self.delete([key])
        if is_ignored:
            raise BucketError(
                f"The server of {self} ignores conditional writes (If-None-Match), so two writers "
                "could spoil each other's runs. Upgrade it, or convert into a folder and upload "
                "that with another tool."
            )

    def _request(self, operation: str, key: str, **request: Any) -> dict[str, Any]:
        with s3.explaining(self.locate(key)):
            return getattr(s3.client(), operation)(Bucket=self._bucket, **request)

    def _download(self, key: str, **request: Any) -> tuple[bytes, dict[str, Any]]:
        url = self.locate(key)
        try:
            return s3.download(url, Bucket=self._bucket, Key=self._prefix + key, **request)
        except s3.AccessError:
            # To a user who may not list the whole bucket, a missing object can be "denied".
            if self.state(key) is None:
                raise FileNotFoundError(errno.ENOENT, "No such object", url) from None
            raise

    def _files(self, start: str, **request: Any) -> Iterator[tuple[str, FileState]]:
        """Those whose keys begin with `start`, in the order of their keys and lazily."""
        while True:
            page = self._request("list_objects_v2", "", Prefix=self._prefix + start, **request)
            for entry in page.get("Contents", ()):
                modified, etag = entry["LastModified"].timestamp(), entry.get("ETag", "")
                # Some tools keep an empty object for each folder.
                if not entry["Key"].endswith("/"):
                    state = FileState(entry["Size"], (etag, modified), modified, etag)
                    yield entry["Key"][len(self._prefix) :], state
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]
