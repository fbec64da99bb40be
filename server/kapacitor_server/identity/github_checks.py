"""Checks again that members whom a GitHub organisation admitted still belong to it."""

from cryptography.fernet import InvalidToken

from kapacitor_server.context import Context
from kapacitor_server.identity import audit, identities, members
from kapacitor_server.identity.providers import github_host, github_identity, token_seal
from kapacitor_server.identity.tenants import Organisation, organisations_of
from kapacitor_server.problems import Unauthenticated, Unavailable
from kapacitor_server.settings import Settings


async def recheck_memberships(ctx: Context) -> None:
    settings = ctx.services.settings
    async with ctx.write() as tx:
        due_checks = await identities.claim_due_checks(tx, settings.github_recheck_seconds)
        admitting = await organisations_of(tx)
    for check in due_checks:
        try:
            confirmed = await _organisations_on_github(settings, check.sealed_token)
        except Unavailable:
            continue  # an outage at GitHub must not lock the team out
        if any(organisation in admitting for organisation in confirmed):
            continue
        async with ctx.write() as tx:
            if await members.suspend(tx, check):
                reason = "GitHub does not confirm their organisation"
                await audit.record(tx, None, "member.suspend", check.username, reason)


async def _organisations_on_github(settings: Settings, sealed_token: bytes) -> list[Organisation]:
    try:
        token = token_seal(settings).decrypt(sealed_token).decode()
        identity = await github_identity(settings, token)
    except (Unauthenticated, InvalidToken):
        return []  # nothing vouches for them until they sign in again
    return [Organisation(github_host(settings), name) for name in identity.organisations]
