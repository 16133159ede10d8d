"""Ending promptly and tidily on Ctrl-C, and on the SIGTERM that a cluster's scheduler sends."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tims2parquet.core import leftovers

_STOPPING = (signal.SIGINT, signal.SIGTERM)
# What a command that tidies up by itself is given for it. A second signal cuts this short.
_TIDYING_SECONDS = 3


class _Stop:
    """What the watching thread and the main thread share."""

    #: The exit status, once a signal has come.
    status: int | None = None
    #: Set while the command tidies up by itself; it is called to tell the user.
    announce: Callable[[], None] | None = None


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """End the process on a signal, with the shell's usual status of 128 plus its number.

    Python runs a handler only between two steps of the main thread, and DuckDB, numba's compiler or
    a lost share can hold that for minutes. So another thread watches, and ends the process.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    watcher = threading.Thread(target=_watch, args=(receiver,), daemon=True)
    # A signal that the parent process chose to ignore stays ignored.
    handled = [number for number in _STOPPING if signal.getsignal(number) != signal.SIG_IGN]
    earlier_socket = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    earlier_handlers = {number: signal.signal(number, _handle) for number in handled}
    watcher.start()
    try:
        yield
    finally:
        if _Stop.status is not None:
            _end()
        signal.set_wakeup_fd(earlier_socket)
        sender.shutdown(socket.SHUT_WR)
        watcher.join()
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
        sender.close()
        receiver.close()


@contextmanager
def tidying_up(announce: Callable[[], None]) -> Iterator[None]:
    """In this block a signal raises `KeyboardInterrupt`, and the process ends a moment later."""
    _Stop.announce = announce
    try:
        yield
    finally:
        _Stop.announce = None


def _handle(number: int, _: object) -> None:
    _Stop.status = _Stop.status or 128 + number
    if _Stop.announce is None:
        _end()
    else:
        announce, _Stop.announce = _Stop.announce, lambda: None
        announce()
        raise KeyboardInterrupt


def _watch(receiver: socket.socket) -> None:
    while received := receiver.recv(1):
        if received[0] not in _STOPPING:
            continue
        _Stop.status = _Stop.status or 128 + received[0]
        if _Stop.announce is None or receiver.gettimeout():
            _end()
        receiver.settimeout(_TIDYING_SECONDS)
        try:
            receiver.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            _end()


_ending = threading.RLock()


def _end() -> None:
    with _ending:
        leftovers.remove_all()
        os._exit(_Stop.status or 1)
