"""`summarize`: one session, or all that have no written summary."""

import sys
from collections import Counter

import click

from kapacitor.agents.agent import Headless
from kapacitor.agents.registry import HEADLESS
from kapacitor.capture import missing_summaries, summariser
from kapacitor.capture.missing_summaries import Unsummarised
from kapacitor.commands.common import optional_session, session_or_current
from kapacitor.commands.output import counted, recall_notice, say, warn
from kapacitor.errors import CliError, NothingFound
from kapacitor.remote.client import Client

_CHARS_PER_TOKEN = 4
_PATIENCE_SECONDS = 30
_HOW_TO_RESUME = "Run 'kapacitor summarize --missing' again to go on."


@click.command()
@optional_session
@click.option(
    "--agent",
    type=click.Choice(list(HEADLESS)),
    help="Default: the summary_agent setting, or the first found.",
)
@click.option("--missing", is_flag=True, help="Do all your sessions that have no written summary, newest first.")
@click.option("--yes", "-y", is_flag=True, help="With --missing: do not ask for confirmation.")
def summarize(session_id: str | None, agent: str | None, missing: bool = False, yes: bool = False) -> None:
    """Have your own agent write a session's title, summary and topics. This spends its quota.

    With --missing it shows how many sessions and how much text that is, and asks first. You can stop it at any time:
    the next run goes on with what is left.
    """
    if missing and session_id:
        raise CliError("Give a session id or --missing, not both.")
    if missing:
        _summarise_missing(agent, yes)
        return
    written = summariser.summarise(Client(), session_or_current(session_id), agent)
    recall_notice()
    say(f"{written['title']}\n\n{written['summary_text']}")
    if topics := written.get("topics"):
        say("\n" + "\n".join(f"- {topic}" for topic in topics))


def _summarise_missing(agent: str | None, yes: bool) -> None:
    summariser.refuse_if_nested()
    client = Client()
    sessions = missing_summaries.find_missing(client)
    if not sessions:
        say("None of your sessions is missing a written summary.")
        return
    headless = summariser.choose_agent(agent)
    characters = sum(session.characters for session in sessions)
    say(
        f"{counted(len(sessions), 'session')} without a written summary: about {characters:,} characters "
        f"({characters // _CHARS_PER_TOKEN:,} tokens) for {headless.program} to read, on your quota."
    )
    if not yes:
        _confirm()
    client.patience = _PATIENCE_SECONDS  # a restart of the server should not waste an answer that was paid for
    _work_through(client, sessions, headless)


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise CliError("Nothing was summarised. To go on without being asked, add --yes.")
    if not click.confirm("Summarise them?"):
        raise NothingFound("Nothing was summarised.")


def _work_through(client: Client, sessions: list[Unsummarised], headless: Headless) -> None:
    tally: Counter[str] = Counter()
    recall_notice()
    try:
        for outcome in missing_summaries.summarise_each(client, sessions, headless):
            place = f"[{tally.total() + 1}/{len(sessions)}] {outcome.session_id}"
            if outcome.notes:
                tally["written"] += 1
                say(f"{place}  {outcome.notes.title}")
            elif outcome.failure:
                tally["failed"] += 1
                warn(f"{place}  {outcome.failure}")
            else:
                tally["skipped"] += 1
                say(f"{place}  Skipped: it was summarised or deleted meanwhile.")
    except KeyboardInterrupt:
        raise CliError(f"Stopped. {_HOW_TO_RESUME}") from None
    finally:
        say(f"Summarised {tally['written']:,} of {counted(len(sessions), 'session')}.")
    if tally.total() < len(sessions):
        raise CliError(
            f"Stopped after {missing_summaries.FAILURES_BEFORE_STOPPING} failures in a row. "
            f"Check {headless.program}'s login and quota. {_HOW_TO_RESUME}"
        )
    if tally["failed"]:
        raise CliError(f"{counted(tally['failed'], 'session')} failed. {_HOW_TO_RESUME}")
