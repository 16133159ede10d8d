"""Pictures of a dataset. Each function returns a matplotlib figure, and can draw on your `ax`."""

from tims2parquet.plots.evidence import evidence
from tims2parquet.plots.figures import save
from tims2parquet.plots.maps import heatmap, ion_image
from tims2parquet.plots.spectra import spectrum
from tims2parquet.plots.tokens import token
from tims2parquet.plots.traces import bpc, mobilogram, tic, xic

__all__ = [
    "bpc",
    "evidence",
    "heatmap",
    "ion_image",
    "mobilogram",
    "save",
    "spectrum",
    "tic",
    "token",
    "xic",
]
