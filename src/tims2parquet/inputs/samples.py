"""A sample sheet or an SDRF file: what the user knows of each run."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.files import open_table
from tims2parquet.inputs.headings import HEADINGS, heading_key
from tims2parquet.inputs.messages import quoted, some_of, warn
from tims2parquet.inputs.run_names import RunNames

MOST_ROWS = 200_000

_SDRF_KEY = "commentdatafile"
#: In the order of preference.
_RUN_KEYS = ("run", _SDRF_KEY, *HEADINGS["run"])
#: In SDRF, these words stand in place of a number.
_SDRF_WORDS = ("anonymized", "pooled")


class SampleSheet:
    def __init__(self, source: Any) -> None:
        needed = "a `run` column (in SDRF, `comment[data file]`)"
        table = open_table(source, lambda heading: heading_key(heading) in _RUN_KEYS, needed)
        self._cells = Cells(table, table.whole(MOST_ROWS), {})
        keys = list(map(heading_key, table.header))
        self._is_sdrf = _SDRF_KEY in keys
        self._run_place = next(keys.index(key) for key in _RUN_KEYS if key in keys)
        self._texts = [self._cells.text_at(place).to_pylist() for place in range(len(keys))]
        #: All columns but that of the runs, under their headings in lower case.
        self.columns: dict[str, pa.Array] = {}
        for place, heading in enumerate(table.header):
            if place != self._run_place and (heading or any(self._texts[place])):
                self._add_column(place, " ".join(heading.lower().split()) or f"column{place + 1}")

    def _add_column(self, place: int, heading: str) -> None:
        name, repeat = heading, 1
        while name == "run" or name in self.columns:
            repeat += 1
            name = f"{heading}_{repeat}"
        self.columns[name], stray = self._cells.typed_at(place, _SDRF_WORDS)
        if stray:
            warn(
                f"{self._cells.table.name}: the column {name} is kept as text, since "
                f"{quoted(stray)} is not clearly a number. Write numbers like 1234.5."
            )

    def matched(self, runs: Collection[str]) -> list[tuple[str | None, int]]:
        """List the run that each row names, if any, and the row's place. Repeats count once."""
        names = RunNames(runs)
        result: list[tuple[str | None, int]] = []
        earlier: dict[str, list[list[str]]] = {}
        for place, values in enumerate(map(list, zip(*self._texts, strict=True))):
            run = names.of_sample(values.pop(self._run_place))
            others = earlier.setdefault(run, []) if run else []
            if values in others:
                continue
            # SDRF has a row for each label of a multiplexed run.
            if others and not self._is_sdrf:
                raise self._cells.error(
                    place, f"{run} is listed again, with other values. Keep one row for each run."
                )
            others.append(values)
            result.append((run, place))
        return result

    def warn_of_mismatches(self, shown: Sequence[str], all_runs: Collection[str]) -> None:
        matched, lines = self.matched(all_runs), self._cells.batch["line"]
        unknown = [
            self._texts[self._run_place][place] or f"(line {lines[place]}, no name)"
            for run, place in matched
            if run is None
        ]
        unlisted = sorted({*shown} - {run for run, _ in matched})
        for names, what in (
            (unknown, "names runs that are not in the dataset"),
            (unlisted, "has no row for these runs, so `samples` lacks them"),
        ):
            if names:
                warn(f"{self._cells.table.name} {what}: {some_of(names)}")
