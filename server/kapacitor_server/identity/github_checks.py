"""Checks again that members whom a GitHub organisation admitted still belong to it.

A check ends in one of four ways. GitHub confirms the membership. It denies it, which suspends the member at once.
It is down or limits our rate, which changes nothing. Or we cannot ask, which suspends after a grace period.
"""

import asyncio
from datetime import timedelta

from cryptography.fernet import InvalidToken
from msgspec.structs import replace

from kapacitor_server.context import Context
from kapacitor_server.identity import audit, github, identities, members
from kapacitor_server.identity.identities import DueCheck, SealedTokens
from kapacitor_server.identity.providers import github_host
from kapacitor_server.identity.tenants import Organisation, organisations_of
from kapacitor_server.problems import Unavailable

_SECONDS_BETWEEN_TRIES_TO_STORE = (1, 2, 4)


class _CannotAsk(Exception):
    """We hold no working token, and that need not be the member's doing."""


async def recheck_memberships(ctx: Context) -> None:
    async with ctx.write() as tx:
        due_checks = await identities.claim_due_checks(tx, ctx.services.settings.github_recheck_seconds)
    for check in due_checks:
        await _recheck(ctx, check)


async def _recheck(ctx: Context, check: DueCheck) -> None:
    settings = ctx.services.settings
    try:
        try:
            account = await github.account_of(settings, check.sealed_token)
        except github.TokenRejected:
            renewed = await _renew(ctx, check)
            if renewed is None:
                return
            check = replace(check, sealed_token=renewed.access)
            account = await _account_after_renewal(ctx, check)
    except Unavailable:
        return  # an outage at GitHub must not lock the team out
    except github.TokenRejected:
        await _suspend(ctx, check, "their authorisation of the app on GitHub has ended")
    except github.Refused as refusal:
        await _suspend_after_grace(ctx, check, f"GitHub refuses the check ({refusal.reason})")
    except InvalidToken:
        await _suspend_after_grace(ctx, check, "their GitHub token was sealed under another client secret")
    except _CannotAsk as reason:
        await _suspend_after_grace(ctx, check, str(reason))
    else:
        await _judge(ctx, check, account)


async def _account_after_renewal(ctx: Context, check: DueCheck) -> github.Account:
    try:
        return await github.account_of(ctx.services.settings, check.sealed_token)
    except github.TokenRejected:
        raise _CannotAsk("GitHub rejects a token that it has just issued") from None


async def _judge(ctx: Context, check: DueCheck, account: github.Account) -> None:
    host = github_host(ctx.services.settings)
    async with ctx.write() as tx:
        admitting = await organisations_of(tx)
        if any(Organisation(host, name) in admitting for name in account.organisations):
            await identities.note_confirmed(tx, check)
            return
    await _suspend(ctx, check, "GitHub does not confirm their organisation")


async def _renew(ctx: Context, check: DueCheck) -> SealedTokens | None:
    """Replaces a token that GitHub has rejected. None if another worker, or a sign-in, is ahead of us.

    Waiting for the rejection spends as few refresh tokens as can be, and never gives up a token that still works.
    """
    if check.sealed_refresh_token is None:
        if check.token_may_expire:
            raise _CannotAsk("their GitHub token may have expired, and came with no refresh token")
        raise github.TokenRejected
    renewal = asyncio.create_task(_refresh_once(ctx, check, check.sealed_refresh_token))
    try:
        return await asyncio.shield(renewal)
    except asyncio.CancelledError:
        # The server is stopping, but the new tokens exist nowhere else until they are stored.
        await asyncio.gather(renewal, return_exceptions=True)
        raise


async def _refresh_once(ctx: Context, check: DueCheck, sealed_refresh_token: bytes) -> SealedTokens | None:
    # This transaction only holds the lock. The others commit by themselves, so that they outlast a crash.
    async with ctx.write() as lock_tx:
        if not await lock_tx.try_lock(f"github refresh {check.member_id}"):
            return None
        async with ctx.write() as tx:
            if not await identities.note_refresh_begun(tx, check):
                return None
        try:
            renewed = await github.refresh(ctx.services.settings, sealed_refresh_token)
        except github.TokenRejected:
            if check.refresh_unanswered:
                raise _CannotAsk("the answer to a renewal of their GitHub token was lost") from None
            raise
        await _store_patiently(ctx, check, renewed)
        return renewed


async def _store_patiently(ctx: Context, check: DueCheck, renewed: SealedTokens) -> None:
    for seconds in (0, *_SECONDS_BETWEEN_TRIES_TO_STORE):
        await asyncio.sleep(seconds)
        try:
            async with ctx.write() as tx:
                await identities.store_renewed(tx, check, renewed)
            return
        except Unavailable as error:
            outage = error
    raise outage


async def _suspend_after_grace(ctx: Context, check: DueCheck, reason: str) -> None:
    grace = timedelta(seconds=ctx.services.settings.github_grace_seconds)
    async with ctx.write() as tx:
        if await identities.note_unconfirmed(tx, check):
            await audit.record(tx, None, "member.unconfirmed", check.username, reason)
        grace_is_over = await identities.is_unconfirmed_for(tx, check, grace)
    if grace_is_over:
        await _suspend(ctx, check, f"{reason}, and the grace period is over")


async def _suspend(ctx: Context, check: DueCheck, reason: str) -> None:
    async with ctx.write() as tx:
        if await members.suspend(tx, check):
            await audit.record(tx, None, "member.suspend", check.username, reason)
