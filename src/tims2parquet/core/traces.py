"""What a trace is. SQL, target lists and pictures all take it from here.

A trace is what one step of a method measured over time, in one run.
"""

from typing import Any

#: Frames that differ in one of these never share a trace.
FRAME_KEYS = ("polarity", "scan_type", "representation")

_QUADRUPOLE_STEPS = ("mrm", "precursor_ion", "neutral_loss", "neutral_gain")
#: At MS level 2 these tell traces apart too, each in the scan types that are listed for it.
#: Elsewhere they may drift, or count the frames.
ISOLATION_KEYS = {
    "window_group": ("dia_pasef",),
    "isolation_mz": ("dia_pasef", "prm_pasef", "dda_pasef", "product_ion", "mrm", "icp"),
    "collision_energy": ("product_ion", "all_ions", *_QUADRUPOLE_STEPS),
    "window_number": ("dia_pasef",),
    "target": ("prm_pasef",),
    "scan_method": _QUADRUPOLE_STEPS,
}

#: Its selections are single points, chosen as the run went. They make no curve, and have no area.
POINT_SCAN_TYPE = "dda_pasef"
#: Nothing is isolated in it, so it has the fragments of every precursor.
ALL_IONS_SCAN_TYPE = "all_ions"

#: Half the default m/z window on a TOF.
DEFAULT_PPM = 20.0
#: Half the default window on a quadrupole, and how far off the nearest channel may lie.
UNIT_HALF_WIDTH = 0.5
#: The stored m/z of one channel differ by less than this from scan to scan.
CHANNEL_JITTER = 0.02
#: The isolation width of a quadrupole that states none.
UNIT_ISOLATION_WIDTH = 0.7
#: A pause of this many usual steps is a stretch that was not measured. Shorter ones are bridged.
GAP_STEPS = 20


def has_unit_resolution(analyser: Any) -> bool:
    """Whether an analyser, as a run's row names it, is a quadrupole."""
    return "quadrupole" in (analyser or "")
