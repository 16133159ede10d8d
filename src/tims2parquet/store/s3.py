"""Requests to an S3 server, with retries, and with errors that never show a credential."""

import base64
import errno
import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from tims2parquet.core.extras import import_extra
from tims2parquet.store.base import BucketError

#: A request is given up after so many attempts, unless AWS_MAX_ATTEMPTS says otherwise.
ATTEMPTS = 6
#: An attempt ends when the server has been silent for this long.
SILENCE_SECONDS = 30.0
_CONNECT_SECONDS = 10
_CONNECTIONS = 128

_CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
# GDAL gave this variable its name and meaning.
_NO_SIGNATURE = "AWS_NO_SIGN_REQUEST"
_OTHER_CREDENTIALS = f"{_CREDENTIALS}. To read a public bucket, set {_NO_SIGNATURE}=yes"
_REMEDIES = {
    "NoSuchBucket": "Check the bucket's name and AWS_ENDPOINT_URL, or create the bucket first",
    "AccessDenied": "Check the credentials, and what the bucket's policy allows them",
    "InvalidAccessKeyId": _OTHER_CREDENTIALS,
    "SignatureDoesNotMatch": _CREDENTIALS,
    "ExpiredToken": "Renew the credentials",
    "NotImplemented": "The server must support conditional writes and copying",
}
_connecting = threading.Lock()


class ConditionError(OSError):
    """The object was not in the state that the request demanded."""


class AccessError(BucketError):
    """The server does not allow this user that request."""


def client() -> Any:
    """One for each process, and a new one when the AWS variables have changed."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))
    with _connecting:
        return _client(os.getpid(), tuple(settings))


@lru_cache(maxsize=1)
def _client(*_: object) -> Any:
    boto3 = import_extra("boto3", "s3")
    from botocore import UNSIGNED
    from botocore.config import Config

    attempts = {} if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": ATTEMPTS}
    config = Config(
        retries={"mode": "standard", **attempts},
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=SILENCE_SECONDS,
        max_pool_connections=_CONNECTIONS,
    )
    try:
        session = boto3.Session()
        # A public bucket can be read by requests that are not signed.
        if _wants_no_signature() or session.get_credentials() is None:
            config = config.merge(Config(signature_version=UNSIGNED))
        made = session.client("s3", config=config)
    except ValueError:
        raise BucketError(
            "The AWS settings cannot be used. AWS_ENDPOINT_URL must look like https://host:port, "
            "AWS_DEFAULT_REGION like eu-west-1, and AWS_MAX_ATTEMPTS must be a number."
        ) from None
    made.meta.events.register("before-sign.s3.DeleteObjects", _add_content_md5)
    return made


def _wants_no_signature() -> bool:
    return os.environ.get(_NO_SIGNATURE, "").lower() in ("1", "yes", "true", "on")


def _add_content_md5(request: Any, **_: object) -> None:
    """Add the header that MinIO before 2025 demands of a delete, and that boto3 no longer sends."""
    if "Content-MD5" not in request.headers:
        digest = hashlib.md5(request.body, usedforsecurity=False).digest()
        request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def download(url: str, **request: Any) -> tuple[bytes, dict[str, Any]]:
    """An object's bytes, and the rest of the answer. boto3 does not retry one that breaks off."""
    with explaining(url):
        from botocore import exceptions

        broken = (exceptions.HTTPClientError, exceptions.IncompleteReadError)
        for _ in range(ATTEMPTS - 1):
            answer = client().get_object(**request)
            try:
                return answer["Body"].read(), answer
            except broken:
                answer["Body"].close()
        answer = client().get_object(**request)
        return answer["Body"].read(), answer


@contextmanager
def explaining(url: str) -> Iterator[None]:
    """The server's own words are left out, since some quote the key or the signed request."""
    import_extra("boto3", "s3")
    from botocore import UNSIGNED, exceptions

    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        if code in ("NoSuchKey", "404"):
            raise FileNotFoundError(errno.ENOENT, "No such object", url) from None
        if code in ("PreconditionFailed", "ConditionalRequestConflict", "InvalidRange", "412"):
            raise ConditionError(errno.ESTALE, "It was replaced while it was read", url) from None
        remedy = _REMEDIES.get(code, "Check the server, then run the same command again")
        if code not in ("AccessDenied", "403"):
            raise BucketError(f"{url}: {_server()} answered {code}. {remedy}.") from None
        if _wants_no_signature():
            remedy = f"The public may not do this. Unset {_NO_SIGNATURE} to use your credentials"
        elif client().meta.config.signature_version is UNSIGNED:
            remedy = (
                f"The public may not do this, and no AWS credentials were found. {_CREDENTIALS}"
            )
        raise AccessError(f"{url}: {_server()} answered {code}. {remedy}.") from None
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise BucketError(f"{url}: no AWS credentials were found. {_CREDENTIALS}.") from None
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
    ) as error:
        raise BucketError(
            f"{url}: {_server()} gave no answer in several attempts ({type(error).__name__}). "
            "Check the network and AWS_ENDPOINT_URL, then run the same command again."
        ) from None
    except exceptions.BotoCoreError as error:
        raise BucketError(
            f"{url} cannot be reached ({type(error).__name__}). Check AWS_PROFILE and the other "
            "AWS settings, and sign in again if they need that."
        ) from None


def _server() -> str:
    return urlsplit(client().meta.endpoint_url).netloc.rpartition("@")[2]
