"""A dataset in a bucket, against the same dataset in a folder. The server is moto on loopback."""
# ruff: noqa: F811

import itertools
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3
import pytest
from support.buckets import KEY, SECRET, URL, server  # noqa: F401
from support.converting import COMMAND, contents, require_finished, require_whole, statuses
from werkzeug.wrappers import Response

import tims2parquet as t2p
from tims2parquet.conversion import blocks
from tims2parquet.store import leases, s3
from tims2parquet.store.keeping import remove, rename
from tims2parquet.store.opening import open_publisher
from tims2parquet.store.transfers import copy

pytestmark = pytest.mark.usefixtures("server")
EVERYTHING = "FROM peaks ORDER BY ALL"


def refusal(status, code, request):
    request.get_data()
    body = f"<Error><Code>{code}</Code><Message>{KEY} {SECRET}</Message></Error>"
    return Response(body, status)


def peaks(place):
    with t2p.open_dataset(place) as dataset:
        return dataset.sql(EVERYTHING).fetchall()


def test_a_bucket_gives_the_answers_of_a_folder(archive, dataset, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = "s3://bucket/a b/[ü]=1"
    assert cli(archive, url).out.startswith(f"{url}: 2 runs converted")
    assert not Path("s3:").exists()
    assert set(statuses(t2p.convert(archive, url)).values()) == {"skipped"}
    for command in (
        ["sql", "FROM annotated_peaks ORDER BY ALL", "--format=csv"],
        ["xic", "--mz=600", "--da=50", "--format=csv"],
        ["xic", "--mz=600", "--mz=700", "--da=50", "--format=csv"],
        ["tokens", "--sql=FROM spectra WHERE spectrum < 3 ORDER BY ALL"],
    ):
        local = cli(command[0], dataset, *command[1:])
        assert local.status == 0
        assert cli(command[0], url, *command[1:]) == local
    assert cli("check", url, "--source", archive / "a.d").out.endswith(f"{url}: OK\n")
    assert t2p.info(url)["peak_count"] == t2p.info(dataset)["peak_count"]
    here, there = t2p.open_dataset(dataset), t2p.open_dataset(url)
    assert there.polars("peaks").collect().equals(here.polars("peaks").collect())
    assert there.arrow("frames").to_table().equals(here.arrow("frames").to_table())
    assert (there.path, there.path.resolve().name) == (url, "[ü]=1")
    assert cli("report", url, "-o", "report.html").status == 0
    definitions = there.definitions()
    assert "s3://bucket/a b/" in definitions
    for text in (definitions, Path("report.html").read_text("utf-8")):
        assert KEY not in text and SECRET not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["RAW", "gs://bucket/study"], "starts with gs://"),
        (["RAW", "s3://"], "must be s3://bucket/prefix"),
        (["RAW", "s3://me:hush@bucket/study"], "without a password"),
        (["info", "https://me:hush@127.0.0.1/study"], "starts with https://"),
        (["s3://bucket/run.d", "out"], "A raw run cannot be a URL (s3://)"),
        (["sql", "DATASET", "FROM runs", "-o", "s3://bucket/a.csv"], "cannot be a URL (s3://)"),
    ],
)
def test_other_urls_are_refused(archive, dataset, cli, server, monkeypatch, arguments, message):
    monkeypatch.chdir(archive)
    server.log.clear()
    result = cli(*({"RAW": archive, "DATASET": dataset}.get(word, word) for word in arguments))
    assert result.status == 2
    assert message in result.err and "hush" not in result.err
    assert (server.log, sorted(os.listdir())) == ([], ["a.d", "b.d"])  # noqa: PTH208


