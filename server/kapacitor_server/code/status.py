"""`report_status`: an agent says where its session stands."""

from typing import Annotated, Literal

from kapacitor.contract.uploads import id_key, is_id
from kapacitor_server.arguments import Arguments, Name, Text, at_most
from kapacitor_server.context import Context
from kapacitor_server.identity.redaction_rules import tenant_rules
from kapacitor_server.problems import Gone, Invalid
from kapacitor_server.sessions.lookup import changeable_session, lock_session
from kapacitor_server.sessions.status import Status, save_own_status
from kapacitor_server.sessions.upload_rules import rules_for
from kapacitor_server.text.clean import sanitise


class StatusArguments(Arguments):
    state: Literal["working", "blocked", "needs_review", "done"]
    note: Annotated[Text, at_most(500)] = ""
    session_id: Name = ""


async def report_status(ctx: Context, arguments: StatusArguments) -> Status:
    """The calling session may report before its first upload. Any other must be stored, and the caller's own."""
    key = id_key(ctx.place.session_id or "")
    async with ctx.write() as tx:
        if arguments.session_id and id_key(arguments.session_id) != key:
            named = await changeable_session(tx, ctx.caller, arguments.session_id)
            key = named.agent_key
        elif not is_id(key):
            raise Invalid("The calling session is not known here. Give session_id.")
        await lock_session(tx, tx.member_id, key)
        if "deleted" in await rules_for(tx, key):
            raise Gone("This session was deleted, so it has no status.")
        redact = (await tenant_rules(tx)).redactor()
        status = Status(arguments.state, sanitise(redact(arguments.note)))
        await save_own_status(tx, key, status)
    return status
