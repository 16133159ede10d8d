"""An S3 server on this machine (moto), for tests and benchmarks. It counts requests and bytes."""

import io
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

BUCKET = "bucket"
KEY, SECRET = "DUMMYKEY0123456789", "dummy-secret-0123456789"


class Served(NamedTuple):
    method: str
    path: str
    byte_count: int
    #: How many requests were open when this one came, itself included.
    open_requests: int


class Server:
    def __init__(self) -> None:
        self.log: list[Served] = []
        #: Seconds that each request waits, as on a network.
        self.latency = 0.0
        #: Given a request and a function that serves it, this gives the response.
        self.meddle: Callable[[Request, Callable[[], Response]], Response] | None = None
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._open: set[int] = set()
        # moto's conditional writes are only atomic if it serves one request at a time.
        self._serving = threading.Lock()

    def __call__(self, environ: dict[str, Any], start: Callable[..., Any]) -> Any:
        request = Request(environ)

        body = request.get_data()

        def serve() -> Response:
            """Serve the request. This can be repeated, also long after it has been answered."""
            fresh = environ | {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
            with self._serving:
                try:
                    return Response.from_app(self._moto, fresh, buffered=True)
                except KeyError:
                    # moto fails in this way on a part of an upload that has ended.
                    if "uploadId" not in request.args:
                        raise
                    return Response("<Error><Code>NoSuchUpload</Code></Error>", 404)

        self._open.add(id(request))
        try:
            open_requests = len(self._open)
            time.sleep(self.latency)
            response = self.meddle(request, serve) if self.meddle else serve()
        finally:
            self._open.remove(id(request))
        size = response.content_length or 0
        self.log.append(Served(request.method, request.path, size, open_requests))
        return response(environ, start)


@contextmanager
def serving() -> Iterator[Server]:
    """Meanwhile the AWS settings name this server and dummy credentials, and nothing else."""
    import boto3

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    listener = make_server("127.0.0.1", 0, server := Server(), threaded=True)
    threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
    settings = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    settings |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{listener.port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    try:
        with mock.patch.dict(os.environ, settings, clear=True):
            boto3.Session().client("s3").create_bucket(Bucket=BUCKET)
            try:
                yield server
            finally:
                # moto keeps its objects for the whole process, and lists them all for each request.
                server.meddle, server.latency = None, 0
                boto3.Session().resource("s3").Bucket(BUCKET).objects.delete()
    finally:
        listener.shutdown()
        listener.server_close()
