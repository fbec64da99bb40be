"""OAuth clients: our CLI, and those that register themselves (RFC 7591)."""

import hmac
import re
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from authlib.oauth2.rfc6749 import ClientMixin
from authlib.oauth2.rfc7591 import InvalidClientMetadataError, InvalidRedirectURIError
from authlib.oauth2.rfc8628 import DEVICE_CODE_GRANT_TYPE

from kapacitor.contract.addresses import is_loopback
from kapacitor.contract.oauth import CLI_CLIENT_ID
from kapacitor_server.context import Services
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.text.clean import label, storable

AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]
GRANT_TYPES = ["authorization_code", "refresh_token", DEVICE_CODE_GRANT_TYPE]
KEPT_WITHOUT_GRANT = timedelta(days=30)
# Some apps never register a second time by themselves, so one that a member has used is kept for long.
KEPT_AFTER_GRANT = timedelta(days=365)

_WITH_ID = "SELECT id, name, redirect_uris, secret_hash FROM oauth_clients WHERE id = :id"
_REGISTER = """
    INSERT INTO oauth_clients (id, name, redirect_uris, secret_hash, kept_until)
    VALUES (:id, :name, :redirect_uris, :secret_hash, now() + :period::interval)"""
# The day's slack spares a write for each client in use at every run of the chore.
_KEEP = """
    UPDATE oauth_clients SET kept_until = now() + :period::interval
    WHERE id = ANY(:ids::text[]) AND kept_until < now() + :period::interval - interval '1 day'"""
_DELETE_LAPSED = "DELETE FROM oauth_clients WHERE kept_until < now() AND id <> ALL(:spared::text[])"
_BROWSER_SCHEMES = ("http", "javascript", "data", "file", "vbscript", "blob", "about", "ftp", "ws", "wss")


@dataclass
class Client(ClientMixin):
    id: str
    name: str
    redirect_uris: list[str]
    secret_hash: bytes | None = None
    document_host: str | None = None
    """Set if its id is the address of a metadata document. Such a client is not stored."""

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> str | None:
        return self.redirect_uris[0] if len(self.redirect_uris) == 1 else None

    def get_allowed_scope(self, scope: str | None) -> str:
        return ""  # what a token may do follows from its resource

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return is_safe_redirect(redirect_uri) and _any_port(redirect_uri) in map(_any_port, self.redirect_uris)

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(hashed(client_secret), self.secret_hash or b"")

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return (method == "none") == (self.secret_hash is None)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in GRANT_TYPES


CLI = Client(CLI_CLIENT_ID, "Kapacitor CLI", ["http://127.0.0.1/callback"])


def _any_port(uri: str) -> str:
    """A native app listens on whichever loopback port is free (RFC 8252)."""
    return re.sub(r"^(http://[^/]*):\d+(?=/|$)", r"\1", uri) if is_loopback(uri) else uri


def is_safe_redirect(uri: object) -> bool:
    """HTTPS, loopback, or a desktop app's own scheme."""
    if not isinstance(uri, str) or not re.fullmatch(r"[!\"$-\[\]-~]{1,1000}", uri):
        return False
    try:
        parts = urlsplit(uri)
        if "@" in parts.netloc or parts.port == 0:
            return False
    except ValueError:
        return False
    if parts.scheme in ("http", "https"):
        return is_loopback(uri) or (parts.scheme == "https" and bool(parts.hostname))
    return bool(parts.scheme) and parts.scheme not in _BROWSER_SCHEMES


def client_name(chosen: str) -> str:
    return label(chosen, 60) or "An unnamed app"


async def find_client(services: Services, client_id: str) -> Client | None:
    if client_id == CLI.id:
        return CLI
    async with services.db.transaction(None, read_only=True) as tx:
        return await tx.first(Client, _WITH_ID, id=storable(client_id))


async def register_client(services: Services, metadata: dict[str, Any]) -> dict[str, Any]:
    uris = metadata.get("redirect_uris") or []
    method = metadata.get("token_endpoint_auth_method") or "client_secret_basic"
    needs_redirect = metadata.get("grant_types") is None or "authorization_code" in str(metadata["grant_types"])
    fewest_uris = 1 if needs_redirect else 0
    if not isinstance(uris, list) or not fewest_uris <= len(uris) <= 10 or not all(map(is_safe_redirect, uris)):
        raise InvalidRedirectURIError("Give 1 to 10 redirect_uris: https, http on loopback, or an app's own scheme.")
    if method not in AUTH_METHODS:
        raise InvalidClientMetadataError(f"token_endpoint_auth_method must be one of {', '.join(AUTH_METHODS)}.")
    secret = None if method == "none" else secrets.token_urlsafe(32)
    name = client_name(str(metadata.get("client_name") or ""))
    client = Client(secrets.token_hex(16), name, uris, hashed(secret) if secret else None)
    async with services.db.transaction(None) as tx:
        await tx.run(_REGISTER, period=KEPT_WITHOUT_GRANT, **vars(client))
    return {
        "client_id": client.id,
        "client_id_issued_at": int(time.time()),
        "client_name": name,
        "redirect_uris": uris,
        "token_endpoint_auth_method": method,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
    } | ({"client_secret": secret, "client_secret_expires_at": 0} if secret else {})


async def keep(tx: Tx, client_ids: Collection[str], period: timedelta) -> None:
    """Puts off their pruning until `period` from now. It never brings it forward."""
    await tx.run(_KEEP, ids=list(client_ids), period=period)


async def delete_lapsed(tx: Tx, but: list[str]) -> None:
    await tx.run(_DELETE_LAPSED, spared=but)
