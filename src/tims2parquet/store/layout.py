"""The name of every file and folder in a dataset.

A key is a path below the dataset's root, with forward slashes. No other module builds one.
"""

import re
import unicodedata
from functools import lru_cache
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
#: In a bucket, the numbered list of each run's changes. No entry is ever rewritten or deleted.
CHANGES = f"{WORK_FOLDER}/changes"
#: What an unfinished `remove` or `rename` has begun to do to each run, so that it can be repeated.
BEGUN = f"{WORK_FOLDER}/begun"
#: For each acquisition, the new name of each run that was renamed.
RENAMED = f"{WORK_FOLDER}/renamed"
#: This file says that no run is of an earlier format version, which saves looking at each.
FORMAT_MARK = f"{WORK_FOLDER}/format-{schema.FORMAT_VERSION}"
#: Beside the tables of a ready run, this says that the run takes the place of an older one.
REPLACEMENT_MARK = "replacing"
#: In place of the tables of a ready run, this says that the run is to be deleted.
REMOVAL_MARK = "removing"
#: In a bucket, this says that a ready run is new to the dataset.
ADDITION_MARK = "adding"
#: Beside the tables of a ready run, this names the run that it is the new name of.
RENAMING_MARK = "renaming"
#: Beside the tables of a ready run in a folder, this names the rows in `runs` that it may replace.
PREDECESSORS = "predecessors"
LONGEST_NAME = 255

#: The only file of a run in each table but `runs` and the tables of points.
SINGLE_FILE = "part-00000.parquet"
#: The file without rows that stands in a table of points of which a run has none.
NO_POINTS_FILE = f"ms_level=1/{SINGLE_FILE}"

_PREFIX = "run="
# All engines undo percent-encoding in a partition's value. Letters of any script stay as they are.
ESCAPED_IN_PARTITIONS = re.compile(r"[^A-Za-z0-9._\-\x80-\U0010ffff]")
#: A regular expression for a run's folder. A copy such as `run=a 2.d` has a space, and ours never.
RUN_FOLDER = _PREFIX + r"(?:[A-Za-z0-9._%-]|[^\x00-\x7f])+"
#: What follows the stem of a file's name. A run's first version in a bucket has no number.
FILE_ENDING = r"(?:-v([1-9][0-9]*))?\.parquet"
_FILE_ENDING = re.compile(f"{FILE_ENDING}$")
_RUN_FILE = re.compile(f"part-([0-9a-f]{{16}}){FILE_ENDING}")


def partition(run: str) -> str:
    """The name of a run's folder within a table's folder."""
    return _PREFIX + ESCAPED_IN_PARTITIONS.sub(lambda match: quote(match[0], safe=""), run)


@lru_cache(maxsize=2**16)
def run_of(folder_name: str) -> str | None:
    """Return the run whose folder has this name. A copy such as `run=a.d 2` belongs to none."""
    run = unquote(folder_name.removeprefix(_PREFIX))
    return run if partition(run) == folder_name else None


def run_folder(parent: str, run: str) -> str:
    """A run's folder in a table, or in one of the work folders."""
    return f"{parent}/{partition(run)}"


def ready_entry(run: str, name: str) -> str:
    """A table, or the replacement mark, of a run that is waiting to be published."""
    return f"{run_folder(READY, run)}/{name}"


def stage_folder(run: str, name: str) -> str:
    return key(run_folder(STAGING, run), name)


def renamings_of(fingerprint: str) -> str:
    """Return the folder with a note for each name that an acquisition was renamed from."""
    return key(RENAMED, quote(f"of-{fingerprint}", safe=""))


def renaming_note(fingerprint: str, old_name: str) -> str:
    """Return the key of the note that holds the name to which a run was renamed."""
    return run_folder(renamings_of(fingerprint), old_name)


def run_with_row(key: str) -> str | None:
    """The run to which a key in the `runs` table belongs, if it is named as we name them."""
    folder, _, name = key.removeprefix("runs/").partition("/")
    return run_of(folder) if checksum_in(name) else None


def folded(name: str) -> str:
    """Equal for names that are one on Windows or macOS."""
    return unicodedata.normalize("NFD", name).casefold()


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


def file_stems(table: str) -> str:
    """Return a regular expression for our files below a run's folder, up to `FILE_ENDING`."""
    if table in schema.POINT_TABLES:
        return "ms_level=[0-9]+/(?:part|group[0-9]+)-[0-9]{5,}(?:-[0-9]{3,})?"
    return "part-[0-9a-f]{16}" if table == "runs" else "part-00000"


def is_own_file(table: str, file: str) -> bool:
    """Tell whether a path below a run's folder is named as we name the files of that table."""
    return re.fullmatch(file_stems(table) + FILE_ENDING, file) is not None


def with_version(file: str, version: int) -> str:
    """Return the name that a file has in one version of its run.

    A bucket never uses a key for two versions, so that a late request for one cannot touch
    another. The tables name each file as in version 0, so a run's bytes are the same everywhere.
    """
    return _FILE_ENDING.sub(f"-v{version}.parquet" if version else ".parquet", file)


def version_of(file: str) -> int:
    found = _FILE_ENDING.search(file)
    return int(found[1]) if found and found[1] else 0


def pattern(table: str, run: str | None) -> str:
    """Return a glob pattern that takes in one run's files in a table, or every run's."""
    folder = f"{table}/{_PREFIX}*" if run is None else run_folder(table, run)
    # An engine takes the columns from the first match, which must be no stranger's file.
    if table in schema.POINT_TABLES:
        return f"{folder}/ms_level=[0-9]/[gp]*-*[0-9].parquet"
    return f"{folder}/part-*[0-9a-f].parquet"


def placeholder(table: str) -> str:
    """A key in the form of a table's files, which belongs to no run."""
    level = "ms_level=0/" if table in schema.POINT_TABLES else ""
    return key(run_folder(table, "-"), level + SINGLE_FILE)
