"""Makes the summaries that an older release stored again, in the background."""

import asyncio

from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.ingest.describing import describe_session
from kapacitor_server.operations.walking import for_each_session
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.wording import SUMMARY_VERSION

_PAUSE_SECONDS = 0.02
_HAS_OLDER_SUMMARY = """EXISTS (
    SELECT FROM session_texts t WHERE t.tenant_id = :tenant AND t.session_id = s.id AND t.summary_version < :version)"""


async def renew_summaries(ctx: Context) -> None:
    """Newest first, and one session to a transaction, so that a restart loses nothing and no upload waits long."""

    async def renew(tx: Tx, session: Session) -> None:
        await describe_session(tx, ctx.services.workers, session.id)

    async for _ in for_each_session(ctx, renew, _HAS_OLDER_SUMMARY, version=SUMMARY_VERSION):
        await asyncio.sleep(_PAUSE_SECONDS)  # leaves room for requests
