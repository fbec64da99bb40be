"""Reads the parts of a stored session that its title and summary are made from."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.activities import activities_of, failed_calls, of_kind
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.texts import SessionTexts
from kapacitor_server.sessions.wording import Commit, FailedCall, Outline
from kapacitor_server.transcripts.outcomes import NEVER_RAN

_EVENTS = "events WHERE tenant_id = :tenant AND stream_id = :stream AND index >= :start"
_SPEECH = f"""
    (SELECT 'first_prompt' AS part, index, left(text, 4000) AS text FROM {_EVENTS} AND kind = 'user' ORDER BY index LIMIT 10)
    UNION ALL
    (SELECT 'last_prompt', index, left(text, 4000) FROM {_EVENTS} AND kind = 'user' ORDER BY index DESC LIMIT 1)
    UNION ALL
    (SELECT 'last_reply', index, left(text, 8000) FROM {_EVENTS} AND kind = 'assistant' ORDER BY index DESC LIMIT 8)
    ORDER BY index"""


class _Speech(Struct, frozen=True):
    part: Literal["first_prompt", "last_prompt", "last_reply"]
    index: int
    text: str


async def outline_of(tx: Tx, session: Session, texts: SessionTexts) -> Outline:
    """A fork is described by what it added. While it has added nothing, it is described by what it copied."""
    opening_plan = texts.plan if texts.opens_with_plan else None
    if session.copied_events:
        added = await _outline_from(tx, session, session.copied_events, opening_plan=None)
        if added.prompts or added.replies:
            return added
    return await _outline_from(tx, session, 0, opening_plan)


async def _outline_from(tx: Tx, session: Session, start: int, opening_plan: str | None) -> Outline:
    speech = await tx.all(_Speech, _SPEECH, stream=session.main_stream_id, start=start)
    prompts = [said.text for said in speech if said.part == "first_prompt"]
    replies = [said.text for said in reversed(speech) if said.part == "last_reply"]
    is_unanswered = len(prompts) > 1 and speech[-1].part != "last_reply"

    by_session = await activities_of(tx, [session.id])
    activities = [
        activity
        for activity in by_session[session.id]
        if activity.stream_id != session.main_stream_id or activity.event_index >= start
    ]
    failed = failed_calls(activities)
    edits_by_file = Counter(edit.subject for edit in of_kind(activities, "edit") if edit.call not in failed)
    commits = [Commit(commit.subject, commit.detail) for commit in of_kind(activities, "commit")]
    pull_requests = [request.detail for request in of_kind(activities, "pull_request")]
    failures = [FailedCall(failure.subject, failure.detail) for failure in of_kind(activities, "failure")]
    return Outline(
        prompts=prompts,
        unanswered=speech[-1].text if is_unanswered else None,
        replies=replies,
        opening_plan=opening_plan,
        files=[path for path, _ in edits_by_file.most_common()],
        commits=list(dict.fromkeys(commits)),
        pull_requests=list(dict.fromkeys(pull_requests)),
        failures=[failure for failure in failures if not failure.reason.startswith(NEVER_RAN)],
    )
