"""The cores and the memory that this process may use, in a container or a cluster's job too."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from tims2parquet.errors import UsageError

THREADS_VARIABLE, MEMORY_VARIABLE = "TIMS2PARQUET_THREADS", "TIMS2PARQUET_MEMORY"

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# A thread of a conversion holds one block, of about 170 MB. The rest is for Python and the index.
_THREAD_BYTES, _BASE_BYTES = 200 * 2**20, 400 * 2**20
_SIZE = re.compile(r"(\d+\.?\d*) *([MGT])(I?)B?")


def default_threads(least: int = 1) -> int:
    """One for each core, or `least` if that is more, as far as memory allows."""
    if text := os.environ.get(THREADS_VARIABLE, "").strip():
        if not text.isdecimal() or not 0 < int(text) < 2**16:
            raise UsageError(f"{THREADS_VARIABLE} is {text!r}. Give a number of threads, as in 8.")
        return int(text)
    # A cluster job may use fewer cores than its node has; only some systems can tell.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = max(math.ceil(min(cores or 1, _cpu_quota())), least)
    if memory := memory_limit():
        threads = min(threads, (memory - _BASE_BYTES) // _THREAD_BYTES)
    return max(threads, 1)


def memory_limit() -> int | None:
    """In bytes. None where the system does not tell."""
    if not (text := os.environ.get(MEMORY_VARIABLE, "").strip()):
        return _system_memory()
    if not (found := _SIZE.fullmatch(text.upper())) or not float(found[1]):
        raise UsageError(f"{MEMORY_VARIABLE} is {text!r}. Give a size with its unit, as in 8GB.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** ("MGT".index(found[2]) + 2))


@cache
def _cpu_quota() -> float:
    quotas = [math.inf]
    for group in _control_groups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            # Without a quota, the first number is `max` or -1.
            with suppress(OSError, ValueError):
                quota, period = " ".join((group / name).read_text() for name in files).split()
                quotas += [int(quota) / int(period)] if int(quota) > 0 else []
    return min(quotas)


@cache
def _system_memory() -> int | None:
    limits = []
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((group / name).read_text()))
    return min(limits, default=None)


def _control_groups(controller: str) -> Iterator[Path]:
    """Linux's groups of this process, of both versions, and those above, whose limits hold too."""
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, own = _GROUPS / (controllers and controller), Path(path.lstrip("/"))
                yield from (root / group for group in (own, *own.parents))
