"""Renaming, flushing and setting permissions, as each operating system needs it."""

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

#: The pauses in seconds between attempts to rename, which add up to about 20.
RENAME_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.5, 1, 2, 4, 4, 4, 4)


def unlimited(path: str) -> str:
    """An absolute path in the form to which Windows does not apply its limit of 260 characters."""
    if sys.platform != "win32" or path.startswith(("\\\\?\\", "\\\\.\\")):
        return path
    return "\\\\?\\UNC" + path[1:] if path.startswith("\\\\") else "\\\\?\\" + path


def rename(source: Path, target: Path, replace: bool = False) -> None:
    """Windows and its shares refuse while a virus scanner or an indexer has a file open."""
    move = source.replace if replace else source.rename
    for pause in RENAME_PAUSES:
        try:
            move(target)
            return
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EBUSY):
                raise
        time.sleep(pause)
    move(target)


def copy_access(old: Path, new: Path) -> None:
    """Give a file or folder the owner, permissions and access lists of the one it replaces."""
    wanted = old.stat()
    if hasattr(os, "chown"):
        for owner in (wanted.st_uid, -1):
            with suppress(OSError):
                os.chown(new, owner, wanted.st_gid)
                break
    written = new.stat()
    # Some shares have no permissions of their own to set.
    with suppress(OSError):
        shutil.copystat(old, new)
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
        if written.st_gid != wanted.st_gid:
            # What the old group was allowed must not pass to another group.
            new.chmod(stat.S_IMODE(wanted.st_mode) & ~stat.S_IRWXG)


def keep_private(old: Path, new: Path) -> None:
    """Give a file or folder the access of the one it replaces, if it would let more people in."""
    before = stat.S_IMODE(new.stat().st_mode)
    if before & ~old.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        copy_access(old, new)
        with suppress(OSError):
            # The owner's rights stay, and nobody else gains one.
            others = new.stat().st_mode & before & ~stat.S_IRWXU
            new.chmod(others | before & stat.S_IRWXU)


def flush_folders(folders: Iterable[Path]) -> None:
    """Make the names in these folders durable, and every file that was flushed before."""
    *others, last = folders
    for folder in (*others, last):
        with _where_supported():
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
                # On macOS, fsync only hands data to the drive. This empties the drive's whole
                # cache, which is too slow to do for each file.
                if folder is last and hasattr(fcntl, "F_FULLFSYNC"):
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            finally:
                os.close(descriptor)


@contextmanager
def _where_supported() -> Iterator[None]:
    """Windows cannot open a folder, and some shares cannot flush one."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
            raise
