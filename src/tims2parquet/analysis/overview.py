"""A dataset as a notebook shows it."""

from html import escape

from tims2parquet.sql.queries import Queries

_MOST_RUNS = 20
_RUNS = """
SELECT run, vendor, instrument, acquisition, polarities AS polarity,
       round(rt_upper / 60, 1) AS minutes, frame_count AS frames, spectrum_count AS spectra,
       peak_count AS peaks
FROM runs ORDER BY run
"""


def as_html(queries: Queries) -> str:
    runs = queries.fetch(_RUNS)
    peaks = sum(count or 0 for count in runs["peaks"].to_pylist())
    rows = [_row("th", runs.column_names)]
    rows += [_row("td", list(row.values())) for row in runs[:_MOST_RUNS].to_pylist()]
    more = len(runs) - _MOST_RUNS
    return (
        f"<p><b>{escape(str(queries.snapshot.store))}</b>: "
        f"{len(runs):,} run{'s' * (len(runs) != 1)}, "
        f"{peaks:,} peaks</p><table>{''.join(rows)}</table>"
        + f"<p>The runs table has {more:,} more.</p>" * (more > 0)
        + f"<p>Tables: {', '.join(queries.definitions.tables)}<br>"
        + f"Functions: {', '.join(queries.functions)}</p>"
    )


def _row(tag: str, values: list[object]) -> str:
    texts = (f"{v:,}" if isinstance(v, int) else "" if v is None else str(v) for v in values)
    return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"
