"""`POST /api/attribution`: for each line of some changes, the edit that wrote it and what was said around that."""

from datetime import datetime

from msgspec import Struct

from kapacitor_server.code.attribution import Attribution, attribute, remember_links
from kapacitor_server.code.changes import ChangeArguments
from kapacitor_server.code.matching import Line
from kapacitor_server.code.reasons import Reasons, reasons_for
from kapacitor_server.code.stored_edits import StoredEdit
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.sessions.surroundings import Surroundings, surroundings_of


class MatchedSession(Struct):
    session_id: str
    title: str
    owner: str
    branch: str | None
    started_at: datetime
    match: Reasons


class MatchedEdit(Struct):
    session_id: str
    agent_id: str | None
    event_index: int
    path: str
    at: datetime
    said: Surroundings


class FileOrigins(Struct):
    """For each hash that was given, a position in `edits`, or None."""

    added: list[int | None]
    removed: list[int | None]


class Origins(Struct):
    repo: str
    sessions: list[MatchedSession]
    """Best first."""
    edits: list[MatchedEdit]
    changes: list[list[FileOrigins]]
    """By change and file, in the order given."""
    index_pending: bool


async def line_origins(ctx: Context, arguments: ChangeArguments) -> Origins:
    async with ctx.read() as tx:
        attribution = await attribute(tx, ctx, arguments)
        origins = await origins_of(tx, attribution)
    await remember_links(ctx, arguments, attribution)
    return origins


async def origins_of(tx: Tx, attribution: Attribution) -> Origins:
    writers = {edit for match in attribution.matches for edit in match.writers.values()}
    edits = sorted(writers, key=lambda edit: (edit.at, edit.stream_id, edit.event_index, edit.path))
    positions: dict[StoredEdit | None, int] = {edit: position for position, edit in enumerate(edits)}
    public_ids = {session.id: session.public_id for session in attribution.sessions}
    said = await surroundings_of(tx, [(edit.stream_id, edit.event_index) for edit in edits])
    return Origins(
        repo=attribution.repo,
        index_pending=attribution.index_pending,
        sessions=[
            MatchedSession(
                each.public_id, each.title, each.owner, each.branch, each.started_at, reasons_for(each, attribution)
            )
            for each in attribution.sessions
        ],
        edits=[
            MatchedEdit(
                public_ids[edit.session_id], edit.agent_id or None, edit.event_index, edit.path, edit.at, around
            )
            for edit, around in zip(edits, said, strict=True)
        ],
        changes=[
            [
                FileOrigins(
                    added=[positions.get(match.writers.get(Line(number, "+", each))) for each in file.added_hashes],
                    removed=[positions.get(match.writers.get(Line(number, "-", each))) for each in file.removed_hashes],
                )
                for number, file in enumerate(change.files)
            ]
            for change, match in zip(attribution.changes, attribution.matches, strict=True)
        ],
    )
