"""Which spectrum each row of one searched file stands for. The values must always agree."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.analysis.linking import matching
from tims2parquet.analysis.linking.candidates import Candidates, Claims, Places
from tims2parquet.core.arrays import joined, numbers

#: The values of `linked_by`.
METHODS = ("id", "values", "window")


def claims_of(rows: pa.Table) -> Claims:
    """Take what some rows of `MATCHES` say of their precursors."""
    observed, calculated, rt, mobility = (
        numbers(rows[name], np.float64, np.nan)
        for name in ("observed_mz", "calculated_mz", "rt", "mobility")
    )
    mz = np.where(np.isnan(observed), calculated, observed)
    return Claims(mz, calculated, numbers(rows["charge"], np.int32, 1), rt, mobility)


def located(rows: pa.Table, candidates: Candidates) -> tuple[Places, Places]:
    """Return each row's place among the candidates, and the place of its method in `METHODS`."""
    claims, places = claims_of(rows), by_id(rows, candidates)
    method = np.zeros(len(places), np.int64)
    for code, match in enumerate((matching.by_values, matching.by_window), 1):
        if (left := np.flatnonzero((places == -1) & (claims.mz > 0))).size and len(candidates):
            places[left], method[left] = match(candidates, claims.take(left)), code
    return places, method


def named_places(rows: pa.Table, candidates: Candidates) -> list[Places]:
    """List the places that the rows name by an id whose meaning is certain."""
    meanings = []
    if rows["native_id"].null_count < len(rows):
        meanings.append(candidates.with_native_id(joined(rows["native_id"])))
    if rows["precursors"].null_count < len(rows):
        lists = pc.split_pattern(joined(rows["precursors"]), ";")
        lengths = numbers(pc.list_value_length(lists), np.int64)
        padded = np.full((len(rows), lengths.max()), -1)
        is_used = np.arange(lengths.max()) < lengths[:, None]
        padded[is_used] = numbers(lists.flatten().cast(pa.int64()), np.int64)
        meanings += [candidates.with_id("precursor", ids) for ids in padded.T]
    return meanings


def by_id(rows: pa.Table, candidates: Candidates) -> Places:
    """Return the places that the rows point at, where the values agree."""
    claims, places = claims_of(rows), np.full(len(rows), -1)
    if not len(candidates):
        return places
    for meant in named_places(rows, candidates):
        places = np.where((places < 0) & candidates.agree(meant, claims), meant, places)
    number = numbers(rows["number"], np.int64, -1)
    if (numbered := np.flatnonzero((places < 0) & (number >= 0) & (claims.mz > 0))).size:
        places[numbered] = _by_number(candidates, number[numbered], claims.take(numbered))
    return places


def pointed_at(rows: pa.Table, candidates: Candidates, places: Places) -> Places:
    """Return the places that the rows' ids mean, going by the `places` of those that agree."""
    if not len(candidates) or (places >= 0).all():
        return np.full(len(rows), -1)
    number = numbers(rows["number"], np.int64, -1)
    meanings = [*named_places(rows, candidates), *candidates.numberings(number)]
    counts = [((each == places) & (places >= 0)).sum() for each in meanings]
    is_believed = 2 * max(counts) > (places >= 0).sum()
    return meanings[int(np.argmax(counts))].clip(-1) if is_believed else np.full(len(rows), -1)


def _by_number(candidates: Candidates, number: Places, claims: Claims) -> Places:
    """Choose one numbering for the whole file, which must fit most rows to be believed for any."""

    def merit(places: Places) -> tuple[int, float]:
        # Neighbouring spectra of a PRM target all agree. The right ones are nearest in time.
        gaps = np.abs(candidates.rt[places] - claims.rt)[places >= 0]
        return len(gaps), -float(np.nansum(gaps))

    agreeing = (np.where(candidates.agree(p, claims), p, -1) for p in candidates.numberings(number))
    best = max(agreeing, key=merit)
    return best if 2 * (best >= 0).sum() >= len(best) else np.full(len(best), -1)
