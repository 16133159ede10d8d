"""Values that vendors store as text."""

import math


def to_number(text: object) -> float:
    """NaN for anything but a finite number."""
    try:
        number = float(str(text))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan
