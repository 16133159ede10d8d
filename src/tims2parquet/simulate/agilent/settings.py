"""The options of a simulated Q-TOF run."""

from dataclasses import KW_ONLY, dataclass

AGILENT_ENCODINGS = ("run_length", "lzf")

FEWEST_POINTS = 100
# The header of a run-length block has 24 bits for the count.
MOST_POINTS = 2**24 - 1


@dataclass(frozen=True)
class AgilentSettings:
    """docs/simulator.md describes each option."""

    encoding: str = "run_length"
    _: KW_ONLY
    scans: int = 240
    points: int = 50_000
    msms_per_cycle: int = 3
    occupancy: float = 0.2
    centroids: bool = True
    per_scan_calibration: bool = True
    polarity: str = "+"
    seed: int = 0
    sample_seed: int = 0
    fold_change: float = 1.0
    sample_name: str = "Simulated sample"
    threads: int | None = None
    keep_truth: bool = False

    def __post_init__(self) -> None:
        for name, is_valid, rule in (
            ("encoding", self.encoding in AGILENT_ENCODINGS, " or ".join(AGILENT_ENCODINGS)),
            ("scans", self.scans >= 1, "at least 1"),
            (
                "points",
                FEWEST_POINTS <= self.points <= MOST_POINTS,
                f"from {FEWEST_POINTS} to {MOST_POINTS:,}",
            ),
            ("msms_per_cycle", self.msms_per_cycle >= 0, "at least 0"),
            ("occupancy", 0 <= self.occupancy < 1, "at least 0 and below 1"),
            ("polarity", self.polarity in ("+", "-"), "+ or -"),
        ):
            if not is_valid:
                raise ValueError(f"{name} must be {rule}, not {getattr(self, name)!r}")
