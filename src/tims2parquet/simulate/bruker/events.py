"""Kernels that draw the detector events of a TDF frame.

An event is packed into one integer, scan above TOF index above count, so that a plain sort puts
a frame in stored order.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from tims2parquet.kernels import kernel
from tims2parquet.simulate.bruker.sample import Floats

Events = NDArray[np.int64]
Words = NDArray[np.uint32]

FIELD_BITS = 24
FIELD_MASK = (1 << FIELD_BITS) - 1
# The instrument picks peaks within each scan, so that two are never closer than this.
CLOSEST_TOF = 3
TOF_JITTER = 1.3
SMALLEST_COUNT = 9
MOBILITY_SIGMA_SHARE_OF_RAMP = 0.009

# Sampling is a look-up in a table of quantiles, with 12 bits of one random number for each draw.
_TABLE_MASK = 4095
_NORMAL = np.array([NormalDist().inv_cdf((k + 0.5) / 4096) for k in range(4096)])
# The count that a single ion leaves: a skewed bell, cut off below at the digitizer's threshold.
_PULSE = np.maximum(SMALLEST_COUNT, 59 * np.maximum(0.96 + 0.195 * _NORMAL, 0) ** 3)
_MEAN_PULSE = float(_PULSE.mean())


@kernel
def _random_bits(counter: int) -> int:
    """63 random bits for each value of a counter (the SplitMix64 generator)."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def _event(scan: int, tof: float, ions: float, bits: int) -> int:
    """Pack an event of `ions` ions (at least one) near `tof`. Uses the lowest 24 of `bits`."""
    index = max(0, int(tof + 0.5 + TOF_JITTER * _NORMAL[bits & _TABLE_MASK]))
    pulse = _PULSE[(bits >> 12) & _TABLE_MASK]
    count = ions * _MEAN_PULSE + np.sqrt(ions) * (pulse - _MEAN_PULSE)
    return (scan << 2 * FIELD_BITS) | (index << FIELD_BITS) | min(int(count + 0.5), FIELD_MASK)


@kernel
def draw_signal(
    events: Events,
    counter: int,
    ions: Floats,
    mz: Floats,
    centre: Floats,
    line_tof: Floats,
    line_share: NDArray[np.float32],
    passband: Floats,
) -> int:
    """Fill the start of `events` with the analytes' events, and return how many there are.

    An analyte gives events only in the scans whose `passband` (lowest and highest m/z) holds it.
    Where there are more events than room, a uniform sample of them is kept.
    """
    scans = len(passband)
    sigma = MOBILITY_SIGMA_SHARE_OF_RAMP * scans
    seen = 0
    for analyte in range(len(ions)):
        if ions[analyte] < 0.01:
            continue
        height = ions[analyte] / (sigma * np.sqrt(2 * np.pi))
        first, last = int(centre[analyte] - 3 * sigma), int(centre[analyte] + 3 * sigma) + 1
        for scan in range(max(first, 0), min(last + 1, scans)):
            if not passband[scan, 0] <= mz[analyte] <= passband[scan, 1]:
                continue
            in_scan = height * np.exp(-0.5 * ((scan - centre[analyte]) / sigma) ** 2)
            for line in range(line_tof.shape[1]):
                expected = in_scan * line_share[analyte, line]
                counter += 2
                bits = _random_bits(counter)
                if (bits >> 32) >= expected * 2.0**31:
                    continue
                seen += 1
                slot = seen - 1 if seen <= len(events) else _random_bits(counter + 1) % seen
                if slot < len(events):
                    events[slot] = _event(scan, line_tof[analyte, line], max(expected, 1.0), bits)
    return min(seen, len(events))


@kernel
def draw_background(
    events: Events, counter: int, species: NDArray[np.float32], lanes: Floats, stored_scans: int
) -> None:
    """Fill `events` with single ions of background `species` (TOF index, scan).

    Each of the `lanes` (first scan, end scan, centre, sigma) gets an equal share. A NaN centre
    leaves each species at its own scan. Ions that miss their lane are spread evenly over it,
    and a few stray anywhere in the frame.
    """
    for slot in range(len(events)):
        bits, choice = _random_bits(counter + 2 * slot), _random_bits(counter + 2 * slot + 1)
        # Squaring makes the first species much more common than the last.
        kind = int(((choice & FIELD_MASK) / (FIELD_MASK + 1)) ** 2 * len(species))
        lane = (((choice >> 24) & 0xFFFF) * len(lanes)) >> 16
        begin, end, centre = lanes[lane, 0], lanes[lane, 1], lanes[lane, 2]
        if np.isnan(centre):
            centre = species[kind, 1]
        scan = centre + lanes[lane, 3] * _NORMAL[(bits >> 24) & _TABLE_MASK]
        anywhere = (choice >> 40) / 2.0**23
        if (bits >> 36) & 63 == 0:
            scan = anywhere * stored_scans
        elif not begin <= scan < end:
            scan = begin + anywhere * (end - begin)
        events[slot] = _event(int(scan), species[kind, 0], 1.0, bits)


@kernel
def unpack_sorted(events: Events, scan: Words, tof: Words, count: Words) -> None:
    """Split sorted events into their fields, moving any that crowds its neighbour."""
    previous_scan, free_from = -1, 0
    for slot in range(len(events)):
        event = events[slot]
        if event >> 2 * FIELD_BITS != previous_scan:
            previous_scan, free_from = event >> 2 * FIELD_BITS, 0
        index = max((event >> FIELD_BITS) & FIELD_MASK, free_from)
        free_from = index + CLOSEST_TOF
        scan[slot], tof[slot], count[slot] = previous_scan, index, event & FIELD_MASK