def test_errors_name_the_cause_and_no_credential(archive, cli, server, monkeypatch):
    assert "NoSuchBucket" in cli(archive, "s3://absent/study").err
    assert "is not a dataset" in cli("info", URL).err
    t2p.convert(archive / "a.d", URL)
    assert "part of the table" in cli(archive, f"{URL}/peaks/more").err
    relation = (dataset := t2p.open_dataset(URL)).sql(EVERYTHING)
    server.meddle = lambda request, serve: (
        refusal(403, "AccessDenied", request) if "/peaks/" in request.path else serve()
    )
    with pytest.raises(Exception, match="AccessDenied") as caught:
        relation.fetchall()
    assert KEY not in str(caught.value)
    with pytest.raises(t2p.DatasetError, match="AccessDenied"):
        dataset.spectrum("a", 0)
    for arguments in (["check", URL], ["xic", URL, "--mz=600"]):
        status, _, error = cli(*arguments)
        assert (status, error.count("\n")) == (1, 1)
        assert "AccessDenied" in error and KEY not in error and SECRET not in error
    server.meddle = None
    with monkeypatch.context() as patch:
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        assert "no AWS credentials were found" in cli("info", URL).err


def test_a_server_without_conditional_writes_is_refused(archive, server):
    def careless(request, serve):
        request.environ.pop("HTTP_IF_NONE_MATCH", None)
        return serve()

    server.meddle = careless
    with pytest.raises(t2p.DatasetError, match="ignores conditional writes"):
        t2p.convert(archive, URL)


def test_failed_slow_and_broken_requests_are_repeated(archive, dataset, server, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    monkeypatch.setattr(s3, "SILENCE_SECONDS", 1.5)
    s3._client.cache_clear()
    attempts, stalls = Counter(), [2.0]

    def flaky(request, serve):
        attempts[asked := (request.method, request.url)] += 1
        if attempts[asked] == 1:
            if request.method == "GET" and "/peaks/" in request.path and stalls:
                time.sleep(stalls.pop())
            # A write that took effect, but whose answer is lost, is the harder case.
            if request.headers.get("If-None-Match"):
                serve()
                return Response(status=500)
            return refusal(503, "SlowDown", request)
        response = serve()
        if attempts[asked] == 2 and response.status_code == 206:
            response.response = [response.get_data()[:5]]
            response.headers["Connection"] = "close"
        return response

    server.meddle = flaky
    t2p.convert(archive / "a.d", URL)
    remove(dataset, "b")
    assert peaks(URL) == peaks(dataset)
    assert not stalls


@pytest.mark.parametrize("writes", [9, 20])
def test_an_overwrite_that_is_cut_off_loses_nothing(other, dataset, out, server, writes):
    remove(dataset, "b")
    t2p.convert(other, out)
    copy(dataset, URL)
    count = itertools.count()

    def dying(request, serve):
        is_dead = request.method == "PUT" and "/leases/" not in request.path
        is_dead = is_dead and next(count) >= writes
        return refusal(403, "AccessDenied", request) if is_dead else serve()

    server.meddle = dying
    with pytest.raises(t2p.ConversionError, match="AccessDenied"):
        t2p.convert(other, URL, overwrite=True)
    server.meddle = None
    require_whole(URL, contents(dataset), contents(out))
    assert peaks(URL) == peaks(dataset if writes == 9 else out)
    found = [(finding.code, finding.severity) for finding in t2p.check(URL)]
    assert found == [("unfinished_run", "warning" if writes == 9 else "error")]
    open_publisher(URL, {}).recover()
    require_finished(URL, contents(dataset if writes == 9 else out))


def test_a_query_reads_one_version_and_names_damage(other, dataset, out):
    copy(dataset, URL)
    opened = t2p.open_dataset(URL)
    earlier = opened.sql(EVERYTHING)
    t2p.convert(other, URL, overwrite=True)
    t2p.convert(other, dataset, overwrite=True)
    with pytest.raises(Exception, match="replaced"):
        earlier.fetchall()
    assert opened.sql(EVERYTHING).fetchall() == peaks(dataset)

    client, folder = boto3.Session().client("s3"), "study/frames/run=b.d"
    client.put_object(Bucket="bucket", Key=f"{folder}/part-00001.parquet", Body=b"stray")
    assert len(opened.pandas("frames")) == 24
    client.put_object(Bucket="bucket", Key=f"{folder}/part-00000.parquet", Body=b"")
    assert {finding.code for finding in t2p.check(URL)} == {"unexpected_file", "truncated_file"}
    with pytest.raises(t2p.DatasetError, match=r"frames/run=b\.d/part-00000\.parquet has 0 bytes"):
        copy(URL, out)


def test_several_writers_convert_each_run_once(archive, dataset):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: t2p.convert(archive, URL), range(2)))
    done = [each.run for result in results for each in result if each.status == "converted"]
    assert sorted(done) == ["a.d", "b.d"]
    assert t2p.check(URL) == []
    assert peaks(URL) == peaks(dataset)


