"""Which spectra of a raw run the rows of a query stand for. Its index stands in for a dataset."""

import duckdb
import numpy as np
import pyarrow as pa

from tims2parquet.core.arrays import numbers, scalar
from tims2parquet.core.resources import default_threads
from tims2parquet.errors import QueryError
from tims2parquet.spectra.source import Source

_FOUND_IN = {"spectrum": "spectra", "native_id": "spectra", "frame": "selections"}
_REMEDY = "On a raw run a query has spectra, selections and frames. For more, convert the run."


def matching(source: Source, query: str) -> Source:
    """`source` has all the spectra of its run."""
    try:
        with duckdb.connect(config={"threads": default_threads()}) as connection:
            for name in ("spectra", "selections", "frames"):
                table = getattr(source, name)
                run = pa.repeat(scalar(source.run), len(table))
                connection.register(name, table.add_column(0, "run", run))
            rows = connection.sql(query)
            present = [] if rows is None else [name.lower() for name in rows.columns]
            if not (key := next((name for name in _FOUND_IN if name in present), None)):
                raise QueryError(
                    "These rows identify no spectra. Select `spectrum`, `native_id` or `frame`."
                )
            if "run" in present:
                names = source.run, source.run[:-2]
                own = duckdb.SQLExpression("lower(run::VARCHAR)")
                rows = rows.filter(own.isin(*(duckdb.ConstantExpression(n.lower()) for n in names)))
            connection.register("wanted", pa.table(rows.project(key).distinct()))
            known = "frames" if key == "frame" else "spectra"
            unknown = f"FROM wanted ANTI JOIN {known} USING ({key})"
            if missing := connection.execute(unknown).fetchone():
                raise QueryError(f"{source.run} has no {key} {missing[0]!r}. See its {known}.")
            found = connection.sql(
                f"SELECT DISTINCT spectrum FROM {_FOUND_IN[key]} SEMI JOIN wanted USING ({key})"
            )
            spectra = pa.RecordBatchReader.from_stream(found).read_all()["spectrum"]
    except duckdb.Error as error:
        raise QueryError(f"{error}\n{_REMEDY}") from None
    return source.only(np.sort(numbers(spectra, np.int64)))
