"""Locks in a folder. The operating system releases them when their process dies."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tims2parquet.store.leases import RunBusyError, this_process

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


class NoLocksError(Exception):
    """The file system has no `flock`, as Lustre without that option, or NFS without its daemon."""


if sys.platform == "win32":
    from filelock import FileLock, Timeout

    @contextmanager
    def locked(path: Path) -> Iterator[None]:
        try:
            held = FileLock(path, blocking=False).acquire()
        except Timeout:
            raise RunBusyError("another process") from None
        with held:
            yield

else:
    import fcntl

    # filelock would fall back to a marker file, which outlives a job that is killed on another
    # machine.
    @contextmanager
    def locked(path: Path) -> Iterator[None]:
        descriptor = _open(path)
        try:
            _lock(descriptor)
            with suppress(OSError):
                os.pwrite(descriptor, f"{this_process()}\n".encode(), 0)
            try:
                yield
            finally:
                # A forked child shares the descriptor, so closing it might not be enough.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        finally:
            os.close(descriptor)

    def _lock(descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in _UNSUPPORTED:
                raise NoLocksError from None
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                raise
            holder = os.pread(descriptor, 200, 0).decode(errors="replace").partition("\n")[0]
            raise RunBusyError(holder or "another process") from None

    def _open(path: Path) -> int:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except PermissionError:
            if not path.exists():
                raise
            # Another user's file. Except on NFS, reading is enough to lock it.
            return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        # Whoever may write in the folder may use its locks, whatever this user's umask is.
        with suppress(OSError):
            os.fchmod(descriptor, path.parent.stat().st_mode & 0o666)
        return descriptor
