"""Repairs a file that lost a batch, when the client sends all of it again.

Lines cannot be put between stored ones, so a replay is staged as a rewrite. It takes the file's place only once it
has brought every stored line, and more. Until then readers see the file as it was.
"""

from bisect import bisect_right
from contextlib import suppress
from operator import itemgetter

from kapacitor.contract.uploads import id_key
from kapacitor_server.compat import line_cursors
from kapacitor_server.compat.line_cursors import LineCursor
from kapacitor_server.compat.numbered import START, Gap, NumberedFile, NumberedLines, Step, gaps_in, step_from
from kapacitor_server.ingest import sources
from kapacitor_server.ingest.describing import describe_session
from kapacitor_server.sessions import store
from kapacitor_server.sessions.texts import texts_of


async def follow_replay(file: NumberedFile, cursor: LineCursor, repeated: NumberedLines) -> bool:
    """Takes lines whose numbers the cursor has passed. False if that leaves one of them neither stored nor staged."""
    could_lack_lines = cursor.lines <= cursor.last_number
    if not could_lack_lines:
        return True
    brings_lost_lines = any(_is_within(cursor.gaps, [number, number]) for number in repeated)
    is_taken = await _continue_replay(file, cursor, repeated)
    is_refused = brings_lost_lines and not is_taken
    is_only_staged = brings_lost_lines and cursor.last_number not in repeated
    if is_refused or (is_only_staged and cursor.doubt == "none"):
        await line_cursors.ask_for_replay(file.tx, file.session, cursor)
    return not is_refused


async def _continue_replay(file: NumberedFile, cursor: LineCursor, repeated: NumberedLines) -> bool:
    """False if the lines neither start a replay nor follow on from the one under way."""
    start, gaps = (START, []) if 0 in repeated else (cursor.replay_position, cursor.replay_gaps)
    batch = {number: line for number, line in repeated.items() if number > start.last_number}
    if not batch:  # they are staged already
        return not any(_is_within(gaps, [number, number]) for number in repeated)
    skipped = gaps_in([min(batch)], after=start.last_number) if len(batch) == len(repeated) else []
    if not all(_is_within(cursor.gaps, gap) for gap in skipped):
        return False  # this replay has itself lost lines, which are stored
    generation = await _generation_at(file, cursor)
    if generation is None:
        return False
    if start == START:
        await _drop_staged(file, generation)

    step = await step_from(start, batch)
    gaps = [*gaps, *gaps_in(batch, after=start.last_number)]
    if cursor.last_number not in batch:
        await file.store(step, replaces=generation, final=False)
        await line_cursors.advance_replay(file.tx, file.session, cursor, step.end, gaps)
    elif step.end.lines > cursor.lines:
        await _swap_in(file, step, generation)
        await line_cursors.finish_replay(file.tx, file.session, cursor, step.end, gaps)
    else:  # the gaps were blank lines
        await _drop_staged(file, generation)
        await line_cursors.finish_replay(file.tx, file.session, cursor, cursor.position, cursor.gaps)
    return True


async def _swap_in(file: NumberedFile, last_step: Step, generation: int) -> None:
    """A rewrite forgets the title, summary and plan that were sent for the old text. A repair keeps that text."""
    tx, session = file.tx, file.session
    before = await texts_of(tx, session.id)
    await file.store(last_step, replaces=generation)
    after = await texts_of(tx, session.id)
    await store.set_written_texts(tx, session, before.written_title, before.written_summary, before.written_topics)
    if before.plan and not after.plan:
        await store.set_plan(tx, session, before.plan)
    await describe_session(tx, file.ctx.services.workers, session.id)


def _is_within(gaps: list[Gap], run: Gap) -> bool:
    first, last = run
    starting_by_then = bisect_right(gaps, first, key=itemgetter(0))
    return starting_by_then > 0 and last <= gaps[starting_by_then - 1][1]


async def _generation_at(file: NumberedFile, cursor: LineCursor) -> int | None:
    """None if another client has added to the file or rewritten it, which a replay must not undo."""
    live = (await sources.own_cursors(file.tx, id_key(file.session_id))).get(file.key)
    return live.generation if live and live.prefix_hash == cursor.prefix_hash.hex() else None


async def _drop_staged(file: NumberedFile, generation: int) -> None:
    """A rewrite that ends with no lines abandons whatever was staged."""
    with suppress(sources.AbandonedRewrite):
        await sources.place_batch(file.tx, file.session.id, file.key, file.header(START, generation), hashes=b"")
