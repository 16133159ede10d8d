"""Asking a dataset questions. SQL alone never imports numba."""

#: Half the width of an m/z window, unless the user gives another.
DEFAULT_PPM = 20.0

#: The lower and upper bound, both included. None leaves a side open.
Range = tuple[float | None, float | None]
