"""Which web pages may call `/mcp`. A page that reaches us by DNS rebinding still names its own origin."""

from urllib.parse import urlsplit

from kapacitor.contract.addresses import is_loopback
from kapacitor.contract.sites import origin_of
from kapacitor_server.problems import Forbidden
from kapacitor_server.settings import Settings


def require_known_origin(settings: Settings, origin: str | None) -> None:
    """Programs other than browsers send no `Origin`."""
    if origin is None or _is_known(settings, origin):
        return
    raise Forbidden(
        "This request's Origin may not call /mcp. The server's operator can add it to KAPACITOR_MCP_ORIGINS.",
        code="origin_not_allowed",
    )


def _is_known(settings: Settings, origin: str) -> bool:
    known = [settings.public_url, *settings.mcp_origins.replace(",", " ").split()]
    if is_loopback(settings.public_url):
        own = urlsplit(settings.public_url)
        port = f":{own.port}" if own.port else ""
        known += [f"{own.scheme}://{host}{port}" for host in ("localhost", "127.0.0.1", "[::1]")]
    given = origin_of(origin)
    return given is not None and given in map(origin_of, known)
