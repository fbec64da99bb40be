"""What commands say about a session's text being in several places: in forks, and on several servers."""

from typing import Any

from kapacitor.capture.whereabouts import Miss, Whereabouts
from kapacitor.commands.output import say, warn
from kapacitor.errors import CliError

_STATES = {"org": "visible to everyone in your organisation"}


def _named(related: dict[str, Any]) -> str:
    return f"{related['session_id']} ({_STATES.get(related['visibility'], related['visibility'])})"


def say_forks_keep_text(forks: list[dict[str, Any]]) -> None:
    for fork in forks:
        say(f"The fork {_named(fork)} keeps a copy of its text.")


def say_fork_holds_parent(copies: dict[str, Any]) -> None:
    if copies.get("is_fork"):
        parent = _named(copies["parent"]) if copies["parent"] else "a session that is not stored there"
        say(f"This fork holds a copy of the text of {parent}. Whoever sees the fork can read that text.")


def report_misses(found: Whereabouts, misses: list[Miss], done: str) -> None:
    """Fails if the session may well be in a place that was missed, and otherwise only warns."""
    lines = [
        f"Not {done} on {miss.destination}: {miss.error}"
        if miss.is_expected
        else f"Could not check whether {miss.destination} has it too: {miss.error}"
        for miss in misses
    ]
    was_found = found.stored or found.teammates
    may_be_anywhere = not found.has_record and (found.is_local or not was_found)
    if any(miss.is_expected or may_be_anywhere for miss in misses):
        raise CliError("\n".join(lines))
    for line in lines:
        warn(line)
