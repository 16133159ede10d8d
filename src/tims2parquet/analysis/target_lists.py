"""The targets of a command, from its m/z, its lists and its search results."""

from typing import Any

import numpy as np

from tims2parquet.analysis.linking.identified import identified_precursors
from tims2parquet.core import schema
from tims2parquet.errors import QueryError
from tims2parquet.inputs.files import each_with_rows, sources_in
from tims2parquet.inputs.messages import some_of, warn
from tims2parquet.inputs.search_results.engines import open_list_or_results
from tims2parquet.inputs.search_results.matches import read_matches
from tims2parquet.inputs.targets import Targets, found_targets, joined_lists, read_targets
from tims2parquet.inputs.xic_options import XicOptions
from tims2parquet.sql.queries import Queries
from tims2parquet.store.runs import StoredRun


def targets_in(queries: Queries, given: Any, options: XicOptions) -> Targets:
    """Read one source of targets or several. All search results together make one list."""
    opened = list(map(open_list_or_results, sources_in(given)))
    lists = [
        read_targets(table, options, len(opened) > 1) for table, layout in opened if not layout
    ]
    _require_mobilities(queries, lists)
    results = [(table, layout) for table, layout in opened if layout]
    if files := each_with_rows(lambda each: read_matches(*each, options.rt_unit), results):
        found = found_targets(identified_precursors(files, queries.snapshot), options)
        lists.insert([bool(layout) for _, layout in opened].index(True), found)
        _require_mobilities(queries, [found] if options.mobility else [])
        others = [name for name, run in queries.snapshot.runs.items() if not _has_inverse_k0(run)]
        if others and found.has_found_mobility.any():
            warn(f"The results' mobilities do not apply to runs without 1/K0: {some_of(others)}.")
    return joined_lists(lists)


def for_run(targets: Targets, run: StoredRun) -> Targets:
    """Open the mobility windows that a search found, where a run does not measure 1/K0."""
    if _has_inverse_k0(run) or not targets.has_found_mobility.any():
        return targets
    is_found = targets.has_found_mobility[:, None]
    return targets._replace(mobility=np.where(is_found, [-np.inf, np.inf], targets.mobility))


def _has_inverse_k0(run: StoredRun) -> bool:
    return run.row["mobility_unit"] == schema.INVERSE_K0_UNIT


def _require_mobilities(queries: Queries, lists: list[Targets]) -> None:
    """Refuse the runs to which the mobilities that a user gave cannot be applied."""
    for targets in (each for each in lists if np.isfinite(each.mobility).any()):
        queries.fetch("FROM _checked(NULL::VARCHAR[], true, NULL)")
        for run in list(queries.snapshot.runs.values())[:1]:
            if others := targets.mobility_units - {run.row["mobility_unit"]}:
                raise QueryError(
                    f"The target list has mobilities in {min(others)}, and {run.name} in "
                    f"{run.row['mobility_unit']}. Remove those columns, or choose other runs."
                )
