"""A bucket behind a gateway that delays, repeats and reorders requests, and writers that pause.

The suite tries some moments of each command. TIMS2PARQUET_EVERY_MOMENT=1 tries them all.
"""
# ruff: noqa: F811

import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime
from urllib.parse import unquote

import boto3
import pytest
from support.buckets import URL, server  # noqa: F401
from support.converting import contents, require_finished
from werkzeug.wrappers import Response

import tims2parquet as t2p
from tims2parquet.store import leases
from tims2parquet.store.bucket import BucketStore
from tims2parquet.store.opening import open_publisher

pytestmark = pytest.mark.usefixtures("server")
KINDS = ["upload", "entry", "mark", "copy", "delete", "lease", "note"]


@pytest.fixture(scope="module")
def versions(originals, tmp_path_factory):
    """Two datasets with one run a.d each, by the number of its simulated peaks."""
    folder = tmp_path_factory.mktemp("versions")
    t2p.convert(originals / "archive" / "a.d", folder / "old")
    t2p.convert(originals / "other", folder / "new")
    return {2_000: folder / "old", 3_000: folder / "new"}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)


def kind_of(request):
    if request.method == "GET":
        return "read"
    if "x-amz-copy-source" in request.headers:
        return "copy"
    if request.method == "DELETE" or "delete" in request.args:
        return "delete"
    folder = request.path.split("/")[4]
    kinds = {"staging": "upload", "changes": "entry", "ready": "mark", "leases": "lease"}
    return kinds.get(folder, "note")


def peak_counts(url=URL):
    with t2p.open_dataset(url) as dataset:
        return dict(dataset.sql("SELECT run, count(*) FROM peaks GROUP BY run").fetchall())


def stored_as(expected, versions):
    return {
        (f"run={run}", table): files
        for run, peaks in expected.items()
        for (_, table), files in contents(versions[peaks]).items()
    }


class Gateway:
    """Times out on the first attempt at a request, which then reaches the server several times."""

    def __init__(self, kinds):
        self.kinds, self.chance, self.held, self.seen = kinds, random.Random(1), [], set()

    def __call__(self, request, serve):
        if self.held and request.method != "GET":
            self.chance.choice(self.held)()
        attempt = request.headers.get("amz-sdk-invocation-id")
        if kind_of(request) not in self.kinds or attempt in self.seen:
            return serve()
        self.seen.add(attempt)
        self.held.append(serve)
        return Response(status=504)

    def deliver_all(self, in_order):
        for serve in self.held if in_order else self.chance.sample(self.held, len(self.held)):
            serve()


def history(versions):
    """Make changes that use the same names and contents again. Yield what each leaves."""
    t2p.copy(versions[2_000], URL)
    yield {"a.d": 2_000}
    t2p.copy(versions[2_000], URL, overwrite=True)
    yield {"a.d": 2_000}
    t2p.remove(URL, "a")
    yield {}
    t2p.copy(versions[3_000], URL)
    yield {"a.d": 3_000}
    t2p.rename(URL, "a", "b")
    yield {"b.d": 3_000}
    t2p.rename(URL, "b", "a")
    yield {"a.d": 3_000}


@pytest.mark.parametrize("kind", KINDS)
def test_late_requests_of_one_kind_change_nothing(versions, server, kind):
    server.meddle = gateway = Gateway({kind})
    for expected in history(versions):
        gateway.deliver_all(in_order=False)
        assert peak_counts() == expected
        assert contents(URL) == stored_as(expected, versions)
    assert gateway.held
    assert {finding.severity for finding in t2p.check(URL)} <= {"warning"}
    server.meddle = None
    open_publisher(URL, {}).recover()
    assert t2p.check(URL) == []


def test_late_requests_of_all_kinds_together_change_no_answer(versions, server):
    server.meddle = gateway = Gateway(set(KINDS))
    for number, expected in enumerate(history(versions)):
        gateway.deliver_all(in_order=number % 2)
        assert peak_counts() == expected
    server.meddle = None
    t2p.copy(versions[3_000], URL, overwrite=True)
    assert peak_counts() == {"a.d": 3_000}


def test_a_late_copy_cannot_use_a_stage_that_a_late_upload_brought_back(versions, server):
    held, written = [], {}

    def dating(request, serve):
        """Honour the condition of a copy, as real servers do and moto does not."""

        def strictly(delay=0):
            written[request.path] = time.time() + delay
            source = "/" + unquote(request.headers.get("x-amz-copy-source", ""))
            limit = request.headers.get("x-amz-copy-source-if-unmodified-since")
            if limit and written[source] >= parsedate_to_datetime(limit).timestamp() + 1:
                return Response("<Error><Code>PreconditionFailed</Code></Error>", 412)
            return serve()

        if kind_of(request) in ("upload", "copy"):
            held.append(strictly)
        return strictly()

    server.meddle = dating
    t2p.copy(versions[2_000], URL)
    server.meddle = None
    t2p.copy(versions[3_000], URL, overwrite=True)
    # The condition has whole seconds, so the delay is stated instead of being left to the clock.
    for serve in held:
        serve(delay=60)
    assert contents(URL) == contents(versions[3_000])


