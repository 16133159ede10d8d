"""Kernels that draw the detector events of a TDF frame.

An event is packed into one integer, scan above TOF index above count, so that sorting moves one
array instead of three.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.kernels import kernel
from tims2parquet.simulate.bruker.sample import Floats

Events = NDArray[np.int64]
Words = NDArray[np.uint32]

FIELD_BITS = 24
FIELD_MASK = (1 << FIELD_BITS) - 1
# The instrument picks peaks within each scan, so that two are never closer than this.
CLOSEST_TOF = 3
TOF_JITTER = 1.3
SMALLEST_COUNT = 9
UNBROKEN_SHARE = 0.5
STRAY_EVERY = 64
MOBILITY_SIGMA_SHARE_OF_RAMP = 0.009

# Sampling is a look-up in a table of quantiles, with 12 bits of one random number for each draw.
_TABLE_MASK = 4095
_NORMAL = np.array([NormalDist().inv_cdf((k + 0.5) / 4096) for k in range(4096)])
# The count that a single ion leaves: a skewed bell, cut off below at the digitizer's threshold.
_PULSE = np.maximum(SMALLEST_COUNT, 57 * np.maximum(0.96 + 0.19 * _NORMAL, 0) ** 3)
_MEAN_PULSE = float(_PULSE.mean())


@kernel
def _random_bits(counter: int) -> int:
    """63 random bits for each value of a counter (the SplitMix64 generator)."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def _event(scan: int, tof: float, count: float, bits: int) -> int:
    """Pack an event near `tof`. The lowest 12 of `bits` say how near."""
    index = max(0, int(tof + 0.5 + TOF_JITTER * _NORMAL[bits & _TABLE_MASK]))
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
    windows: Floats,
    scans: int,
) -> int:
    """Fill the start of `events` with the analytes' events, and return how many there are.

    An analyte gives events only in `windows` (first scan, end scan, lowest and highest m/z) that
    hold it. Where there are more events than room, a uniform sample of them is kept.
    """
    passband = np.zeros((scans, 2))
    for row in range(len(windows)):
        for scan in range(int(windows[row, 0]), int(windows[row, 1])):
            passband[scan, 0], passband[scan, 1] = windows[row, 2], windows[row, 3]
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
                    arrived = max(expected, 1.0)
                    scatter = _PULSE[(bits >> 12) & _TABLE_MASK] - _MEAN_PULSE
                    count = arrived * _MEAN_PULSE + np.sqrt(arrived) * scatter
                    events[slot] = _event(scan, line_tof[analyte, line], count, bits)
    return min(seen, len(events))


@kernel
def draw_background(
    events: Events, counter: int, species: NDArray[np.float32], lanes: Floats, stored_scans: int
) -> None:
    """Fill `events` with single ions of background `species` (TOF index, scan).

    `species` is in random order and a power of two long. It is read in sequence, because random
    look-ups would miss the cache.

    Each of the `lanes` (first scan, end scan, centre, sigma, lowest and highest TOF index) gets
    an equal share. A NaN centre leaves each species at its own scan. Ions that miss their lane
    are spread evenly over it, and a few stray anywhere in the frame. In a lane with a TOF range,
    some ions are isolated precursors that did not break.
    """
    for lane in range(len(lanes)):
        begin, end, centre, sigma = lanes[lane, 0], lanes[lane, 1], lanes[lane, 2], lanes[lane, 3]
        lowest, highest = lanes[lane, 4], lanes[lane, 5]
        first, last = lane * len(events) // len(lanes), (lane + 1) * len(events) // len(lanes)
        unbroken = first + int(UNBROKEN_SHARE * (last - first) + 0.5) * (highest > lowest)
        for slot in range(first, last):
            bits, choice = _random_bits(counter + 2 * slot), _random_bits(counter + 2 * slot + 1)
            rank = (choice & FIELD_MASK) / (FIELD_MASK + 1)
            kind = (counter + slot) & (len(species) - 1)
            tof = lowest + rank * (highest - lowest) if slot < unbroken else species[kind, 0]
            scan = species[kind, 1] if np.isnan(centre) else centre
            scan += sigma * _NORMAL[(bits >> 24) & _TABLE_MASK]
            anywhere = (choice >> 40) / 2.0**23
            if slot % STRAY_EVERY == STRAY_EVERY - 1:
                scan = anywhere * stored_scans
            elif scan < begin or scan >= end:
                scan = begin + anywhere * (end - begin)
            events[slot] = _event(int(scan), tof, _PULSE[(bits >> 12) & _TABLE_MASK], bits)


@kernel
def _sort_by_digit(events: Events, ordered: Events, shift: int, mask: int) -> None:
    """One pass of a radix sort, which is several times as fast here as numpy's sort."""
    starts = np.zeros(mask + 2, np.int64)
    for slot in range(len(events)):
        starts[((events[slot] >> shift) & mask) + 1] += 1
    for digit in range(mask):
        starts[digit + 1] += starts[digit]
    for slot in range(len(events)):
        digit = (events[slot] >> shift) & mask
        ordered[starts[digit]] = events[slot]
        starts[digit] += 1


def in_stored_order(events: Events, tof_bins: int, scans: int) -> Words:
    """The scans, TOF indices and counts of `events` as three rows. Overwrites `events`."""
    digit_bits = ((2 * tof_bins).bit_length() + 1) // 2
    spare = np.empty_like(events)
    _sort_by_digit(events, spare, FIELD_BITS, (1 << digit_bits) - 1)
    _sort_by_digit(spare, events, FIELD_BITS + digit_bits, (1 << digit_bits) - 1)
    _sort_by_digit(events, spare, 2 * FIELD_BITS, (1 << scans.bit_length()) - 1)
    fields = np.empty((3, len(events)), np.uint32)
    _unpack(spare, *fields)
    return fields


@kernel
def _unpack(events: Events, scan: Words, tof: Words, count: Words) -> None:
    """Split sorted events into their fields, moving any that crowds its neighbour."""
    previous_scan, free_from = -1, 0
    for slot in range(len(events)):
        event = events[slot]
        if event >> 2 * FIELD_BITS != previous_scan:
            previous_scan, free_from = event >> 2 * FIELD_BITS, 0
        index = max((event >> FIELD_BITS) & FIELD_MASK, free_from)
        free_from = index + CLOSEST_TOF
        scan[slot], tof[slot], count[slot] = previous_scan, index, event & FIELD_MASK
