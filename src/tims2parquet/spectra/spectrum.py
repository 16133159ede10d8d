"""One spectrum of a dataset."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from tims2parquet import spectrl
from tims2parquet.core import arguments, schema
from tims2parquet.core.calibration import mz_from_index
from tims2parquet.core.limits import MAX_TOF_INDEX
from tims2parquet.core.traces import UNIT_HALF_WIDTH, has_unit_resolution
from tims2parquet.errors import QueryError, UsageError
from tims2parquet.spectra.data import SpectrumData
from tims2parquet.spectra.describing import describe

_TOF_BITS = MAX_TOF_INDEX.bit_length()


@dataclass(frozen=True)
class TokenOptions:
    lossless: bool = False
    compression: spectrl.Compression = "z"
    top_n: int | None = None
    url: str | None = None

    def __post_init__(self) -> None:
        if self.compression not in (known := get_args(spectrl.Compression)):
            raise UsageError(
                f"compression is {self.compression!r}. Use one of: {', '.join(known)}."
            )
        arguments.flag("lossless", self.lossless)
        if self.top_n is not None:
            object.__setattr__(self, "top_n", arguments.whole("top_n", self.top_n))
        if self.url is not None:
            arguments.text("url", self.url)


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(SpectrumData):
    """A spectrum's arrays, in ascending m/z, and what the dataset knows of it.

    The columns of its row in `spectra` are attributes too, such as `rt` and `precursor_mz`.
    """

    def __getattr__(self, name: str) -> Any:
        if name in schema.SPECTRA.names:
            return self.row[name]
        raise AttributeError(f"a Spectrum has no attribute {name!r}")

    @property
    def peptide(self) -> str | None:
        """Its best match in the dataset's `psms`, in ProForma with the charge, if it has one."""
        return self.row.get("peptide")

    def __len__(self) -> int:
        return len(self.mz)

    def __repr__(self) -> str:
        return (
            f"<Spectrum {self.native_id} of {self.run}: MS{self.ms_level}, {self.rt:.2f} s, "
            f"{len(self):,} points>"
        )

    def with_zeros(self) -> "Spectrum":
        """A continuous profile with a zero on each side of every peak; anything else as it is.

        Example:
            >>> len(spectrum.with_zeros()) >= len(spectrum)
            True
        """
        samples = self.frame_row["sample_count"]
        if self.representation != schema.PROFILE or samples is None or not len(self):
            return self
        mobility = np.zeros(len(self)) if self.mobility is None else self.mobility
        mobilities, trace = np.unique(mobility, return_inverse=True)
        stored = self.tof.astype(np.int64) << _TOF_BITS | trace
        step = 1 << _TOF_BITS
        keys = np.unique([stored - step, stored, stored + step])
        keys = keys[(keys >= 0) & (keys < max(samples, self.tof.max() + 1) * step)]
        intensity = np.zeros(len(keys))
        intensity[np.searchsorted(keys, stored)] = self.intensity
        tof = (keys >> _TOF_BITS).astype(np.int32)
        mz = tof.astype(np.float64)
        mz_from_index(self.frame_row["mz_model"], self.frame_row["mz_parameters"], mz)
        own_mobility = None if self.mobility is None else mobilities[keys % step]
        return replace(self, mz=mz, intensity=intensity, mobility=own_mobility, tof=tof)

    def annotate(
        self, peptide: str | None = None, ppm: float | None = None, *, da: float | None = None
    ) -> pa.Table:
        """Each peak's `mz` and `intensity`, with the `ion` and `error_ppm` of b and y ions.

        Each ion labels the strongest peak in its window. Other peaks have NULL. Take a spectrum
        with `centroid=True`, since a point of a profile is only near the centre of its peak.

        Args:
            peptide: ProForma, such as "PEPM[Oxidation]K/2". By default the spectrum's match in
                `psms`. Without a charge, the precursor's is taken.
            ppm: Half the window's width in ppm. By default 20, or 0.5 m/z units on a quadrupole.
            da: Half the window's width in m/z units, in place of `ppm`.

        Example:
            >>> spectrum.annotate("PEPTIDEK/2").column_names
            ['mz', 'intensity', 'ion', 'error_ppm']
        """
        from tims2parquet.spectra import annotating

        if (peptide := self.peptide if peptide is None else peptide) is None:
            raise UsageError(
                f"No peptide is known for {self.native_id} of {self.run}. Give one, or open the "
                "dataset with search results that identify this spectrum."
            )
        if ppm is None and da is None and has_unit_resolution(self.run_row["analyser"]):
            da = UNIT_HALF_WIDTH
        charge = (self.precursor_charge or annotating.USUAL_CHARGE) * (
            -1 if self.polarity == "-" else 1
        )
        ions = annotating.fragments_of(peptide, charge)
        return annotating.annotate(self.mz, self.intensity, ions, ppm, da)

    def to_spectrl(self) -> spectrl.Spectrum:
        """The spectrum with its PSI-MS description, ready for `spectrl.encode`.

        Example:
            >>> spectrum.to_spectrl().id
            'precursor=1'
        """
        return describe(self.with_zeros())

    def token(
        self,
        *,
        lossless: bool = False,
        compression: spectrl.Compression = "z",
        top_n: int | None = None,
        url: str | None = None,
    ) -> str:
        """The spectrum as a spectrl token.

        Args:
            lossless: Keep every bit. By default m/z is within 0.1 ppm and intensity within 0.028%.
            compression: "z" for zlib, "r" for none, "b" for Brotli, or "auto" for the shortest.
            top_n: Keep only this many of the most intense points, and say so in the token.
            url: Give this address, with the token as its fragment.

        Example:
            >>> spectrum.token(top_n=20)[:11]
            'spectrl.v3.'
        """
        return make_token(self, TokenOptions(lossless, compression, top_n, url))


def make_token(spectrum: Spectrum, options: TokenOptions) -> str:
    try:
        described = spectrum.to_spectrl()
        if options.top_n is not None:
            described = spectrl.top_n(described, options.top_n)
        token = spectrl.encode(
            described,
            lossless=options.lossless,
            compression=options.compression,
            budgets=spectrl.Budgets(),
        )
    except spectrl.TooLargeError as error:
        raise QueryError(
            f"{spectrum.native_id} of {spectrum.run} is too large for a token: {error}. "
            "Keep its most intense points with --top-n (top_n in Python)."
        ) from None
    except spectrl.SpectrlError as error:
        raise QueryError(
            f"{spectrum.native_id} of {spectrum.run} cannot be a token: {error}. "
            "Leave it out of the query."
        ) from None
    return token if options.url is None else spectrl.to_url(token, options.url)
