"""Finds the sessions behind some changes, among those that the caller may see."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from kapacitor_server.code.changes import Change, ChangeArguments
from kapacitor_server.code.matching import CLOCK_SKEW, ChangeMatch, EditIndex, match_change
from kapacitor_server.code.stored_edits import commits_like, edits_of_files, edits_of_other_files, file_name
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity.redaction_rules import tenant_rules
from kapacitor_server.problems import Unavailable
from kapacitor_server.sessions.commit_links import CommitLink, save_links
from kapacitor_server.sessions.edit_lines import has_unindexed_edits
from kapacitor_server.sessions.model import Session
from kapacitor_server.sessions.repos import find_repo
from kapacitor_server.sessions.selection import Selection, latest_active
from kapacitor_server.text.clean import label

_MADE_A_COMMIT = 0.5
"""What it counts in the order of sessions, where writing every line counts 1."""
_RENAME_WINDOW = timedelta(days=14)


@dataclass(frozen=True)
class Attribution:
    repo: str
    changes: Sequence[Change]
    matches: Sequence[ChangeMatch]
    """One for each change."""
    sessions: list[Session]
    """Best first."""
    index_pending: bool
    """Some sessions' edits are not indexed yet, as after an upgrade."""

    @property
    def total_lines(self) -> int:
        return sum(match.total_lines for match in self.matches)


async def attribute(tx: Tx, ctx: Context, arguments: ChangeArguments) -> Attribution:
    repo = await find_repo(tx, arguments.repo, ctx.place)
    selection = repo.narrow(Selection())
    if arguments.only_org_visible:
        selection = selection.seen_by_everyone()
    matches = await _match(tx, selection, arguments.changes)
    scores = _scores(matches)
    sessions = await latest_active(tx, Selection().with_ids(list(scores)), len(scores))
    sessions.sort(key=lambda session: -scores[session.id])
    return Attribution(repo.name, arguments.changes, matches, sessions, await has_unindexed_edits(tx, selection))


async def _match(tx: Tx, selection: Selection, changes: Sequence[Change]) -> list[ChangeMatch]:
    names = {file_name(path) for change in changes for file in change.files for path in file.paths}
    edits = await edits_of_files(tx, selection, names)
    whole = [change for change in changes if change.is_whole and change.commit]
    shas, subjects = [change.commit for change in whole], [change.subject for change in whole if change.subject]
    commits = await commits_like(tx, selection, shas, subjects) if whole else []

    def match_all(index: EditIndex) -> list[ChangeMatch]:
        return [match_change(change, index, commits if change.is_whole else ()) for change in changes]

    matches = await asyncio.to_thread(lambda: match_all(EditIndex(edits)))
    unexplained = [change for change, match in zip(changes, matches, strict=True) if _may_hide_a_rename(change, match)]
    if not unexplained:
        return matches
    until = max(change.committed_at for change in unexplained) + CLOCK_SKEW
    since = min(change.authored_at for change in unexplained) - _RENAME_WINDOW
    others = await edits_of_other_files(tx, selection, names, since, until)
    return await asyncio.to_thread(lambda: match_all(EditIndex(edits, others))) if others else matches


def _may_hide_a_rename(change: Change, match: ChangeMatch) -> bool:
    explained = {line.file for line in match.writers}
    return any(file.added and not file.removed and number not in explained for number, file in enumerate(change.files))


def _scores(matches: Sequence[ChangeMatch]) -> dict[int, float]:
    total_lines = max(sum(match.total_lines for match in matches), 1)
    written = Counter(edit.session_id for match in matches for edit in match.writers.values())
    committed = Counter(key for match in matches for key, evidence in match.sessions.items() if evidence.commit)
    return {
        session_id: written[session_id] / total_lines + _MADE_A_COMMIT * committed[session_id] / len(matches)
        for session_id in written | committed
    }


async def remember_links(ctx: Context, arguments: ChangeArguments, attribution: Attribution) -> None:
    """Call it once the read has ended. The answer does not depend on it, so an outage here loses only the links."""
    linked = [
        (change, match)
        for change, match in zip(attribution.changes, attribution.matches, strict=True)
        if arguments.remember and change.commit and change.is_whole and match.sessions
    ]
    if not linked:
        return
    try:
        async with ctx.write() as tx:
            redact = (await tenant_rules(tx)).redactor()
            links = [
                CommitLink(
                    session_id=session_id,
                    sha=change.commit,
                    subject=label(redact(change.subject)) or "",
                    committed_at=change.committed_at,
                    matched_lines=len(evidence.lines),
                    total_lines=match.total_lines,
                )
                for change, match in linked
                for session_id, evidence in match.sessions.items()
            ]
            await save_links(tx, links)
    except Unavailable:
        return
