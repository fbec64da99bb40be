"""Stored codes and tokens, with the methods that Authlib calls on them."""

from dataclasses import dataclass

from kapacitor_server.oauth.clients import Client


@dataclass(frozen=True)
class Credential:
    """Something that a client exchanges for new tokens."""

    hash: bytes
    tenant_id: int
    member_id: int
    client_id: str
    scope: str

    def get_client_id(self) -> str:
        return self.client_id

    def check_client(self, client: Client) -> bool:
        return self.client_id == client.id

    def get_scope(self) -> str:
        """Empty for Authlib: what a token may do follows from its resource, not from OAuth's `scope`."""
        return ""


@dataclass(frozen=True)
class AuthorizationCode(Credential):
    name: str
    redirect_uri: str | None
    code_challenge: str
    code_challenge_method: str = "S256"

    def get_redirect_uri(self) -> str | None:
        return self.redirect_uri or None


@dataclass(frozen=True)
class DeviceCode(Credential):
    """Its tenant and member are 0 until someone has looked it up in the browser."""

    name: str
    user_code: str
    approved: bool | None
    expired: bool
    polled_too_soon: bool

    def get_user_code(self) -> str:
        return self.user_code

    def is_expired(self) -> bool:
        return self.expired


@dataclass(frozen=True)
class IssuedToken(Credential):
    grant_id: int
