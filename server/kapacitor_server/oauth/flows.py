"""Our side of Authlib's grants and endpoints. Authlib is synchronous: these run in a thread and call back to the loop."""

from dataclasses import asdict
from functools import partial
from typing import Any

from anyio import from_thread
from authlib.oauth2 import OAuth2Error, rfc6749, rfc7009, rfc7636, rfc8628

from kapacitor_server.identity.secrets import SecretKind, new_secret
from kapacitor_server.oauth import clients, store
from kapacitor_server.oauth.credentials import AuthorizationCode, Credential, DeviceCode, IssuedToken
from kapacitor_server.text.clean import label


def bound_scope(server: Any, request: Any) -> str | None:
    """The scope that the request's `resource` (RFC 8707) stands for, if it names one."""
    base = server.services.settings.public_url
    wanted = {resource.rstrip("/") for resource in request.payload.datalist.get("resource", [])}
    if wanted not in (set(), {base}, {f"{base}/mcp"}):
        raise OAuth2Error("This server issues tokens only for itself or its /mcp.", error="invalid_target")
    if not wanted:
        return None
    return "full" if wanted == {base} else "mcp"


def requested_grant(server: Any, request: Any) -> store.RequestedGrant:
    """An app that names no resource gets only /mcp. Our own CLI gets the whole API."""
    client = request.client
    device = label(request.payload.data.get("device_name"), 40)
    name = f"{client.name} on {device}" if device else client.name
    default_scope = "full" if client is clients.CLI else "mcp"
    return store.RequestedGrant(client.id, name, bound_scope(server, request) or default_scope)


def _save(grant: Any, redeem: Any, spent: Credential, token: dict[str, Any]) -> None:
    if bound_scope(grant.server, grant.request) == "full" and spent.scope != "full":
        raise OAuth2Error("This grant is for another resource.", error="invalid_target")
    if not from_thread.run(redeem, spent, token):
        raise rfc6749.InvalidGrantError("It was already used or is revoked. Log in again.")


class RequiredS256(rfc7636.CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]

    def is_code_challenge_required(self, request: Any) -> bool:
        return True


class CodeGrant(rfc6749.AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = clients.AUTH_METHODS
    server: Any

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        super().validate_authorization_request_payload(redirect_uri)
        bound_scope(self.server, self.request)

    def generate_authorization_code(self) -> str:
        return new_secret(SecretKind.CODE, self.request.user.tenant_id)

    def save_authorization_code(self, code: str, request: Any) -> None:
        fields = asdict(requested_grant(self.server, request)) | {
            "member_id": request.user.member_id,
            "redirect_uri": request.payload.redirect_uri,
            "code_challenge": request.payload.data["code_challenge"],
        }
        from_thread.run(self.server.store.save_code, request.user.tenant_id, code, fields)

    def query_authorization_code(self, code: str, client: clients.Client) -> AuthorizationCode | None:
        found: AuthorizationCode | None = from_thread.run(self.server.store.find_code, code)
        return found if found and found.check_client(client) else None

    def authenticate_user(self, authorization_code: AuthorizationCode) -> AuthorizationCode:
        return authorization_code

    def save_token(self, token: dict[str, Any]) -> None:
        _save(self, self.server.store.redeem_code, self.request.authorization_code, token)

    def delete_authorization_code(self, authorization_code: AuthorizationCode) -> None:
        """Saving the token has spent it."""


class RefreshGrant(rfc6749.RefreshTokenGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = clients.AUTH_METHODS
    INCLUDE_NEW_REFRESH_TOKEN = True
    server: Any

    def authenticate_refresh_token(self, refresh_token: str) -> IssuedToken | None:
        found: IssuedToken | None = from_thread.run(self.server.store.find_token, refresh_token, SecretKind.REFRESH)
        return found

    def _validate_token_scope(self, token: IssuedToken) -> None:
        """Clients repeat a `scope` that was never granted, and it changes nothing."""

    def authenticate_user(self, refresh_token: IssuedToken) -> IssuedToken:
        return refresh_token

    def save_token(self, token: dict[str, Any]) -> None:
        rotate = partial(self.server.store.rotate, may_be_shared=self.request.payload.data.get("shared") == "true")
        _save(self, rotate, self.request.refresh_token, token)

    def revoke_old_credential(self, refresh_token: IssuedToken) -> None:
        """Saving the new token has spent it."""


class DeviceGrant(rfc8628.DeviceCodeGrant):
    server: Any

    def query_device_credential(self, device_code: str) -> DeviceCode | None:
        found: DeviceCode | None = from_thread.run(self.server.store.poll_device, device_code)
        self._device = found
        return found

    def query_user_grant(self, user_code: str) -> tuple[DeviceCode, bool] | None:
        if self._device is None or self._device.approved is None:
            return None
        return self._device, self._device.approved

    def should_slow_down(self, credential: DeviceCode) -> bool:
        return credential.polled_too_soon

    def save_token(self, token: dict[str, Any]) -> None:
        _save(self, self.server.store.redeem_device, self.request.credential, token)


class DeviceEndpoint(rfc8628.DeviceAuthorizationEndpoint):
    EXPIRES_IN = int(store.DEVICE_LIFETIME.total_seconds())
    INTERVAL = store.POLL_SECONDS
    server: Any

    def authenticate_client(self, request: Any) -> Any:
        self._request = request
        return super().authenticate_client(request)

    def get_verification_uri(self) -> str:
        return f"{self.server.services.settings.public_url}/device"

    def save_device_credential(self, client_id: str, scope: str | None, data: dict[str, Any]) -> None:
        if self._request.client.document_host:
            # A device has no redirect URI, so nothing would show that it is the app that the document describes.
            raise rfc6749.UnauthorizedClientError("A metadata document cannot be used on a device. Register instead.")
        fields = asdict(requested_grant(self.server, self._request))
        from_thread.run(self.server.store.save_device, data["device_code"], data["user_code"], fields)


class RevocationEndpoint(rfc7009.RevocationEndpoint):
    server: Any

    def query_token(self, token_string: str, token_type_hint: str) -> IssuedToken | None:
        kinds = (SecretKind.BEARER, SecretKind.REFRESH)
        found: IssuedToken | None = from_thread.run(self.server.store.find_token, token_string, *kinds)
        return found

    def revoke_token(self, token: IssuedToken, request: Any) -> None:
        from_thread.run(self.server.store.revoke, token)
