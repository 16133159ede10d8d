"""The options of a simulated Bruker run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tims2parquet.simulate.bruker.modes import BRUKER_MODES, MIXED_SEGMENTS, MODES

TDF_SCHEMAS = ((1, 0), (2, 0), (3, 1), (3, 7), (3, 8))
TSF_SCHEMAS = ((3, 4), (3, 7), (3, 8))


@dataclass(frozen=True)
class BrukerSettings:
    """What `simulate_bruker` takes as keywords. docs/simulator.md describes each."""

    mode: str = "dda"
    peaks: int = 1_000_000
    frames: int | None = None
    density: float = 1.0
    seed: int = 0
    sample_seed: int = 0
    fold_change: float = 1.0
    sample_name: str = "Simulated sample"

    codec: int = 2
    schema: tuple[int, int] = (3, 7)
    scans: int = 927
    extra_scans: int = 0
    tof_bins: int = 400_000
    profile: bool = False
    peak_widths: bool = False
    empty_frames: Sequence[int] = ()
    blobless_frames: Sequence[int] = ()
    frame_properties: int = 6

    polarity: str = "+"
    negative_voltages: bool = True
    mz_model: int = 1
    accumulation_time: float = 100.0
    vary_accumulation: bool = False
    temperature_drift: float = 1.0
    pressure_drift: float = 1.0
    max_repeats: int = 6
    null_precursors: bool = False

    threads: int | None = None
    keep_truth: bool = False
    peptides: bool = False

    def __post_init__(self) -> None:
        self._require("mode", self.mode in BRUKER_MODES, f"one of {', '.join(BRUKER_MODES)}")
        schemas: Sequence[tuple[int, int]] = TSF_SCHEMAS if self.tsf else TDF_SCHEMAS
        if self.mode != "mixed":
            schemas = tuple(s for s in schemas if s >= MODES[self.mode].since_schema)
        self._require("schema", self.schema in schemas, f"one of {schemas} in mode {self.mode}")
        self._require("codec", self.codec in (1, 2), "1 or 2")
        self._require("mz_model", self.mz_model in (1, 2), "1 or 2")
        self._require("polarity", self.polarity in ("+", "-"), "'+' or '-'")
        self._require("scans", 100 <= self.scans <= 10_000, "from 100 to 10,000")
        self._require("tof_bins", 1_000 <= self.tof_bins <= 4_000_000, "from 1,000 to 4,000,000")
        self._require("extra_scans", 0 <= self.extra_scans <= 10_000, "from 0 to 10,000")
        for name in ("peaks", "frames", "density", "accumulation_time", "max_repeats", "threads"):
            value = getattr(self, name)
            self._require(name, value is None or value > 0, "positive")
        for name in ("seed", "sample_seed", "fold_change", "frame_properties"):
            self._require(name, getattr(self, name) >= 0, "0 or more")
        self._require("codec", self.codec == 2 or not self.tsf, "left out in a TSF mode")
        self._require("extra_scans", self.codec == 1 or not self.extra_scans, "0 with codec 2")
        for name in ("profile", "peak_widths"):
            self._require(name, self.tsf or not getattr(self, name), "left out in a TDF mode")
        is_positive = self.polarity == "+" and self.mode != "mixed"
        self._require("peptides", is_positive or not self.peptides, "left out with negative ions")
        nullable = self.schema >= (3, 0) or not self.blobless_frames
        self._require("blobless_frames", nullable, "empty before schema 3")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {expected}, not {getattr(self, name)!r}")

    @property
    def segment_modes(self) -> list[str]:
        if self.mode != "mixed":
            return [self.mode]
        return [name for name in MIXED_SEGMENTS if MODES[name].since_schema <= self.schema]

    @property
    def tsf(self) -> bool:
        return self.mode != "mixed" and MODES[self.mode].tsf

    @property
    def maldi(self) -> bool:
        return self.mode != "mixed" and MODES[self.mode].maldi

    @property
    def stored_scans(self) -> int:
        return self.scans + self.extra_scans

    @property
    def has_pressure(self) -> bool:
        return self.schema >= (3, 7) and not self.tsf

    def random(self, purpose: str, index: int = 0) -> np.random.Generator:
        """A stream of its own for each purpose, so that neither order nor threads matter."""
        return np.random.default_rng([self.seed, index, *purpose.encode()])
