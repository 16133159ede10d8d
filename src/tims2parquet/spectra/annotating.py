"""Labelling the b and y ions of a peptide in a spectrum."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import arguments, chemistry
from tims2parquet.core.arrays import arrow
from tims2parquet.core.proforma import split_charge
from tims2parquet.core.traces import DEFAULT_PPM
from tims2parquet.errors import UsageError

#: The charge of a precursor that nothing states.
USUAL_CHARGE = 2


def fragments_of(peptide: str, charge: int) -> list[chemistry.Fragment]:
    """A charge after the peptide, as in PEPTIDEK/2, comes before `charge`."""
    try:
        bare, stated = split_charge(arguments.text("peptide", peptide).strip())
        return chemistry.fragments(bare, stated or charge)
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"The peptide {peptide!r} {error}.") from None


def annotate(
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
    fragments: list[chemistry.Fragment],
    ppm: float | None = None,
    da: float | None = None,
) -> pa.Table:
    """Each ion labels the strongest peak in its window. `mz` is ascending."""
    if ppm is not None and da is not None:
        raise UsageError("ppm and da each set the width of the m/z window. Give one of them.")
    share = arguments.size("ppm", DEFAULT_PPM if ppm is None else ppm) / 1e6
    ions: list[str | None] = [None] * len(mz)
    errors = np.full(len(mz), np.nan)
    # Of two ions that share a peak, the later one keeps it: y before b, and the lower charge.
    for fragment in sorted(fragments, key=lambda each: (-abs(each.charge), each.name[0])):
        half = fragment.mz * share if da is None else arguments.size("da", da)
        begin, end = np.searchsorted(mz, [fragment.mz - half, fragment.mz + half])
        if end > begin and intensity[begin:end].max() > 0:
            peak = int(begin + intensity[begin:end].argmax())
            ions[peak], errors[peak] = fragment.name, (mz[peak] / fragment.mz - 1) * 1e6
    columns = {"mz": arrow(mz), "intensity": arrow(intensity), "ion": arrow(ions, pa.string())}
    return pa.table(columns | {"error_ppm": arrow(errors)})
