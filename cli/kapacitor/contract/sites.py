"""Comparing the addresses of sites."""

from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> tuple[str, str, int | None] | None:
    """The scheme, host and port, alike for every spelling of them. None unless the URL consists of just those."""
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return None
    has_more = "@" in parts.netloc or parts.path.strip("/") or parts.query or parts.fragment
    if has_more or not parts.scheme or not parts.hostname:
        return None
    return parts.scheme, parts.hostname, port
