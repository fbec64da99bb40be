"""Has the operator's model write notes on sessions that have gone quiet.

One transaction claims a session, the model is asked while none is open, and another stores the answer if the session
is still as it was. A tenant has one call under way at a time, however many workers there are.
"""

import asyncio
from typing import NamedTuple

from kapacitor.contract.notes import NOTES_SCHEMA, Notes, Speech, notes_prompt, parse_notes
from kapacitor_server.access.roles import require_operator
from kapacitor_server.context import Context
from kapacitor_server.identity.redaction_rules import tenant_rules
from kapacitor_server.language_model import consent, usage
from kapacitor_server.language_model.endpoint import ModelFailure, Question, ask
from kapacitor_server.notes import ledger
from kapacitor_server.notes.plausibility import is_plausible
from kapacitor_server.notes.speech import speech_of
from kapacitor_server.notes.storing import store_notes
from kapacitor_server.sessions.lookup import lock_row, lock_session
from kapacitor_server.settings import Settings
from kapacitor_server.text.clean import sanitise
from kapacitor_server.text.tenant_rules import TenantRules

_MAX_TOKENS = 2000
"""Notes take about 300. The rest is for a model that reasons first."""
_SECONDS_TO_STORE = 30


class _Job(NamedTuple):
    claim: ledger.Claim
    speech: list[Speech]
    rules: TenantRules


async def write_next_notes(ctx: Context) -> bool:
    """Does one session. Returns whether another may be due at once."""
    require_operator(ctx.caller)
    job = await _claim_next(ctx)
    if job is None:
        return False
    if not job.speech:  # there was nothing to ask about, and the claim has recorded that
        return True
    try:
        notes = await _ask_for_notes(ctx.services.settings, job)
    except ModelFailure as failure:
        await usage.record_failure(ctx, "notes", failure)
        return False
    await _store_unless_changed(ctx, job, notes)
    await usage.record_success(ctx, "notes")
    return True


async def _claim_next(ctx: Context) -> _Job | None:
    settings = ctx.services.settings
    async with ctx.write() as tx:
        if not settings.llm_url or not await tx.try_lock("claim for notes"):
            return None
        policy = await consent.policy_of(tx)
        if not policy.enabled or not await usage.may_call(tx, "notes", policy.daily_notes):
            return None
        due = await ledger.next_due(tx, settings.llm_quiet_seconds)
        if due is None:
            return None
        speech = await speech_of(tx, due.session_id, due.copied_events)
        alone_for = settings.llm_timeout + _SECONDS_TO_STORE
        if speech and not await usage.count_call(tx, "notes", policy.daily_notes, alone_for):
            return None
        claim = await ledger.claim(tx, due)
        if not speech:
            await ledger.finish(tx, claim, wrote_title=False)
        return _Job(claim, speech, await tenant_rules(tx))


async def _ask_for_notes(settings: Settings, job: _Job) -> Notes:
    redactor = job.rules.redactor()

    def redact(text: str) -> str:
        return redactor(sanitise(text))

    def redacted_prompt() -> str:
        """The tenant's rules may have grown since the session was stored."""
        speech = [Speech(said.kind, redact(said.text)) for said in job.speech]
        return notes_prompt(speech, settings.llm_prompt_chars)

    def notes_in(reply: str) -> Notes:
        notes = parse_notes(reply, redact)
        if notes is None:
            raise ModelFailure("its answer was not a title and a summary")
        if not is_plausible(notes, job.speech):
            raise ModelFailure("its answer was not about the session")
        return notes

    prompt = await asyncio.to_thread(redacted_prompt)
    reply = await ask(settings, Question(prompt, NOTES_SCHEMA, _MAX_TOKENS, settings.llm_timeout))
    return await asyncio.to_thread(notes_in, reply)


async def _store_unless_changed(ctx: Context, job: _Job, notes: Notes) -> None:
    """Notes on a session that was rewritten or redacted meanwhile could bring back what was removed."""
    due = job.claim.due
    async with ctx.write() as tx:
        await lock_session(tx, due.owner_id, due.agent_key)
        session = await lock_row(tx, due.session_id)
        if session is None:
            return
        standing = await ledger.standing_of(tx, job.claim)
        if standing is None:
            await ledger.release(tx, job.claim)
            return
        if not standing.may_set_title:
            notes = notes._replace(title="")
        await store_notes(tx, ctx.services.workers, session, notes)
        await ledger.finish(tx, job.claim, wrote_title=standing.may_set_title)
