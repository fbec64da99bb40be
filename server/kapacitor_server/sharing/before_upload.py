"""Lets an owner hide, narrow or delete a session that has not arrived yet."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kapacitor.contract.uploads import id_key, is_id
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import NotFound
from kapacitor_server.sessions.lookup import lock_session
from kapacitor_server.sessions.upload_rules import Rule, delete_own_rule, store_rule


@asynccontextmanager
async def or_when_uploaded(ctx: Context, session_id: str, rule: Rule | None) -> AsyncIterator[Tx]:
    """A transaction that changes a session. If there is none, the answer is the usual 404, but the rule is kept."""
    key = id_key(session_id)
    if rule is None or not is_id(key):
        async with ctx.write() as tx:
            yield tx
        return
    missing = None
    async with ctx.write() as tx:
        await lock_session(tx, ctx.caller.member_id, key)  # or a first upload could slip in between
        try:
            yield tx
        except NotFound as error:
            await store_rule(tx, ctx.caller.member_id, key, rule)
            missing = error  # raised only after the commit, or it would roll the rule back
    if missing:
        raise missing


async def forget_rule(ctx: Context, session_id: str, rule: Rule) -> None:
    key = id_key(session_id)
    if is_id(key):
        async with ctx.write() as tx:
            await delete_own_rule(tx, key, rule)
