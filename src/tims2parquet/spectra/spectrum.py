"""One spectrum of a dataset."""

from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from tims2parquet import spectrl
from tims2parquet.core import schema
from tims2parquet.core.calibration import mz_from_index
from tims2parquet.core.limits import MAX_TOF_INDEX
from tims2parquet.errors import QueryError, UsageError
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
        if self.top_n is not None and self.top_n < 1:
            raise UsageError(f"top_n is {self.top_n}. Use 1 or more.")


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """A spectrum's arrays, in ascending m/z, and what the dataset knows of it.

    The columns of its row in `spectra` are attributes too, such as `rt` and `precursor_mz`.
    """

    run: str
    mz: NDArray[np.float64]
    intensity: NDArray[np.float64]
    #: Each point's mobility, or None where the spectrum is summed over mobility.
    mobility: NDArray[np.float64] | None
    #: Each point's index on the sampled axis; -1 in a peak list.
    tof: NDArray[np.int32]
    #: "profile" or "centroid".
    representation: str
    #: Its row in `spectra`, its first frame's in `frames`, and its run's in `runs`.
    row: dict[str, Any] = field(default_factory=dict)
    frame_row: dict[str, Any] = field(default_factory=dict)
    run_row: dict[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name in schema.SPECTRA.names:
            return self.row[name]
        raise AttributeError(f"a Spectrum has no attribute {name!r}")

    def __len__(self) -> int:
        return len(self.mz)

    def __repr__(self) -> str:
        return (
            f"<Spectrum {self.native_id} of {self.run}: MS{self.ms_level}, {self.rt:.2f} s, "
            f"{len(self):,} points>"
        )

    def with_zeros(self) -> "Spectrum":
        """A continuous profile with a zero on each side of every peak; anything else as it is."""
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

    def to_spectrl(self) -> spectrl.Spectrum:
        """The spectrum with its PSI-MS description, ready for `spectrl.encode`."""
        return describe(self.with_zeros())

    def token(
        self,
        *,
        lossless: bool = False,
        compression: spectrl.Compression = "z",
        top_n: int | None = None,
        url: str | None = None,
    ) -> str:
        """The spectrum as a spectrl token, or as the address `url` with the token as its fragment.

        `top_n` keeps only that many of the most intense points, and says so in the token.
        """
        return self.token_with(TokenOptions(lossless, compression, top_n, url))

    def token_with(self, options: TokenOptions) -> str:
        try:
            described = self.to_spectrl()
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
                f"{self.native_id} of {self.run} is too large for a token: {error}. Keep its most "
                "intense points with --top-n (top_n in Python)."
            ) from None
        except spectrl.SpectrlError as error:
            raise QueryError(
                f"{self.native_id} of {self.run} cannot be a token: {error}. "
                "Leave it out of the query."
            ) from None
        return token if options.url is None else spectrl.to_url(token, options.url)
