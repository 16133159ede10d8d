"""The times that vendors store as ISO 8601 text."""

import re
from datetime import datetime, timedelta

#: The groups are the local time, and the sign, hours and minutes of its offset. SQL uses it too.
ISO_TIME = (
    r"^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?)\d*"
    r"(?:Z|([+-])(\d\d):?(\d\d))?$"
)


def utc_time(text: str | None) -> datetime | None:
    """None if the text is no time. One without an offset is taken as it stands."""
    if not (found := re.match(ISO_TIME, text or "")):
        return None
    local, sign, hours, minutes = found.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    try:
        return datetime.fromisoformat(local) + (offset if sign == "-" else -offset)
    except (ValueError, OverflowError):
        return None
