"""What both sides need to know about a URL."""

from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
