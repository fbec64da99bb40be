"""`get_session_summary`."""

from msgspec import Struct
from pydantic import Field

from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.lookup import readable_session
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.texts import texts_of


class SessionArguments(Arguments):
    session_id: Name = Field(description="From a search hit. A prefix of 8 characters will do.")


class Summary(Struct):
    summary_text: str
    plan: str | None


async def summary_of(tx: Tx, session: Session) -> Summary:
    texts = await texts_of(tx, session.id)
    return Summary(texts.summary, texts.plan)


async def get_session_summary(ctx: Context, arguments: SessionArguments) -> Summary:
    async with ctx.read() as tx:
        session = await readable_session(tx, arguments.session_id)
        return await summary_of(tx, session)
