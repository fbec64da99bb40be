"""Client ID metadata documents: an app's id is the HTTPS address of a JSON file that describes it.

A document is fetched only when a signed-in member is asked for consent. Codes and tokens are bound to the id, so
redeeming and refreshing need no document, and go on while its host is down.
"""

import re
from urllib.parse import unquote, urlsplit

import msgspec

from kapacitor_server.context import Context
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.oauth import fetching
from kapacitor_server.oauth.clients import Client, client_name, is_safe_redirect
from kapacitor_server.problems import Invalid

FETCHES_PER_MINUTE = 10

_SHORTEST_CACHE_SECONDS = 60
_DEFAULT_CACHE_SECONDS = 300
_LONGEST_CACHE_SECONDS = 3600
# A host in ASCII with no user before it, then a path of visible ASCII with no fragment and no backslash.
_ADDRESS = re.compile(r"https://(?:[A-Za-z0-9.-]{1,253}|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?/[!\"$-\[\]-~]{1,700}")


class _Document(msgspec.Struct):
    client_id: str
    client_name: str
    redirect_uris: list[str]
    token_endpoint_auth_method: str = "none"
    client_secret: object = None
    client_secret_expires_at: object = None


def is_document_address(client_id: str) -> bool:
    if not _ADDRESS.fullmatch(client_id):
        return False
    try:
        parts = urlsplit(client_id)
        if parts.port == 0:
            return False
    except ValueError:
        return False
    has_dot_segment = bool({".", ".."} & set(unquote(parts.path).split("/")))
    return parts.path != "/" and not has_dot_segment


def unfetched_client(address: str) -> Client:
    """Enough to redeem, refresh and revoke. It has no redirect URI, so it cannot start a login."""
    return Client(address, "", [], document_host=urlsplit(address).netloc)


async def described_client(ctx: Context, address: str) -> Client:
    settings, redis = ctx.services.settings, ctx.services.redis
    if not settings.client_documents:
        raise _unusable("this server does not fetch such documents, so the app has to register")
    if not is_document_address(address):
        raise _unusable("its address must be https, with a path, and with no user, fragment or dot segment")
    key = f"kapacitor:client-document:{hashed(address).hex()}"
    if cached := await redis.attempt(lambda client: client.get(key)):
        return read_document(address, cached)
    member = f"client-documents:{ctx.caller.tenant_id}:{ctx.caller.member_id}"
    await redis.limit(member, FETCHES_PER_MINUTE, 60, "look-ups of apps", fail_closed=True)
    private_hosts = settings.client_document_private_hosts.lower().replace(",", " ").split()
    try:
        fetched = await fetching.fetch(address, private_hosts)
    except fetching.FetchFailed as failure:
        raise _unusable(str(failure)) from None
    described = read_document(address, fetched.body)  # It raises first, so that a faulty document is never cached.
    await redis.attempt(lambda client: client.set(key, fetched.body, ex=cache_seconds(fetched.cache_control)))
    return described


def read_document(address: str, body: bytes) -> Client:
    try:
        document = msgspec.json.decode(body, type=_Document)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise _unusable("it must be a JSON object with client_id, client_name and redirect_uris") from None
    if document.client_id != address:
        raise _unusable("its client_id differs from its address")
    if not document.redirect_uris or not all(map(is_safe_redirect, document.redirect_uris)):
        raise _unusable("it needs redirect_uris, each https, http on loopback, or an app's own scheme")
    if document.client_secret is not None or document.client_secret_expires_at is not None:
        raise _unusable("it is public, so it must not hold a client secret")
    if document.token_endpoint_auth_method != "none":
        raise _unusable("its token_endpoint_auth_method must be none")
    host = urlsplit(address).netloc.lower()
    return Client(address, f"{client_name(document.client_name)} ({host})", document.redirect_uris, document_host=host)


def cache_seconds(cache_control: str) -> int:
    """What the host asks for, within our bounds. The lower one lets a consent page and its answer share a fetch."""
    directives = cache_control.lower()
    if "no-store" in directives or "no-cache" in directives:
        return _SHORTEST_CACHE_SECONDS
    max_age = re.search(r'\bmax-age="?([0-9]{1,12})', directives)
    wanted = int(max_age[1]) if max_age else _DEFAULT_CACHE_SECONDS
    return min(max(wanted, _SHORTEST_CACHE_SECONDS), _LONGEST_CACHE_SECONDS)


def _unusable(reason: str) -> Invalid:
    return Invalid(
        f"The app's metadata document cannot be used: {reason}. "
        "Start again from the app, and if this recurs, tell its makers or this server's operator.",
        code="invalid_client",
    )
