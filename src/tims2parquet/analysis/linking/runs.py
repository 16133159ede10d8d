"""Which run of a dataset each searched file is of."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from tims2parquet.analysis.linking.candidates import Candidates
from tims2parquet.analysis.linking.completion import completed
from tims2parquet.analysis.linking.locating import by_id
from tims2parquet.core.arrays import scalar
from tims2parquet.core.row_files import RowFile
from tims2parquet.inputs.run_names import RunNames, file_name, path_parts
from tims2parquet.inputs.search_results.matches import Results
from tims2parquet.store.snapshots import RunFinder

#: A file that is not named after a run belongs to the one in which nearly all of a sample agree.
_SAMPLE_ROWS, _NEARLY_ALL = 200, 0.9
# The hash makes the sample independent of the order of the rows.
_SAMPLES = """
FROM matches WHERE "row" IN (
    SELECT unnest(min_by("row", hash(number, native_id, peptide), {count})) FROM matches
    WHERE source IN {sources} AND (number IS NOT NULL OR native_id IS NOT NULL) GROUP BY source
)
"""


def runs_of(
    results: Results, finder: RunFinder, names: Collection[str], chosen: Collection[str]
) -> list[str | None]:
    """Return the run of each searched file. `chosen` are some of all the `names` in the dataset."""
    if results.sources == [""] and len(chosen) == 1:
        return [min(chosen)]
    runs = list(map(RunNames(names).of_searched_file, results.sources))
    # Whoever exports a run can give the file any name.
    unnamed = [
        code
        for code, source in enumerate(results.sources)
        if runs[code] is None and not file_name(source).lower().endswith((".d", ".raw"))
    ]
    fitting = _fitting_runs(results, unnamed, finder, sorted({*chosen} - {*runs}))
    single = [code for code, found in fitting.items() if len(found) == 1]
    # A run that another file is named after takes no second one, but it can cast doubt on a fit.
    doubtful = _fitting_runs(
        results, single, finder, sorted(name for name in chosen if name in runs)
    )
    for code in set(single) - doubtful.keys():
        runs[code] = fitting[code][0]
    return runs


def homonyms(sources: list[str]) -> set[int]:
    """Find the searched files that share their name with one in another folder."""
    folders = defaultdict[str, set[tuple[str, ...]]](set)
    for *folder, name in map(path_parts, sources):
        folders[name] |= {tuple(folder)} if folder else set()
    return {code for code, source in enumerate(sources) if len(folders[file_name(source)]) > 1}


def _fitting_runs(
    results: Results, sources: list[int], finder: RunFinder, names: list[str]
) -> dict[int, list[str]]:
    """Find those of some runs whose ids and measured precursors fit each searched file."""
    if not (sources and names):
        return {}
    query = _SAMPLES.format(count=_SAMPLE_ROWS, sources=sources)
    rows = RowFile.of_query(query, matches=results.matches).read()
    samples = {
        code: rows.filter(pc.equal(rows["source"], scalar(code)))
        for code in rows["source"].unique().to_pylist()
    }
    fitting = defaultdict(list)
    for run in filter(None, map(finder.find, names if samples else [])):
        candidates = Candidates(run)
        # Every run of one DIA or PRM method has the same windows, so those prove nothing.
        is_picked = np.append(candidates.is_picked, False)
        for code, sample in samples.items() if is_picked.any() else ():
            if is_picked[by_id(completed(sample, candidates), candidates)].mean() >= _NEARLY_ALL:
                fitting[code].append(run.name)
    return fitting
