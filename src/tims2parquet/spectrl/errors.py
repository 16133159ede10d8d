"""What goes wrong with tokens and the spectra that become them."""

import reprlib


class SpectrlError(ValueError):
    """A token is malformed or unsupported, or a spectrum cannot be written as one."""


class TooLargeError(SpectrlError):
    """A token or spectrum exceeds a budget or one of the format's hard limits."""


def expected(what: str, found: object) -> SpectrlError:
    """The error for a value of the wrong kind, shortened because it may be megabytes long."""
    return SpectrlError(f"expected {what}, found {reprlib.repr(found)}")


def located(place: str, error: SpectrlError) -> SpectrlError:
    """The same error, saying where it arose."""
    return type(error)(f"{place}: {error}")
