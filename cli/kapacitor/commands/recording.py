"""`sync`, `ignore`, `disable` and `summarize`."""

from collections import Counter
from pathlib import Path

import click

from kapacitor.agents.registry import local_ids_starting
from kapacitor.capture import sending, summariser
from kapacitor.capture.privacy import listed
from kapacitor.capture.spool import waiting_jobs
from kapacitor.commands.common import optional_session, session_or_current
from kapacitor.commands.output import counted, recall_notice, say
from kapacitor.contract.uploads import id_key, is_id
from kapacitor.errors import CliError
from kapacitor.local import config
from kapacitor.local.state import editing_state
from kapacitor.remote.client import Client, path_of

_FULL_ID_LENGTH = 24


def backlog() -> Counter[str]:
    """How many sessions wait, by the reason why."""
    return Counter(
        {job.session_id: job.error or "Not tried yet. Run: kapacitor sync" for job in reversed(waiting_jobs())}.values()
    )


@click.command()
@click.option(
    "--adopt", is_flag=True, help="Send waiting sessions to your current login, whomever they were captured for."
)
def sync(adopt: bool) -> None:
    """Send what is waiting, and what hooks have missed since setup."""
    if adopt:
        sending.adopt_waiting()
    sending.scan_for_missed()
    sender = sending.Sender()
    sender.send_all()
    say(f"Sent new events of {counted(sender.sent, 'session')}.")
    if waiting := backlog():
        raise CliError(
            " ".join(f"{counted(count, 'session')} still waiting: {reason}" for reason, count in waiting.items())
        )


@click.command()
@click.argument("path", type=click.Path(path_type=Path), required=False)
@click.option("--remove", is_flag=True, help="Record there again.")
@click.option("--list", "only_list", is_flag=True, help="List the ignored folders, as with no PATH.")
def ignore(path: Path | None, remove: bool, only_list: bool) -> None:
    """Never upload sessions that run in or under a folder."""
    if path and not only_list:
        folder = str(path.expanduser().resolve())
        with editing_state(config.CONFIG_FILE) as stored:
            stored["ignored_paths"] = [other for other in listed("ignored_paths") if other != folder] + [folder] * (
                not remove
            )
        say(
            f"No longer ignoring {folder}."
            if remove
            else f"Ignoring {folder}. What is already stored stays until you delete it."
        )
    else:
        say("\n".join(listed("ignored_paths")) or "No folder is ignored.")


def _full_id(session_id: str) -> str:
    if not is_id(session_id):
        raise CliError("That is not a session id.")
    if len(id_key(session_id)) >= _FULL_ID_LENGTH:
        return session_id
    local = local_ids_starting(session_id)
    if len(local) == 1 and (len(id_key(session_id)) >= 8 or id_key(local[0]) == id_key(session_id)):
        return local[0]
    return str(Client().get(path_of("sessions", session_id, "shares"))["session_id"])


@click.command()
@optional_session
def disable(session_id: str | None) -> None:
    """Stop recording a session and erase it for good; by default the calling agent's."""
    if reason := sending.disable(_full_id(session_or_current(session_id))):
        say(f"Recording has stopped. The erasure is queued, and a later hook or 'kapacitor sync' sends it: {reason}")
    else:
        say("Recording has stopped, and nothing of the session is on the server.")


@click.command()
@optional_session
@click.option(
    "--agent",
    type=click.Choice(list(summariser.COMMANDS)),
    help="Default: the summary_agent setting, or the first found.",
)
def summarize(session_id: str | None, agent: str | None) -> None:
    """Have your own agent write a session's title and summary. This spends its quota."""
    written = summariser.summarise(Client(), session_or_current(session_id), agent)
    recall_notice()
    say(f"{written['title']}\n\n{written['summary_text']}")
