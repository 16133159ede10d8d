"""What a result leaves out, read from the run's own precursors.

Percolator passes on peptides without their fixed modifications, mokapot may drop the charge,
MaxQuant does not write its labels out, and some programs give times without a unit.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.linking import matching
from tims2parquet.analysis.linking.candidates import MOST_ISOTOPES, PPM, Candidates, Claims, Places
from tims2parquet.analysis.linking.locating import claims_of, located, named_places
from tims2parquet.core.arrays import arrow, joined, numbers
from tims2parquet.core.chemistry import ISOTOPE_STEP, PROTON, protonated_mz
from tims2parquet.core.schema import with_columns
from tims2parquet.inputs import labels
from tims2parquet.inputs.values import Floats

_SAMPLE_ROWS, _MOST_CHARGES = 300, 8
#: Fewer rows may agree with one of the many schemes by chance.
_ENOUGH_ROWS = 5


def completed(rows: pa.Table, candidates: Candidates) -> pa.Table:
    """Fill in the times, peptides and charges that one searched file's `MATCHES` leave open."""
    if not len(candidates):
        return rows
    if rows["bare_time"].null_count < len(rows):
        readings = [_with_times(rows, candidates, seconds) for seconds in (1, 60)]
        counts = [(located(each, candidates)[0] >= 0).sum() for each in readings]
        # A window fits a row at any time of the run, so there both units may fit equally well.
        if counts[0] != counts[1]:
            return readings[int(np.argmax(counts))]
    return _with_peptides(rows, candidates)


def _with_times(rows: pa.Table, candidates: Candidates, seconds: int) -> pa.Table:
    rt = pc.coalesce(rows["rt"], arrow(numbers(rows["bare_time"], np.float64, np.nan) * seconds))
    return _with_peptides(with_columns(rows, rt=rt), candidates)


def _with_peptides(rows: pa.Table, candidates: Candidates) -> pa.Table:
    is_open = numbers(rows["open_mass"].is_valid(), np.bool_)
    if not is_open.any():
        return rows
    peptides, mass = rows["peptide"].to_pylist(), numbers(rows["open_mass"], np.float64, np.nan)
    charge, mz = numbers(rows["charge"], np.float64, np.nan), claims_of(rows).calculated_mz
    is_settled = ~is_open
    encoded = pc.dictionary_encode(joined(rows["label"]))
    for code, label in enumerate(encoded.dictionary.to_pylist()):
        own = np.flatnonzero(is_open & (numbers(encoded.indices, np.int64, -1) == code))
        if not (found := _scheme_of(rows.take(arrow(own)), label, candidates)):
            is_settled[own] = True
            continue
        scheme, measured = found
        for row in own.tolist():
            mass[row] += labels.added_masses(peptides[row])[scheme]
            peptides[row] = labels.with_scheme(peptides[row], labels.schemes()[scheme])
        charge[own] = _charges(charge[own], mass[own], measured)
        mz[own] = protonated_mz(mass[own], charge[own])
        # All rows of a numbered label have the same one. Others need a spectrum that agrees.
        is_settled[own] = label.isdecimal() and len(own) >= _ENOUGH_ROWS
    filled = {
        "peptide": arrow(peptides),
        "charge": arrow(charge, pa.int32()),
        "calculated_mz": arrow(mz),
    }
    is_kept = arrow(is_settled | (located(with_columns(rows, **filled), candidates)[0] >= 0))
    kept = {name: pc.if_else(is_kept, values, rows[name]) for name, values in filled.items()}
    return with_columns(rows, **kept)


def _charges(stated: Floats, mass: Floats, measured_mz: Floats) -> Floats:
    found = np.round(mass / (measured_mz - PROTON)).clip(1, _MOST_CHARGES)
    return np.where(np.isnan(stated), found, stated)


def _scheme_of(rows: pa.Table, label: str, candidates: Candidates) -> tuple[int, Floats] | None:
    """Find the scheme with which most rows weigh what the instrument measured.

    Also return the m/z that each row points at, or NaN.
    """
    sample = np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE_ROWS)).astype(np.int64)
    peptides = rows["peptide"].take(arrow(sample)).to_pylist()
    added = np.array(list(map(labels.added_masses, peptides)))
    # MaxQuant writes -1 where it does not know the label. Any other heavy row must get one.
    if labels.is_heavy(label) and label != "-1":
        added[np.array([labels.added_masses(each, True) for each in peptides]) == 0] = np.nan
    masses = numbers(rows["open_mass"], np.float64)[sample, None] + added
    charge = numbers(rows["charge"], np.float64, np.nan)[sample, None]
    precursors = np.append(candidates.mz, np.nan)

    def hits(places: Places) -> NDArray[np.int64]:
        """Count for each scheme the rows that agree, and those that agree without an isotope."""
        measured = precursors[np.maximum(places, -1)]
        own_charge = _charges(charge, masses, measured)
        distance = (measured - protonated_mz(masses, own_charge)) * own_charge
        isotopes = np.round(distance / ISOTOPE_STEP).clip(-MOST_ISOTOPES, MOST_ISOTOPES)
        agrees = np.abs(distance - isotopes * ISOTOPE_STEP) <= masses * PPM / 2e6
        return np.array([agrees.sum(axis=0), (agrees & (isotopes == 0)).sum(axis=0)])

    number = numbers(rows["number"], np.int64, -1)
    meanings = [*named_places(rows, candidates), *candidates.numberings(number)]
    places = max(meanings, key=lambda each: hits(each[sample, None]).sum(axis=0).max())
    counts, measured = hits(places[sample, None]), precursors[places]
    is_searchable = len(sample) >= _ENOUGH_ROWS and not np.isnan(charge).any()
    if 2 * counts.max() < len(sample) and is_searchable:
        # Without ids that fit, each form of each peptide is looked for at its time.
        claims = claims_of(rows).take(np.repeat(sample, added.shape[1]))
        mz = protonated_mz(masses, charge).ravel()
        found = matching.by_values(candidates, Claims(mz, mz, *claims[2:])).reshape(masses.shape)
        counts = hits(found) + (found == matching.AMBIGUOUS).sum(axis=0)
    best = int(counts.sum(axis=0).argmax())
    return (best, measured) if 2 * counts[0, best] >= len(sample) else None
