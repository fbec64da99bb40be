"""Counts a tenant's calls to the model against its daily caps, and pauses them while the model is failing.

The two purposes are kept apart, so that a backlog of notes, which may be on private sessions, changes no search.
"""

import logging
from typing import Literal

from msgspec import Struct

from kapacitor_server import metrics
from kapacitor_server.access.roles import require_operator
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.language_model.endpoint import ModelFailure

log = logging.getLogger(__name__)

Purpose = Literal["notes", "rewordings"]

_FIRST_PAUSE_SECONDS = 30
_LONGEST_PAUSE_SECONDS = {"notes": 3600, "rewordings": 300}

_TODAY = "(now() AT TIME ZONE 'UTC')::date"
_CALLS_TODAY = f"CASE WHEN u.day >= {_TODAY} THEN u.calls ELSE 0 END"
_FOR_THE_PURPOSE = "u.tenant_id = :tenant AND u.purpose = :purpose"
_HAS_ROOM = f"{_CALLS_TODAY} < :cap AND u.paused_until <= clock_timestamp()"

_USAGE = f"""
    SELECT {_CALLS_TODAY} AS calls_today, failures, last_failure FROM model_usage u WHERE {_FOR_THE_PURPOSE}"""
_MAY_CALL = f"SELECT coalesce((SELECT {_HAS_ROOM} FROM model_usage u WHERE {_FOR_THE_PURPOSE}), :cap > 0)"
_START_COUNTING = f"""
    INSERT INTO model_usage (tenant_id, purpose, day, calls, paused_until) VALUES (:tenant, :purpose, {_TODAY}, 0, 'epoch')
    ON CONFLICT DO NOTHING"""
_LOCK_IF_THERE_IS_ROOM = f"SELECT {_CALLS_TODAY} FROM model_usage u WHERE {_FOR_THE_PURPOSE} AND {_HAS_ROOM} FOR UPDATE"
_COUNT_CALL = f"""
    UPDATE model_usage u
    SET calls = :calls, day = greatest(u.day, {_TODAY}), paused_until = now() + make_interval(secs => :alone_for)
    WHERE {_FOR_THE_PURPOSE}"""
_RESUME = "UPDATE model_usage u SET failures = 0, last_failure = NULL, paused_until = now()"
_SUCCEEDED = f"{_RESUME} WHERE {_FOR_THE_PURPOSE}"
_FORGIVE = f"{_RESUME} WHERE u.tenant_id = :tenant AND u.failures > 0"
# Citus refuses a sum of a column and a time that depends on the session's time zone.
_FAILED = f"""
    UPDATE model_usage u SET failures = failures + 1, last_failure = :reason,
        paused_until = (now() AT TIME ZONE 'UTC' + make_interval(
            secs => least({_FIRST_PAUSE_SECONDS} * 2 ^ least(failures, 20), :longest))) AT TIME ZONE 'UTC'
    WHERE {_FOR_THE_PURPOSE}"""


class Usage(Struct, frozen=True):
    calls_today: int = 0
    failures: int = 0
    """In a row."""
    last_failure: str | None = None


async def get_usage(ctx: Context, purpose: Purpose) -> Usage:
    """Only the operator may ask, because the count includes every member's private sessions."""
    require_operator(ctx.caller)
    async with ctx.read() as tx:
        return await tx.first(Usage, _USAGE, purpose=purpose) or Usage()


async def may_call(tx: Tx, purpose: Purpose, cap: int) -> bool:
    """A cheap look ahead. Only `count_call` decides."""
    return bool(await tx.value(_MAY_CALL, purpose=purpose, cap=cap))


async def count_call(tx: Tx, purpose: Purpose, cap: int, alone_for: float = 0) -> bool:
    """False over the cap or in a pause. No other call may start for `alone_for` seconds, or until this one ends."""
    await tx.run(_START_COUNTING, purpose=purpose)
    calls_today = await tx.value(_LOCK_IF_THERE_IS_ROOM, purpose=purpose, cap=cap)
    if calls_today is None:
        return False
    await tx.run(_COUNT_CALL, purpose=purpose, calls=calls_today + 1, alone_for=alone_for)
    return True


async def record_success(ctx: Context, purpose: Purpose) -> None:
    metrics.MODEL_CALLS.labels(purpose, "answered").inc()
    async with ctx.write() as tx:
        await tx.run(_SUCCEEDED, purpose=purpose)


async def record_failure(ctx: Context, purpose: Purpose, failure: ModelFailure) -> None:
    """Each failure in a row doubles the pause."""
    log.warning("the language model gave no %s: %s", purpose, failure)
    metrics.MODEL_CALLS.labels(purpose, "failed").inc()
    async with ctx.write() as tx:
        await tx.run(_FAILED, purpose=purpose, reason=str(failure), longest=_LONGEST_PAUSE_SECONDS[purpose])


async def forgive_failures(tx: Tx) -> None:
    await tx.run(_FORGIVE)