def test_a_writer_that_lost_its_lease_publishes_nothing(monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 3.0)
    # The first writer stands still, as on a laptop that sleeps.
    monkeypatch.setattr(leases, "_RENEWALS", 0.001)
    first, second = open_publisher(URL, {}), open_publisher(URL, {})
    with first.claim("a.d"):
        stage = first.new_stage("a.d")
        with second.awaited_claim("a.d"), pytest.raises(t2p.DatasetError, match="took over"):
            first.publish("a.d", stage)
    assert not first.is_unfinished("a.d")


def test_upload_rename_remove_and_download(dataset, out):
    copy(dataset, URL)
    rename(URL, "a", "c")
    assert remove(URL, "b") == ["b.d"]
    assert copy(URL, out) == {"c.d": "copied"}
    expected = {("run=c.d", t): f for (run, t), f in contents(dataset).items() if run == "run=a.d"}
    require_finished(out, expected)
    assert t2p.check(URL) == []


def test_dask_workers_write_straight_to_the_bucket(archive, dataset, tmp_path):
    from distributed import Client, LocalCluster

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with (
        LocalCluster(n_workers=1, local_directory=str(tmp_path), **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        t2p.convert(archive / "a.d", URL, scheduler=client)
    remove(dataset, "b")
    assert peaks(URL) == peaks(dataset)


def test_queries_fetch_little_and_side_by_side(simulated, out, server, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 400_000)
    monkeypatch.setattr(blocks, "TILE_ROWS", 10_000)
    t2p.convert(simulated("ms1", peaks=1_200_000, keep_truth=False).path, out)
    copy(out, URL)
    here, there = t2p.open_dataset(out), t2p.open_dataset(URL)
    sizes = [file.stat().st_size for file in out.glob("peaks/*/*/*")]
    server.latency = 0.03

    def fetched(ask):
        server.log.clear()
        assert ask(there) == ask(here)
        served = [each for each in server.log if "/peaks/" in each.path]
        assert max(each.open_requests for each in served) > 1
        return sum(each.byte_count for each in served)

    # These blocks are small, so their footers weigh more than in a real run.
    most = 0.03 * sum(sizes) + len(sizes) * 2**16
    assert fetched(lambda dataset: dataset.xic(700.0).to_pylist()) < most
    assert fetched(lambda dataset: dataset.xic([700.0]).to_pylist()) < most
    assert fetched(lambda dataset: dataset.spectrum("run", 0).mz.tolist()) <= max(sizes)


def test_a_later_query_makes_no_request_for_each_run(dataset, server):
    copy(dataset, URL, "a")
    opened, counts = t2p.open_dataset(URL), []
    for _ in range(2):
        opened.sql("FROM frames").fetchall()
        server.log.clear()
        opened.sql("FROM frames").fetchall()
        counts.append(len(server.log))
        copy(dataset, URL, "b")
    assert counts[0] == counts[1] <= 4


def test_a_folder_needs_no_s3_library(archive, out):
    script = (
        "import sys, tims2parquet as t; t.convert(*sys.argv[1:]); t.open_dataset(sys.argv[2]).runs;"
        "sys.exit('botocore' in sys.modules or 'fsspec' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, archive / "a.d", out], check=True)


def test_a_command_ends_while_duckdb_still_reads(dataset):
    copy(dataset, URL)
    command = [*COMMAND, "sql", URL, "FROM annotated_peaks"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (0, "")
    assert "the first" in result.stdout