def test_a_stage_stays_until_its_run_is_seen_in_the_tables(versions, server):
    t2p.copy(versions[2_000], URL)

    def forgetful(request, serve):
        if kind_of(request) == "copy" and request.path.startswith("/bucket/study/frames/"):
            return Response("<CopyObjectResult></CopyObjectResult>")
        return serve()

    server.meddle = forgetful
    with pytest.raises(t2p.DatasetError, match=r"frames.* was copied, but is not in the bucket"):
        t2p.copy(versions[3_000], URL, overwrite=True)
    server.meddle = None
    assert peak_counts() == {"a.d": 3_000}
    open_publisher(URL, {}).recover()
    require_finished(URL, contents(versions[3_000]))


COMMANDS = {
    "overwrite": lambda url, versions: t2p.copy(versions[2_000], url, overwrite=True),
    "remove": lambda url, versions: t2p.remove(url, "a"),
    "rename": lambda url, versions: t2p.rename(url, "a", "b"),
}


def moments(name):
    """List after how many writes to stop a command: in staging, at its decision, in the swap."""
    if os.environ.get("TIMS2PARQUET_EVERY_MOMENT"):
        return itertools.count()
    return {"overwrite": [15, 17, 19, 24], "rename": [16, 18, 19, 20, 26], "remove": [1, 2, 4]}[
        name
    ]


class Pause:
    """Stops one command before its n-th write, with all its threads, and without its noticing."""

    def __init__(self, patch, writes):
        self.reached, self.ended, self.thread = threading.Event(), threading.Event(), None
        make, ask, lapsed = BucketStore.__init__, BucketStore._request, leases._Lease._require_ended
        count, pause = itertools.count(), self

        def marked(store, *arguments):
            make(store, *arguments)
            store.is_paused = threading.current_thread() is pause.thread

        def asked(store, operation, key, **request):
            is_write = not operation.startswith("list") and "/leases/" not in str(request)
            if store.is_paused and is_write and next(count) >= writes:
                pause.reached.set()
            if store.is_paused and pause.reached.is_set():
                pause.ended.wait()
            return ask(store, operation, key, **request)

        patch.setattr(BucketStore, "__init__", marked)
        patch.setattr(BucketStore, "_request", asked)
        # To the other writer, the paused one's leases have lapsed.
        patch.setattr(
            leases._Lease,
            "_require_ended",
            lambda lease, key: lease._store.is_paused and lapsed(lease, key),
        )

    def run(self, command):
        self.thread = threading.current_thread()
        try:
            command()
        except t2p.Tims2ParquetError:
            return False
        finally:
            self.is_late = not self.reached.is_set()
            self.reached.set()
        return True


@pytest.mark.parametrize("name", COMMANDS)
def test_a_writer_that_outlives_its_lease_harms_no_newer_version(versions, name):
    client, failures = boto3.Session().client("s3"), 0
    for writes in moments(name):
        t2p.copy(versions[2_000], URL)
        with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
            pause = Pause(patch, writes)
            first = pool.submit(pause.run, lambda: COMMANDS[name](URL, versions))
            try:
                assert pause.reached.wait(60)
                t2p.copy(versions[3_000], URL, overwrite=True)
            finally:
                pause.ended.set()
            failures += not first.result()
        open_publisher(URL, {}).recover()
        found = peak_counts()
        assert found in ({"a.d": 3_000}, {"a.d": 3_000, "b.d": 2_000}), writes
        require_finished(URL, stored_as(found, versions))
        empty(client)
        if pause.is_late:
            break
    assert failures


def empty(client):
    keys = [{"Key": each["Key"]} for each in client.list_objects_v2(Bucket="bucket")["Contents"]]
    client.delete_objects(Bucket="bucket", Delete={"Objects": keys})


@pytest.mark.parametrize("name", ["rename", "remove"])
def test_a_command_that_is_cut_off_counts_once_and_can_be_repeated(versions, server, name):
    client = boto3.Session().client("s3")
    after = {"b.d": 2_000} if name == "rename" else {}
    for writes in moments(name):
        t2p.copy(versions[2_000], URL)
        count = itertools.count()

        def dying(request, serve, count=count, writes=writes):
            is_dead = kind_of(request) not in ("read", "lease") and next(count) >= writes
            return Response(status=400) if is_dead else serve()

        server.meddle = dying
        try:
            COMMANDS[name](URL, versions)
            break
        except t2p.DatasetError:
            server.meddle = None
        assert peak_counts() in ({"a.d": 2_000}, after), writes
        # A plain reader may miss the run for now, but does not find it under both names.
        assert len({run for run, _ in contents(URL)}) <= 1
        COMMANDS[name](URL, versions)
        assert contents(URL) == stored_as(after, versions)
        assert {finding.code for finding in t2p.check(URL)} <= {"no_runs"}
        empty(client)
    assert writes > 3


def test_a_replacement_that_the_last_release_left_unfinished_is_finished(versions):
    client, work = boto3.Session().client("s3"), "study/.tims2parquet"
    t2p.copy(versions[2_000], URL)
    for entry in client.list_objects_v2(Bucket="bucket", Prefix="study/")["Contents"]:
        if entry["Key"].startswith((f"{work}/changes/", "study/runs/")):
            client.delete_object(Bucket="bucket", Key=entry["Key"])
    for (_, table), files in contents(versions[3_000]).items():
        for file, content in files.items():
            key = f"{work}/staging/run=a.d/0123abcd/{table}/{file}"
            client.put_object(Bucket="bucket", Key=key, Body=content)
    client.put_object(Bucket="bucket", Key=f"{work}/ready/run=a.d/replacing-0123abcd", Body=b"")
    assert peak_counts() == {"a.d": 3_000}
    open_publisher(URL, {}).recover()
    require_finished(URL, contents(versions[3_000]))
