"""Whom the server answers, and how one query overtakes another. These need no browser."""

import queue
import threading
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from support.browsing import viewer
from support.helpers import contents

import tims2parquet as t2p
from tims2parquet.viewer.app.work import Worker
from tims2parquet.viewer.thinning import extremes

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}


@pytest.fixture(scope="module")
def address(series):
    before = contents(series[0] / "out")
    with viewer(series[0] / "out") as (printed, _):
        yield urlsplit(printed)
    assert contents(series[0] / "out") == before


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("{key}", {}, 200),
        ("{key}static/js/bokeh.min.js", {}, 200),
        ("{key}", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ("/", {}, 403),
        (f"/{'0' * 32}/", {}, 403),
        ("/static/js/bokeh.min.js", {}, 403),
        ("/ws", UPGRADE, 403),
        ("{key}", {"Host": "other.invalid"}, 403),
        ("{key}ws", UPGRADE | {"Origin": "http://other.invalid"}, 403),
        ("{key}ws", UPGRADE | {"Origin": "http://127.0.0.1:1"}, 403),
    ],
)
def test_only_its_own_page_with_the_key_is_answered(address, path, headers, status):
    assert address.hostname == "127.0.0.1"
    connection = HTTPConnection(address.hostname, address.port)
    connection.request("GET", path.format(key=address.path), headers=headers)
    response = connection.getresponse()
    assert response.status == status
    assert status == 200 or address.path not in response.read().decode()
    connection.close()


def test_a_port_in_use(address, series, command):
    status, _, errors = command("view", series[0] / "out", "--port", address.port, "--no-browser")
    assert status == 2 and "Give another --port" in errors


def test_the_next_query_overtakes_a_slow_one_and_stops_it(series):
    ticks, arrived, ended = queue.Queue(), [], queue.Queue()
    document = SimpleNamespace(add_next_tick_callback=ticks.put)
    worker = Worker("test", t2p.open_dataset(series[0] / "out"), document)
    has_started, may_go_on = threading.Event(), threading.Event()

    def slow(dataset):
        has_started.set()
        may_go_on.wait(60)
        spectrum = None
        try:
            spectrum = dataset.summed_spectrum("run_00")
        finally:
            ended.put(spectrum)

    worker.ask(slow, arrived.append, arrived.append)
    assert has_started.wait(60)
    worker.ask(lambda dataset: len(dataset.runs), arrived.append, arrived.append)
    ticks.get(timeout=60)()
    may_go_on.set()
    assert (arrived, ended.get(timeout=60), ticks.empty()) == ([8], None, True)


def test_thinning_keeps_every_spike_and_gap():
    y = np.ones(100_000)
    y[[7, 50_001, 99_990]], y[[20_000, 70_003]] = 9, 0
    kept = extremes(np.arange(len(y)) ** 1.1, y, 100)
    assert len(kept) <= 202 and {7, 20_000, 50_001, 70_003, 99_990} <= set(kept)
