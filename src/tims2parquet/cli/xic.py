"""`tims2parquet xic`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from tims2parquet.cli import parameters as shared
from tims2parquet.cli.terminal import report
from tims2parquet.core.formats import Format
from tims2parquet.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa


def xic(
    out: shared.DatasetArgument,
    mz: shared.MzOption = None,
    targets: shared.TargetsOption = None,
    ppm: shared.PpmOption = None,
    da: shared.DaOption = None,
    rt: shared.RtOption = None,
    mobility: shared.MobilityOption = None,
    precursor: shared.PrecursorOption = None,
    ms_level: shared.LevelOption = None,
    quantify: Annotated[
        bool, typer.Option("--quantify", help="Give area and apex for each target and run.")
    ] = False,
    form: shared.FormatOption = None,
    output: shared.OutputOption = None,
    verbatim: shared.VerbatimOption = False,
    runs: shared.RunsOption = None,
    samples: shared.SamplesOption = None,
) -> None:
    """Extract chromatograms, or their areas, for one m/z or a list."""
    import pyarrow as pa

    from tims2parquet.analysis.chromatograms import Extraction
    from tims2parquet.analysis.samples import annotated
    from tims2parquet.cli.opening import opened
    from tims2parquet.cli.output import Output

    destination = Output.chosen(form, output, verbatim, Format.TABLE)
    if quantify and precursor is not None:
        raise UsageError("--quantify does not take --precursor. Leave one out.")
    ranges = shared.parse_range("--rt", rt), shared.parse_range("--mobility", mobility)
    with opened(out, runs, samples) as dataset:
        extraction = Extraction(ppm, da, *ranges, ms_level)
        queries = dataset.queries()
        if quantify:
            rows = extraction.quantities(queries, mz, targets)
        else:
            rows = extraction.traces(queries, mz, targets, precursor)
        if samples is not None:
            rows = annotated(rows, queries.fetch("FROM samples"))
        destination.write(pa.RecordBatchReader.from_batches(rows.schema, _or_warning(rows)))


def _or_warning(rows: "pa.RecordBatchReader") -> Iterator["pa.RecordBatch"]:
    from tims2parquet.analysis.chromatograms import NOTHING_MEASURED

    count = 0
    for batch in rows:
        count += len(batch)
        yield batch
    if not count:
        report("Warning", NOTHING_MEASURED)
