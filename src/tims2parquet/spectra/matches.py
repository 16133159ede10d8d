"""Spectra together with the peptides that a search matched to them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, numbers, offsets_of, ranges, viewed
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.pipeline import Stream
from tims2parquet.spectra.spectrum import Spectrum
from tims2parquet.sql.queries import Queries

#: What the `spectra` of a batch gain. The peptide is ProForma with its charge.
MATCH_FIELDS = pa.schema(
    [("peptide", pa.string()), ("q_value", pa.float64()), ("is_decoy", pa.bool_())]
)
#: Beyond this many ppm from a peptide's m/z, the instrument's is that of an isotope or a window.
_SAME_ION_PPM = 50


def with_matches(stream: Stream, matches: pa.Table | None, is_chimeric: bool = False) -> Stream:
    """Each spectrum comes once for each of its peptides, or once for all if `is_chimeric`."""
    if matches is None:
        return stream
    join = partial(_chimeric if is_chimeric else _repeated, matches.combine_chunks())

    def joined(read: Callable[[], Batch]) -> Callable[[], Batch]:
        return lambda: join(read())

    return replace(stream, tasks=lambda threads: map(joined, stream.tasks(threads)))


def _of_batch(matches: pa.Table, batch: Batch) -> tuple[pa.Table, NDArray[np.int64]]:
    """The matches of a batch's spectra in their order, and how many each has."""
    known, wanted = viewed(matches["spectrum"]), viewed(batch.spectra["spectrum"])
    starts = np.searchsorted(known, wanted)
    counts = np.searchsorted(known, wanted, "right") - starts
    return matches.take(arrow(ranges(starts, counts))), counts


def _repeated(matches: pa.Table, batch: Batch) -> Batch:
    """An entry of a library describes its peptide's precursor, whatever the instrument picked."""
    own, counts = _of_batch(matches, batch)
    batch = batch.take(np.repeat(np.arange(len(batch)), counts))
    measured = numbers(batch.spectra["precursor_mz"], np.float64, np.nan)
    calculated = numbers(own["calculated_mz"], np.float64, np.nan)
    is_kept = np.isnan(calculated) | (np.abs(measured / calculated - 1) <= _SAME_ION_PPM / 1e6)
    spectra = schema.with_columns(
        batch.spectra,
        precursor_mz=np.where(is_kept, measured, calculated),
        precursor_charge=pc.coalesce(own["charge"], batch.spectra["precursor_charge"]),
    )
    for field in MATCH_FIELDS:
        spectra = spectra.append_column(field, own[field.name].cast(field.type))
    return replace(batch, spectra=spectra)


def _chimeric(matches: pa.Table, batch: Batch) -> Batch:
    """ProForma joins the peptides of one spectrum with a plus sign."""
    own, counts = _of_batch(matches, batch)
    offsets, peptides = offsets_of(counts), own["peptide"].to_pylist()
    texts = [
        "+".join(dict.fromkeys(filter(None, peptides[begin:end]))) or None
        for begin, end in pairwise(offsets.tolist())
    ]
    # A term holds for the whole spectrum, so it has the values of its least certain peptide.
    q_values = np.maximum.reduceat(numbers(own["q_value"], np.float64, np.nan), offsets[:-1])
    has_decoy = np.logical_or.reduceat(numbers(own["is_decoy"], np.bool_), offsets[:-1])
    spectra, columns = batch.spectra, (arrow(texts), arrow(q_values), arrow(has_decoy))
    for field, values in zip(MATCH_FIELDS, columns, strict=True):
        spectra = spectra.append_column(field, values.cast(field.type))
    return replace(batch, spectra=spectra)


def with_best_match(spectrum: Spectrum, queries: Queries) -> Spectrum:
    """`queries` has the `psms` view of the spectrum's run alone."""
    best = queries.fetch(
        "SELECT peptide || '/' || charge AS peptide, charge, calculated_mz, q_value, is_decoy "
        "FROM psms "
        f"WHERE spectrum = {spectrum.spectrum} ORDER BY q_value NULLS LAST, is_decoy, peptide "
        f"LIMIT 1"
    )
    return replace(spectrum, row=spectrum.row | best.to_pylist()[0]) if len(best) else spectrum


def match_of(spectrum: Spectrum) -> pa.Table | None:
    """The peptide that `with_best_match` gave a spectrum, for `with_matches`."""
    if spectrum.peptide is None:
        return None
    others = [("spectrum", pa.int64()), ("charge", pa.int32()), ("calculated_mz", pa.float64())]
    return schema.table_from_rows(pa.schema([*MATCH_FIELDS, *others]), [spectrum.row])


def match_column(batch: Batch, field: pa.Field) -> pa.Array:
    """One of `MATCH_FIELDS`, which is NULL in a batch that has no matches."""
    if field.name not in batch.spectra.column_names:
        return pa.nulls(len(batch), field.type)
    return batch.spectra[field.name].combine_chunks()
