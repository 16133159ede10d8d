"""The peptide that a match means and its mass, from what the engine wrote and weighed."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tims2parquet.core.arrays import arrow
from tims2parquet.core.chemistry import PROTON
from tims2parquet.core.proforma import Peptide, parse
from tims2parquet.inputs import labels
from tims2parquet.inputs.messages import quoted
from tims2parquet.inputs.peptides import proforma
from tims2parquet.inputs.search_results.layout import Layout

#: In Da. Engines round their masses, and Sage's are 32-bit numbers.
MASS_TOLERANCE = 0.02
#: Among many schemes, a wider tolerance would let one fit by chance.
_SCHEME_TOLERANCE = 0.003


class Basis(IntEnum):
    """Where a match's m/z comes from."""

    #: The peptide is complete.
    PEPTIDE = 0
    #: The peptide cannot be weighed, or lacks something, so the engine's own mass is taken.
    ENGINE = 1
    #: The peptide is taken as it is, unless the run's precursors show that it has a label.
    PROBABLY_PEPTIDE = 2
    #: Only the run's precursors can show which label or fixed modifications the peptide has.
    RUN = 3


class Weight(NamedTuple):
    peptide: str
    #: Of the peptide as it is spelled here, or NaN.
    mass: float
    basis: Basis


class Weights(dict[str, int]):
    """The place in `table` of each match that has been worked out, by the text that `weigh` takes.

    Most peptides come again in every run, so each is worked out once.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout, self._new = layout, list[Weight]()
        self._table = pa.table({})

    def __missing__(self, cells: str) -> int:
        self._new.append(weigh(self._layout, cells))
        self[cells] = place = len(self)
        return place

    def table(self) -> pa.Table:
        """Return the fields of `Weight` as columns."""
        if self._new:
            peptide, mass, basis = zip(*self._new, strict=True)
            columns = [arrow(peptide), arrow(np.array(mass)), arrow(np.array(basis))]
            parts = filter(len, [self._table, pa.table(columns, names=Weight._fields)])
            self._table = pa.concat_tables(parts).combine_chunks()
            self._new = []
        return self._table


def weigh(layout: Layout, cells: str) -> Weight:
    """Work out one match, from a text that has its cells with NUL between them."""
    typed, modifications, sites, label, is_partial, may_have_proton, *masses = cells.split("\0")
    stated, observed = (float(each or "nan") for each in masses)
    try:
        written = proforma(typed, modifications, sites)
    except ValueError as error:
        raise ValueError(f"the peptide {quoted(typed)} {error}") from None
    channel = labels.channel_in(written) or label
    readings = [stated, stated - PROTON] if may_have_proton else [stated]
    try:
        spelled, peptide = _completed(written, channel, readings)
        if labels.is_heavy(channel) and not peptide.has_label and not math.isnan(observed):
            labelled = _completed(written, channel, [observed])
            spelled, peptide = labelled if labelled[1].has_label else (spelled, peptide)
    except ValueError:
        # A peptide that cannot be weighed still has its spectrum.
        return Weight(written, math.nan, Basis.ENGINE)
    is_verified, is_heavy = _fits(peptide, readings), bool(channel) and labels.is_heavy(channel)
    # Unless the engine hides its labels, a plain peptide without K or R has no site for one.
    has_site = layout.hides_labels or math.isnan(stated) or bool({*written} & {"K", "R", "["})
    lacks_label = bool(channel) and has_site and not peptide.has_label
    is_contradicted = not is_verified and not math.isnan(stated)
    if peptide.vague_mass is not None:
        basis = Basis.ENGINE
    elif (is_partial and not is_verified) or (is_contradicted and may_have_proton):
        basis = Basis.RUN
    elif is_contradicted:
        # The mass beside a labelled peptide may be that of its light form.
        is_of_light_form = is_heavy and not lacks_label and stated < peptide.mass
        basis = Basis.PEPTIDE if is_of_light_form else Basis.ENGINE
    elif lacks_label and (is_heavy or layout.hides_labels):
        basis = Basis.RUN if is_heavy else Basis.PROBABLY_PEPTIDE
    else:
        basis = Basis.PEPTIDE
    return Weight(spelled, math.nan if basis is Basis.ENGINE else peptide.mass, basis)


def _fits(peptide: Peptide, readings: list[float]) -> bool:
    return any(abs(peptide.mass - mass) <= MASS_TOLERANCE for mass in readings)


def _completed(written: str, channel: str, readings: list[float]) -> tuple[str, Peptide]:
    """Write out the label and the fixed modifications that the channel or the mass shows.

    `readings` are what the engine's mass may mean as a neutral mass, the largest first.
    """
    spelled, *others = labels.channel_forms(written, channel)
    peptide = parse(spelled)
    if math.isnan(readings[0]) or _fits(peptide, readings):
        return spelled, peptide
    for other in sorted(others, key=lambda form: abs(parse(form).mass - readings[0])):
        # A channel whose name tells its label overrules a mass that is the light form's.
        if _fits(own := parse(other), readings) and (own.has_label or not peptide.has_label):
            return other, own
    if readings[0] > peptide.mass and not others:
        missing = [mass - peptide.mass for mass in readings]
        spelled = labels.with_missing_mass(spelled, missing, _SCHEME_TOLERANCE)
    return spelled, parse(spelled)
