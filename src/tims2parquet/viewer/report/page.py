"""The report's text and tables, and the file that holds them with the charts."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
from bokeh.embed import components
from bokeh.resources import Resources
from markupsafe import Markup

from tims2parquet._version import __version__
from tims2parquet.analysis.quality.columns import FIGURES
from tims2parquet.analysis.quality.outliers import LEAST_RUNS, by_method
from tims2parquet.analysis.quality.standards import strongest_peaks
from tims2parquet.analysis.quality.survey import Survey, readable_frames, survey_of
from tims2parquet.analysis.quality.table import figures_of, qc
from tims2parquet.dataset import Dataset
from tims2parquet.errors import DatasetError, UsageError
from tims2parquet.viewer import style
from tims2parquet.viewer.report.charts import Charts, method_name
from tims2parquet.viewer.samples import sample_cells
from tims2parquet.viewer.thinning import extremes

Row = dict[str, Any]

_TIC_BINS = 250
# With more, a report on hundreds of runs would be too large to send.
_MOST_STANDARDS = 100
_OVERVIEW = ("tic", "peak_count", "msms_rate", "calibrant_error_ppm", "targets_found", "psm_count")


def report(
    dataset: Dataset, targets: Any = None, rt_unit: str | None = None, color_by: str | None = None
) -> str:
    """The whole page."""
    queries = dataset.queries()
    if not (runs := queries.snapshot.runs):
        raise DatasetError(f"{dataset.path} has no runs yet. Convert some first.")
    cells = sample_cells(dataset)
    if color_by is not None and color_by.lower() not in cells:
        known = f"It has: {', '.join(cells)}" if cells else "Give one with --samples"
        raise UsageError(f"No sample sheet has a column {color_by!r}. {known}.")
    quantities = None
    if targets is not None:
        quantities = dataset.quantify(targets=targets, rt_unit=rt_unit, runs=list(runs))
    rows = qc(queries, quantities).sort_by("acquired_at").to_pylist()
    peaks = {} if quantities is None else strongest_peaks(quantities)
    standards = list(dict.fromkeys(key for own in peaks.values() for key in own))
    for number, row in enumerate(rows):
        run, own = runs[row["run"]], peaks.get(row["run"], {})
        survey = survey_of(run, readable_frames(run))
        kept, figures = extremes(survey.rt, survey.tic, _TIC_BINS), figures_of(run)
        row["survey"] = Survey(survey.rt[kept], survey.tic[kept], survey.shows_spray)
        row |= {"number": number, "about": run.row, "notes": figures.findings}
        row["sketch"] = _sketch(row["survey"], figures.dropouts)
        row["standards"] = {key: own[key] for key in standards[:_MOST_STANDARDS] if key in own}
    groups = sorted(by_method(rows), key=len, reverse=True)
    charts = Charts(rows, groups, cells, color_by and color_by.lower())
    script, places = components(charts.plots) if charts.plots else ("", {})
    return style.TEMPLATES.get_template("report.html").render(
        name=dataset.path.resolve().name,
        policy=style.CONTENT_POLICY,
        version=__version__,
        made=datetime.now(UTC),
        bokeh=Markup(Resources("inline", components=["bokeh"], log_level="warn").render_js()),
        script=Markup(script),
        places={key: Markup(place) for key, place in dict(places).items()},
        charts=charts,
        rows=rows,
        cells=cells,
        figures=FIGURES,
        method_name=method_name,
        overview=[name for name in _OVERVIEW if any(row[name] is not None for row in rows)],
        uncompared=sum(len(group) for group in groups if len(group) < LEAST_RUNS),
        least_runs=LEAST_RUNS,
        unlisted_standards=max(len(standards) - _MOST_STANDARDS, 0),
    )


def _sketch(survey: Survey, dropouts: list[tuple[float, float]]) -> Row | None:
    """A run's TIC in a box of 1000 by 100, for SVG. Hundreds of these cost a page nothing."""
    rt, tic, _ = survey
    if len(rt) < 2 or not np.ptp(rt) or not tic.any():
        return None
    scale = 1000 / np.ptp(rt)
    points = zip((rt - rt[0]) * scale, 100 - 98 * tic / tic.max(), strict=True)
    return {
        "points": " ".join(f"{x:.0f},{y:.1f}" for x, y in points),
        "gaps": [((begin - rt[0]) * scale, (end - begin) * scale) for begin, end in dropouts],
        "ticks": [f"{time / 60:.2f}" for time in np.linspace(rt[0], rt[-1], 5)],
        "highest": tic.max(),
    }
