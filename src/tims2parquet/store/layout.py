"""The name of every file and folder in a dataset.

A key is a path below the dataset's root, with forward slashes. No other module builds one.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import accumulate
from urllib.parse import quote, unquote

from tims2parquet.core import schema

WORK_FOLDER = ".tims2parquet"
#: Being written, and worthless after a crash.
STAGING = f"{WORK_FOLDER}/staging"
#: Whole and on disk, but not yet moved into the tables.
READY = f"{WORK_FOLDER}/ready"
LOCKS = f"{WORK_FOLDER}/locks"
#: Take the place of locks where the system keeps none.
LEASES = f"{WORK_FOLDER}/leases"
#: The state in which each run's source was last seen to match it. Losing one costs only time.
SOURCES = f"{WORK_FOLDER}/sources"
#: This file says that no run is of an earlier format version, which saves looking at each.
FORMAT_MARK = f"{WORK_FOLDER}/format-{schema.FORMAT_VERSION}"
#: Beside the tables of a ready run, this says that the run takes the place of an older one.
REPLACEMENT_MARK = "replacing"
#: In place of the tables of a ready run, this says that the run is to be deleted.
REMOVAL_MARK = "removing"
#: In a bucket, this says that a ready run is new to the dataset.
ADDITION_MARK = "adding"
LONGEST_NAME = 255

#: The only file of a run in each table but `runs` and the tables of points.
SINGLE_FILE = "part-00000.parquet"
#: The file without rows that stands in a table of points of which a run has none.
NO_POINTS_FILE = f"ms_level=1/{SINGLE_FILE}"

_PREFIX = "run="
# All engines undo percent-encoding in a partition's value. Letters of any script stay as they are.
ESCAPED_IN_PARTITIONS = re.compile(r"[^A-Za-z0-9._\-\x80-\U0010ffff]")
_RUN_FILE = re.compile(r"part-([0-9a-f]{16})\.parquet")


def partition(run: str) -> str:
    """The name of a run's folder within a table's folder."""
    return _PREFIX + ESCAPED_IN_PARTITIONS.sub(lambda match: quote(match[0], safe=""), run)


def run_of(folder_name: str) -> str | None:
    """The run whose folder has this name, if it is a run's."""
    return unquote(folder_name.removeprefix(_PREFIX)) if folder_name.startswith(_PREFIX) else None


def run_folder(parent: str, run: str) -> str:
    """A run's folder in a table, or in one of the work folders."""
    return f"{parent}/{partition(run)}"


def ready_entry(run: str, name: str) -> str:
    """A table, or the replacement mark, of a run that is waiting to be published."""
    return f"{run_folder(READY, run)}/{name}"


def stage_folder(run: str, token: str) -> str:
    return key(run_folder(STAGING, run), token)


def stage_mark(run: str, kind: str, stage: str) -> str:
    """The object that declares a stage in a bucket ready. Its name says all, to save a request."""
    return ready_entry(run, f"{kind}-{stage.rpartition('/')[2]}")


def read_mark(mark: str) -> tuple[str, str, str]:
    """The run, the kind of mark, and the stage's folder."""
    folder, _, name = mark.removeprefix(f"{READY}/").partition("/")
    run, (kind, _, token) = run_of(folder) or "", name.partition("-")
    return run, kind, stage_folder(run, token)


def run_with_row(key: str) -> str | None:
    """The run to which a key in the `runs` table belongs, if it is named as we name them."""
    folder, _, name = key.removeprefix("runs/").partition("/")
    return run_of(folder) if checksum_in(name) else None


def folded(name: str) -> str:
    """Equal for names that are one on Windows or macOS."""
    return unicodedata.normalize("NFD", name).casefold()


def twin_among(name: str, others: Iterable[str]) -> str | None:
    wanted = folded(name)
    return next((other for other in others if folded(other) == wanted), None)


def is_clutter(key: str) -> bool:
    """Whether a file is one that a file manager leaves in any folder."""
    name = key.rpartition("/")[2].lower()
    return name.startswith(".") or name in ("desktop.ini", "thumbs.db")


def folders_of(key: str) -> list[str]:
    """Each folder that a key lies in, the outermost first."""
    return list(accumulate(key.split("/")[:-1], "{}/{}".format))


def key(folder: str, file: str) -> str:
    return f"{folder}/{file}"


def run_file(checksum: str) -> str:
    """No other file lists the one in `runs`, so it carries its checksum in its name."""
    return f"part-{checksum}.parquet"


def checksum_in(run_file_name: str) -> str | None:
    """None if we gave no file of `runs` this name."""
    found = _RUN_FILE.fullmatch(run_file_name)
    return found[1] if found else None


def block_file(ms_level: int, window_group: int | None, number: int, overflow: int = 0) -> str:
    """A block's path below its run's folder. `overflow` counts the files of an oversized block."""
    label = "part" if window_group is None else f"group{window_group}"
    suffix = f"-{overflow:03}" if overflow else ""
    return f"ms_level={ms_level}/{label}-{number:05}{suffix}.parquet"


def is_file_name(file: str) -> bool:
    """Whether this could be the path of one of our files below its run's folder."""
    return re.fullmatch(r"(ms_level=\d+/)?[\w-]+\.parquet", file, re.A) is not None


def pattern(table: str, run: str | None) -> str:
    """The glob pattern of one run's files in a table, or of every run's."""
    folder = f"{table}/{_PREFIX}*" if run is None else run_folder(table, run)
    levels = "ms_level=*/" if table in schema.POINT_TABLES else ""
    # This passes over the `._` files of a Mac, and copies such as `part-00000 (1).parquet`.
    return f"{folder}/{levels}[!.]*[0-9a-f].parquet"


def placeholder(table: str) -> str:
    """A key in the form of a table's files, which belongs to no run."""
    level = "ms_level=0/" if table in schema.POINT_TABLES else ""
    return key(run_folder(table, "-"), level + SINGLE_FILE)
