"""The viewer's server, which answers only its user.

Anyone who is logged in on a machine can reach its loopback, and so can any web page in the user's
browser. So every address starts with a random key. A cookie would not do, since a browser sends it
to every port of a host.
"""

import asyncio
import logging
import re
import secrets
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from bokeh.application import Application
from bokeh.application.handlers import FunctionHandler
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import RequestHandler

from tims2parquet.dataset import Dataset
from tims2parquet.errors import DatasetError, UsageError
from tims2parquet.viewer.app.session import Session

_LOOPBACK = "127.0.0.1"
# The port is free to differ from ours, as it does at the near end of an SSH tunnel.
_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
# An address can name hundreds of runs.
_MOST_HEADER_BYTES = 2**20
_RELEASE_SECONDS = 3


class _Refusal(RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish("Open the whole address that `tims2parquet view` printed, with its key.\n")


class _Guarded(BokehTornado):  # type: ignore[misc]
    """Every request passes through `find_handler`, those for scripts and the WebSocket too."""

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        start, host = f"{self.prefix}/".encode(), request.headers.get("Host", "")
        if (
            secrets.compare_digest(request.path.encode()[: len(start)], start)
            and _HOST.fullmatch(host)
            and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        ):
            return super().find_handler(request, **options)
        return self.get_handler_delegate(request, _Refusal)


def serve(dataset: Dataset, port: int | None, announce: Callable[[str], None]) -> None:
    """Serve until the process is stopped. `announce` is given the address once it can be opened."""
    if not dataset.runs:
        raise DatasetError(f"{dataset.path} has no runs yet. Convert some first.")
    try:
        (listening,) = bind_sockets(port or 0, _LOOPBACK)
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot be used: {error.strerror}. Give another --port, or leave it out."
        ) from None
    key = secrets.token_hex(16)
    # It would print the key with each request that fails.
    logging.getLogger("tornado.access").disabled = True

    def open_page(document: Any) -> None:
        Session(dataset, document)

    async def run() -> None:
        application = _Guarded(
            {"/": Application(FunctionHandler(open_page))},
            prefix=key,
            extra_websocket_origins=[_LOOPBACK, "localhost"],
            secret_key=secrets.token_bytes(32),
            sign_sessions=True,
            use_index=False,
            # Other programs on this host may have set cookies, which Bokeh would copy into the
            # page.
            include_cookies=[],
            include_headers=[],
            websocket_max_message_size_bytes=2**27,
        )
        http = HTTPServer(application, max_header_size=_MOST_HEADER_BYTES)
        http.add_sockets([listening])
        BaseServer(IOLoop.current(), application, http).start()
        announce(f"http://{_LOOPBACK}:{listening.getsockname()[1]}/{key}/")
        while True:
            # Arrow would keep the memory of every block. Giving it back after each query would
            # make the next one a third slower.
            await asyncio.sleep(_RELEASE_SECONDS)
            pa.default_memory_pool().release_unused()

    asyncio.run(run())
