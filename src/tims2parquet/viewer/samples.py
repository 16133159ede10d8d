"""A sample sheet as text to show."""

from tims2parquet.dataset import Dataset


def sample_cells(dataset: Dataset) -> dict[str, dict[str, str]]:
    """By column and then by run. The rows of a run with several labels are joined."""
    queries = dataset.queries()
    if "samples" not in queries.definitions.tables:
        return {}
    columns = queries.fetch("SELECT COLUMNS(*)::VARCHAR FROM samples").to_pydict()
    runs, cells = columns.pop("run"), {}
    for name, values in columns.items():
        found: dict[str, dict[str, None]] = {}
        for run, value in zip(runs, values, strict=True):
            if value is not None:
                found.setdefault(run, {})[value] = None
        cells[name] = {run: " + ".join(own) for run, own in found.items()}
    return cells
