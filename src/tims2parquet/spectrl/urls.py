"""Tokens inside URLs."""

import re
from urllib.parse import unquote

from .errors import expected

# A whole fragment or query, one of their values, the data of a data: URI, or the whole text.
_TOKEN = re.compile(r"(?:^|[?&=,])(spectrl\.v[^&]*)")


def to_url(token: str, base: str) -> str:
    """`base` with the token as its fragment, the part that a browser does not send to servers.

    Args:
        token: The token.
        base: An address. A fragment that it has is replaced.

    Example:
        >>> spectrl.to_url("spectrl.v3.z.a.b", "https://example.org/view")
        'https://example.org/view#spectrl.v3.z.a.b'
    """
    return f"{base.partition('#')[0]}#{token}"


def from_url(url: str) -> str:
    """The token in a URL's fragment or query, or in a data: URI. A bare token passes through.

    The token is found, not checked.

    Args:
        url: A URL, a data: URI or a bare token.

    Example:
        >>> token = spectrum.token()
        >>> spectrl.from_url(f"https://example.org/#{token}") == token
        True
    """
    address, _, fragment = url.strip().partition("#")
    for part in (fragment, address):
        if match := _TOKEN.search(unquote(part)):
            return match[1]
    raise expected("a spectrl token, or a URL with one in its fragment or query", url)
