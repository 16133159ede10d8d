"""Servers and policies that are stricter than moto, and buckets that the public may read."""
# ruff: noqa: F811

import base64
import hashlib
import json

import boto3
import pytest
from support.buckets import URL, server  # noqa: F401
from support.converting import contents, require_finished, statuses
from werkzeug.wrappers import Response

import tims2parquet as t2p

pytestmark = pytest.mark.usefixtures("server")


def refusal(status, code):
    return Response(f"<Error><Code>{code}</Code></Error>", status)


def test_deletes_carry_the_md5_of_their_body(archive, dataset, server):
    accepted = []

    def demanding(request, serve):
        if "delete" in request.args:
            digest = base64.b64encode(hashlib.md5(request.get_data()).digest()).decode()
            if request.headers.get("Content-MD5") != digest:
                return refusal(400, "MissingContentMD5")
            accepted.append(digest)
        return serve()

    server.meddle = demanding
    t2p.convert(archive / "a.d", URL)
    t2p.remove(URL, "a")
    assert accepted
    assert contents(URL) == {}


def test_a_user_who_may_list_only_below_a_prefix_can_write(archive, server):
    def policy(request, serve):
        if "list-type" in request.args and not request.args["prefix"].startswith("runs/group/"):
            return refusal(403, "AccessDenied")
        response = serve()
        # Amazon does not tell a user who may not list the bucket that an object is missing.
        return refusal(403, "AccessDenied") if response.status_code == 404 else response

    server.meddle, url = policy, "s3://bucket/runs/group/study"
    assert statuses(t2p.convert(archive / "a.d", url)) == {"a.d": "converted"}
    assert t2p.rename(url, "a", "z") == "z.d"
    assert t2p.check(url) == []


@pytest.mark.parametrize("has_credentials", [False, True])
def test_a_public_bucket_is_read_without_signing(
    cli, archive, dataset, out, server, monkeypatch, has_credentials
):
    t2p.copy(dataset, URL)
    grant = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    grant["Resource"] = ["arn:aws:s3:::bucket", "arn:aws:s3:::bucket/*"]
    client = boto3.Session().client("s3")
    client.put_bucket_policy(Bucket="bucket", Policy=json.dumps({"Statement": [grant]}))

    def public(request, serve):
        if "Authorization" in request.headers:
            return refusal(403, "InvalidAccessKeyId")
        return serve() if request.method == "GET" else refusal(403, "AccessDenied")

    server.meddle = public
    try:
        with monkeypatch.context() as patch:
            if has_credentials:
                assert "set AWS_NO_SIGN_REQUEST=yes" in cli("info", URL).err
                patch.setenv("AWS_NO_SIGN_REQUEST", "yes")
            else:
                patch.delenv("AWS_ACCESS_KEY_ID")
                patch.delenv("AWS_SECRET_ACCESS_KEY")
            assert (
                cli("sql", URL, "SELECT count(*) FROM peaks", "--format=csv").out.split()[1]
                == "4000"
            )
            t2p.copy(URL, out)
            assert "The public may not do this" in cli("remove", URL, "a", "--yes").err
    finally:
        server.meddle = None
        client.delete_bucket_policy(Bucket="bucket")
    require_finished(out, contents(dataset))


def test_a_users_objects_stay_and_a_downloaded_bucket_opens(other, dataset, out, tmp_path):
    client, mine = boto3.Session().client("s3"), "study/metadata/run=a.d/notes.txt"
    t2p.copy(dataset, URL, "a")
    client.put_object(Bucket="bucket", Key=mine, Body=b"mine")
    t2p.convert(other, URL, overwrite=True)
    for entry in client.list_objects_v2(Bucket="bucket")["Contents"]:
        (file := tmp_path / entry["Key"]).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(client.get_object(Bucket="bucket", Key=entry["Key"])["Body"].read())
    t2p.rename(URL, "a", "z")
    t2p.remove(URL, "z")
    assert contents(URL) == {("run=a.d", "metadata"): {"notes.txt": b"mine"}}

    t2p.convert(other, out)
    downloaded, converted = t2p.open_dataset(tmp_path / "study"), t2p.open_dataset(out)
    assert (tmp_path / "study/frames/run=a.d/part-00000-v1.parquet").exists()
    for query in ("FROM peaks ORDER BY ALL", "FROM spectrum('a', 1)"):
        assert downloaded.sql(query).fetchall() == converted.sql(query).fetchall() != []
    assert downloaded.spectrum("a", 1).token() == converted.spectrum("a", 1).token()
