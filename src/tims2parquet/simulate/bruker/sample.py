"""The analytes of a simulated sample, and when or where each appears."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ISOTOPES = 4
ISOTOPE_SPACING = 1.00335
FRAGMENTS = 10
ELUTION_SIGMA = 3.0
ANALYTES_PER_MINUTE = 1_800
MALDI_ANALYTES = 150
# Real masses cluster near whole numbers, a little further above them the heavier they are.
MASS_PER_NUCLEON = 1.0005
MOBILITY_PER_MZ = np.array([np.nan, 7.0e-4, 5.8e-4, 4.9e-4, 4.3e-4])
PATTERNS = ("disc", "ring", "ramp")


@dataclass(frozen=True)
class Analytes:
    """One array element for each analyte, in order of elution."""

    mz: Floats
    """Monoisotopic m/z."""
    charge: NDArray[np.int64]
    rt: Floats
    """Apex of the elution peak, in seconds. Without meaning in MALDI runs."""
    mobility: Floats
    """1/K0, after pressure compensation."""
    abundance: Floats
    """Ions at the apex in a frame of realistic size, with the run's fold change applied."""
    responds: NDArray[np.bool_]
    """Whether `fold_change` applies."""
    pattern: NDArray[np.int64]
    """Where it lies in an image: 0 in a disc, 1 in a ring around it, 2 rising with x."""
    fragment_mz: Floats
    """One row of ascending m/z for each analyte."""
    fragment_share: NDArray[np.float32]
    """Each fragment's share of the analyte's ions."""
    peptide: NDArray[np.str_]
    """Its sequence in ProForma. Empty unless the run was simulated with `peptides`."""

    def __len__(self) -> int:
        return len(self.mz)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Analytes":
        return Analytes(*(getattr(self, field.name)[rows] for field in fields(self)))

    def isotopes(self) -> tuple[Floats, NDArray[np.float32]]:
        """The m/z and the share of each analyte's isotope peaks, in a Poisson envelope."""
        step = np.arange(ISOTOPES)
        heavy_atoms = (self.mz * self.charge / 1800)[:, None]
        share = heavy_atoms**step / np.cumprod(np.maximum(step, 1))
        mz = self.mz[:, None] + step * ISOTOPE_SPACING / self.charge[:, None]
        return mz, (share / share.sum(axis=1, keepdims=True)).astype(np.float32)

    def eluting(self, first_time: float, last_time: float) -> slice:
        """The rows of those that elute at some time in the range."""
        reach = 3.5 * ELUTION_SIGMA
        return slice(*np.searchsorted(self.rt, [first_time - reach, last_time + reach]).tolist())

    def ions_at_time(self, time: float) -> Floats:
        return self.abundance * np.exp(-0.5 * ((time - self.rt) / ELUTION_SIGMA) ** 2)

    def ions_at_position(self, x: float, y: float) -> Floats:
        """The ions at a point of the unit square."""
        radius = float(np.hypot(x - 0.5, y - 0.5))
        levels = np.array([radius < 0.25, 0.25 <= radius < 0.45, x])
        return self.abundance * (0.02 + levels[self.pattern])


def typical_mobility(mz: Any, charge: Any) -> Any:
    """The 1/K0 about which peptides of this m/z and charge scatter."""
    return 0.51 + MOBILITY_PER_MZ[charge] * mz


def plausible_mz(random: np.random.Generator, rough_mz: Floats, charge: Any) -> Floats:
    """Move each m/z to a nearby one that an organic ion could have."""
    mass = np.round(rough_mz * charge / MASS_PER_NUCLEON) * MASS_PER_NUCLEON
    return (mass + random.normal(0, 0.02 + 2e-5 * mass)) / charge


def make_analytes(sample_seed: int, duration: float, fold_change: float, maldi: bool) -> Analytes:
    """Draw the sample minute by minute, so that a longer run only adds to a shorter one's."""
    minutes = [
        _draw_minute(sample_seed, minute, fold_change, maldi)
        for minute in range(1 if maldi else int(duration // 60) + 1)
    ]
    analytes = Analytes(
        *(np.concatenate([getattr(m, field.name) for m in minutes]) for field in fields(Analytes))
    )
    if maldi:
        return analytes[:MALDI_ANALYTES]
    return analytes[: int(np.searchsorted(analytes.rt, max(duration, ELUTION_SIGMA)))]


def _draw_minute(sample_seed: int, minute: int, fold_change: float, maldi: bool) -> Analytes:
    random = np.random.default_rng([sample_seed, minute])
    count = ANALYTES_PER_MINUTE
    charge = random.choice([1, 2, 3, 4], count, p=[1, 0, 0, 0] if maldi else [0.1, 0.6, 0.25, 0.05])
    mz = plausible_mz(random, 350 + 1150 * random.beta(2.2, 4.0, count), charge)
    responds = random.random(count) < 0.1
    abundance = np.minimum(random.lognormal(np.log(110), 1.7, count), 200_000)
    heaviest = np.minimum(mz * charge - 20, 1650)[:, None]
    fragment_mz = plausible_mz(random, random.uniform(150, heaviest, (count, FRAGMENTS)), 1)
    return Analytes(
        mz=mz,
        charge=charge,
        rt=60 * (minute + np.sort(random.random(count))),
        mobility=np.clip(typical_mobility(mz, charge) + random.normal(0, 0.04, count), 0.65, 1.55),
        abundance=np.where(responds, fold_change, 1.0) * abundance,
        responds=responds,
        pattern=random.integers(len(PATTERNS), size=count),
        fragment_mz=np.sort(fragment_mz, axis=1),
        fragment_share=random.dirichlet(np.full(FRAGMENTS, 1.5), count).astype(np.float32),
        peptide=np.full(count, ""),
    )
