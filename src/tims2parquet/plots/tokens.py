"""The spectrum in a token."""

from typing import TYPE_CHECKING

import numpy as np

from tims2parquet import spectrl
from tims2parquet.core import arguments
from tims2parquet.core.vocabulary import TERMS
from tims2parquet.errors import UsageError
from tims2parquet.plots import ions
from tims2parquet.plots.spectra import draw_peaks
from tims2parquet.spectra import annotating

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A token from elsewhere can have names of any length.
_LONGEST_NAME = 200


def token(token: str, *, peptide: str | None = None, ax: "Axes | None" = None) -> "Figure":
    """The spectrum in a spectrl token, with the b and y ions of its peptide if it has one.

    Args:
        token: A token, or a URL with one.
        peptide: Label this peptide instead. It is ProForma, such as "PEPM[Oxidation]K/2".
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.token(spectrum.token())
    """
    found = spectrl.decode(spectrl.from_url(arguments.text("token", token)))
    if not {"mz", "intensity"} <= found.arrays.keys():
        raise UsageError("The token has no m/z and intensities to draw. Print it with `decode`.")
    mz, intensity = (np.asarray(found.arrays[k].values, np.float64) for k in ("mz", "intensity"))
    order = np.argsort(mz)
    order = order[np.isfinite(mz + intensity)[order]]
    mz, intensity = mz[order], intensity[order]
    selected = [ion for precursor in found.precursors for ion in precursor.selected_ions]
    params = [*(term for ion in selected for term in ion.params), *found.params]
    terms = {term.accession: term.value for term in params}
    stated = terms.get(TERMS["proforma peptidoform ion notation"])
    stated = stated or terms.get(TERMS["proforma peptidoform sequence"])
    names = filter(None, (found.source and found.source.name, found.id))
    title = ", ".join(map(str, names))[:_LONGEST_NAME]
    if isinstance(precursor := terms.get(TERMS["selected ion m/z"]), int | float):
        title += f": precursor m/z {precursor:.4f}"
    charge = terms.get(TERMS["charge state"])
    charge = charge if isinstance(charge, int) and charge else annotating.USUAL_CHARGE
    fragments = None
    if peptide is not None:
        fragments, title = annotating.fragments_of(peptide, charge), f"{title}\n{peptide}"
    elif isinstance(stated, str):
        facts = terms.get(TERMS["PSM-level q-value"]), TERMS["decoy peptide"] in terms
        title += "\n" + ions.match_label(stated[:_LONGEST_NAME], *facts)
        try:
            fragments = annotating.fragments_of(stated, charge)
        except UsageError:
            title += " (its fragments are unknown)"
    annotated = None if fragments is None else annotating.annotate(mz, intensity, fragments)
    # Without its zeros, a line would join one peak to the next.
    is_line = TERMS["profile spectrum"] in terms and len(found.arrays) == 2 and 0 in intensity
    return draw_peaks(ax, mz, intensity, title, is_line=is_line, annotated=annotated)
