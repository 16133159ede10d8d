"""Locks for places where the system keeps none: buckets, and file systems without `flock`.

A lease is a folder of numbered notes, of which the highest counts. To take it, a process creates
the next number, which only one can do. It then rewrites its note every few seconds, so a note that
has grown old is that of a dead process. A second note beside it says that the lease was given up,
which a renewal that arrives late cannot undo.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from tims2parquet.errors import DatasetError
from tims2parquet.store import layout
from tims2parquet.store.base import Store

#: A lease that has not been renewed for this long may be taken over.
LEASE_SECONDS = 60.0
_RENEWALS = 6
_FREE = "-free"

#: Called before each step that needs a lock. It raises if the lock has been lost.
Confirm = Callable[[], None]


class RunBusyError(Exception):
    """Another process holds the lock. The message says which, as far as that is known."""


class Notes(Protocol):
    """Small files in a dataset's work folder."""

    @property
    def store(self) -> Store: ...
    def create_note(self, key: str, text: str) -> bool: ...
    def write_note(self, key: str, text: str) -> None: ...
    def delete_note(self, key: str) -> None: ...


def this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


@contextmanager
def leased(notes: Notes, name: str) -> Iterator[Confirm]:
    lease = _Lease(notes, layout.key(layout.LEASES, name))
    lease.take()
    ended = threading.Event()

    def keep() -> None:
        while not ended.wait(LEASE_SECONDS / _RENEWALS):
            # If this goes on failing, the holder hears of it when it next confirms.
            with suppress(DatasetError, OSError):
                lease.renew()

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield lease.confirm
    finally:
        ended.set()
        keeper.join()
        with suppress(DatasetError, OSError):
            notes.write_note(lease.key + _FREE, "")


class _Lease:
    def __init__(self, notes: Notes, folder: str) -> None:
        self._notes, self._store, self._folder = notes, notes.store, folder
        self._text = "\n".join([this_process(), _machine(), str(os.getpid()), os.urandom(8).hex()])
        # The wall clock, since the monotonic one stands still while a laptop sleeps.
        self._number, self._renewed = 0, time.time()

    @property
    def key(self) -> str:
        return self._key(self._number)

    def take(self) -> None:
        names = set(self._store.names(self._folder))
        last = max(_numbers_in(names), default=0)
        if last and f"{last}{_FREE}" not in names:
            self._require_ended(self._key(last))
        self._number = last + 1
        # A request that was repeated finds the note of its own first attempt.
        is_created = self._notes.create_note(self.key, self._text)
        if not is_created and self._store.read_note(self.key) != self._text:
            raise RunBusyError("another process")
        # The number may have been free only because a later holder had tidied up.
        names = set(self._store.names(self._folder))
        if max(_numbers_in(names), default=0) != self._number:
            raise RunBusyError("another process")
        for name in names:
            if (number := name.removesuffix(_FREE)).isdecimal() and int(number) < self._number:
                # A note that stays does no harm, and the lease is held all the same.
                with suppress(DatasetError, OSError):
                    self._notes.delete_note(layout.key(self._folder, name))

    def renew(self) -> None:
        started = time.time()
        self._notes.write_note(self.key, self._text)
        if max(_numbers_in(self._store.names(self._folder)), default=0) != self._number:
            raise DatasetError(
                f"Another process took over {self._store.locate(self._folder)}, since this one "
                f"gave no sign of life for {LEASE_SECONDS:g} s. See what it did with "
                "`tims2parquet info` before you repeat the command."
            )
        self._renewed = started

    def confirm(self) -> None:
        if not 0 <= time.time() - self._renewed < LEASE_SECONDS / 2:
            self.renew()

    def _require_ended(self, key: str) -> None:
        text = self._store.read_note(key)
        holder, machine, pid, *_ = [*(text or "").split("\n"), "", ""]
        if machine and machine == _machine() and pid.isdecimal() and _has_ended(int(pid)):
            return
        now = self._storage_time()
        if (state := self._store.state(key)) is None or now - state.modified < LEASE_SECONDS:
            lapse = f"whose claim lapses {LEASE_SECONDS:g} s after it dies"
            raise RunBusyError(f"{holder or 'another process'}, {lapse}")

    def _storage_time(self) -> float:
        """By the clock that dates the notes, which may differ from this machine's."""
        key = layout.key(self._folder, f"clock-{os.urandom(8).hex()}")
        self._notes.create_note(key, "now")
        state = self._store.state(key)
        self._notes.delete_note(key)
        return state.modified if state else 0

    def _key(self, number: int) -> str:
        return layout.key(self._folder, str(number))


def _numbers_in(names: Iterable[str]) -> list[int]:
    return [int(name) for name in names if name.isdecimal()]


def _machine() -> str:
    """The same for all processes that can see each other's ids. Only Linux tells."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        # A process that has ended keeps its id until its parent has asked for its status.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    except OSError as error:
        return isinstance(error, ProcessLookupError)
