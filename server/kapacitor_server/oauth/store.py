"""Authorization codes, device codes and tokens. Each is spent in the transaction that issues its successor."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from kapacitor_server.context import Context, Services
from kapacitor_server.db.pool import Row, Tx
from kapacitor_server.identity import audit
from kapacitor_server.identity.grants import open_grant, store_token
from kapacitor_server.identity.secrets import SecretKind, hashed, tenant_of
from kapacitor_server.problems import Gone

CODE_LIFETIME = timedelta(minutes=5)
DEVICE_LIFETIME = timedelta(minutes=15)
REFRESH_LIFETIME = timedelta(days=90)
POLL_SECONDS = 2

_ACTIVE_MEMBER = """SELECT username FROM members
                    WHERE tenant_id = :tenant AND id = :id AND removed_at IS NULL AND suspended_at IS NULL"""
_TOKEN = """SELECT k.tenant_id, k.hash, k.grant_id, g.member_id, g.client_id, g.scope
            FROM tokens k JOIN grants g ON g.tenant_id = k.tenant_id AND g.id = k.grant_id
            WHERE k.tenant_id = :tenant AND k.hash = :hash AND g.kind = 'oauth' AND k.expires_at > now()"""


@dataclass(frozen=True)
class Store:
    services: Services

    async def save_code(self, tenant_id: int, code: str, fields: dict[str, Any]) -> None:
        async with self.services.db.transaction(tenant_id) as tx:
            await tx.run(
                """INSERT INTO oauth_codes VALUES (:tenant, :hash, :member_id, :client_id, :name, :scope, :redirect_uri,
                                                   :code_challenge, now() + :lifetime::interval)""",
                hash=hashed(code),
                lifetime=CODE_LIFETIME,
                **fields,
            )

    async def find_code(self, code: str) -> Row | None:
        async with self.services.db.transaction(tenant_of(code, SecretKind.CODE), read_only=True) as tx:
            return await tx.row(
                "SELECT * FROM oauth_codes WHERE tenant_id = :tenant AND hash = :hash AND expires_at > now()",
                hash=hashed(code),
            )

    async def redeem_code(self, code: Row, token: dict[str, Any]) -> bool:
        """A code that comes twice was copied, so what it first gave is revoked."""
        where = "WHERE tenant_id = :tenant AND hash = :hash"
        async with self.services.db.transaction(code["tenant_id"]) as tx:
            if spent_on := await tx.value(f"SELECT grant_id FROM oauth_codes {where} FOR UPDATE", hash=code["hash"]):
                await _revoke(tx, spent_on, "its code was used twice")
                return False
            grant_id = await _open(tx, code["member_id"], code, token)
            await tx.run(f"UPDATE oauth_codes SET grant_id = :grant {where}", grant=grant_id, hash=code["hash"])
            return grant_id is not None

    async def find_token(self, secret: str, *kinds: SecretKind) -> Row | None:
        async with self.services.db.transaction(tenant_of(secret, *kinds), read_only=True) as tx:
            return await tx.row(_TOKEN, hash=hashed(secret))

    async def rotate(self, old: Row, token: dict[str, Any]) -> bool:
        """A refresh token that comes twice was copied, so its whole family is revoked."""
        async with self.services.db.transaction(old["tenant_id"]) as tx:
            exists = await tx.value(
                "SELECT 1 FROM grants WHERE tenant_id = :tenant AND id = :id FOR UPDATE", id=old["grant_id"]
            )
            if not exists or not await tx.value(_ACTIVE_MEMBER, id=old["member_id"]):
                return False
            if not await tx.value(
                "UPDATE tokens SET spent_at = now() WHERE tenant_id = :tenant AND hash = :hash AND spent_at IS NULL RETURNING 1",
                hash=old["hash"],
            ):
                await _revoke(tx, old["grant_id"], "its refresh token was used twice")
                return False
            await _store_pair(tx, old["grant_id"], token)
            return True

    async def revoke(self, token: Row) -> None:
        async with self.services.db.transaction(token["tenant_id"]) as tx:
            await _revoke(tx, token["grant_id"], "logged out")

    async def save_device(self, device_code: str, user_code: str, fields: dict[str, Any]) -> None:
        async with self.services.db.transaction(None) as tx:
            await tx.run(
                "INSERT INTO device_codes VALUES (:hash, :code, :client_id, :name, :scope, now() + :lifetime::interval)",
                hash=hashed(device_code),
                code=_bare(user_code),
                lifetime=DEVICE_LIFETIME,
                **fields,
            )

    async def poll_device(self, device_code: str) -> Row | None:
        async with self.services.db.transaction(None) as tx:
            return await tx.row(
                """UPDATE device_codes d SET polled_at = now() FROM device_codes was
                   WHERE d.hash = :hash AND was.hash = d.hash
                   RETURNING d.*, d.expires_at < now() AS expired,
                             was.polled_at > now() - make_interval(secs => :gap) AS too_soon""",
                hash=hashed(device_code),
                gap=POLL_SECONDS / 2,
            )

    async def redeem_device(self, device: Row, token: dict[str, Any]) -> bool:
        async with self.services.db.transaction(device["decided_in"]) as tx:
            unspent = await tx.value("DELETE FROM device_codes WHERE hash = :hash RETURNING 1", hash=device["hash"])
            return bool(unspent and await _open(tx, device["decided_by"], device, token))


async def _open(tx: Tx, member_id: int, request: Row, token: dict[str, Any]) -> int | None:
    username = await tx.value(_ACTIVE_MEMBER, id=member_id)
    if username is None:
        return None
    grant_id = await open_grant(tx, member_id, "oauth", request["name"], request["scope"], request["client_id"])
    await _store_pair(tx, grant_id, token)
    await audit.record(tx, username, "signin", username, f"{request['name']}, {request['scope']} token {grant_id}")
    return grant_id


async def _store_pair(tx: Tx, grant_id: int, token: dict[str, Any]) -> None:
    await store_token(tx, grant_id, token["access_token"], timedelta(seconds=token["expires_in"]))
    await store_token(tx, grant_id, token["refresh_token"], REFRESH_LIFETIME)


async def _revoke(tx: Tx, grant_id: int, reason: str) -> None:
    if username := await tx.value(
        """DELETE FROM grants g USING members m
           WHERE g.tenant_id = :tenant AND g.id = :id AND m.tenant_id = g.tenant_id AND m.id = g.member_id
           RETURNING m.username""",
        id=grant_id,
    ):
        await audit.record(tx, None, "token.revoke", username, f"oauth token {grant_id}: {reason}")


def _bare(user_code: str) -> str:
    return re.sub("[^A-Z]", "", user_code.upper())


async def decide_device(ctx: Context, user_code: str, approved: bool | None = None) -> dict[str, Any]:
    """The waiting device's name and scope. With None it only looks. Every try counts as a guess."""
    key = f"device:{ctx.caller.tenant_id}:{ctx.caller.member_id}"
    await ctx.services.redis.limit(key, 10, 300, "device codes", fail_closed=True)
    async with ctx.write() as tx:
        device = await tx.row(
            """UPDATE device_codes SET approved = :approved, decided_in = :tenant, decided_by = :member
               WHERE user_code = :code AND approved IS NULL AND expires_at > now() RETURNING name, scope, client_id""",
            approved=approved,
            code=_bare(user_code),
        )
    if device is None:
        raise Gone(
            "That code is wrong, has expired or was already used. Check it, or run 'kapacitor login' for a new one."
        )
    return dict(device)


async def drop_expired(ctx: Context) -> None:
    async with ctx.write() as tx:
        for table in ("tokens", "oauth_codes", "links"):
            await tx.run(f"DELETE FROM {table} WHERE tenant_id = :tenant AND expires_at < now()")
        await tx.run("DELETE FROM device_codes WHERE expires_at < now() - interval '1 hour'")
        await tx.run(
            """DELETE FROM grants g WHERE tenant_id = :tenant
               AND NOT EXISTS (SELECT FROM tokens k WHERE k.tenant_id = g.tenant_id AND k.grant_id = g.id)"""
        )
