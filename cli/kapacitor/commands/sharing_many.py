"""`share`, `unshare`, `hide` and `unhide` for many of the caller's sessions: preview, ask, change and report."""

import functools
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from kapacitor.commands.common import named_repo
from kapacitor.commands.output import counted, local_time, print_json, recall_notice, say, warn
from kapacitor.contract.times import TIME_HELP, parse_time
from kapacitor.errors import CliError, NothingFound, Refused
from kapacitor.remote.client import Client

_Answer = dict[str, Any]
_Tell = Callable[[str], None]

_SESSIONS_PER_REQUEST = 2000
_STATES = {"private": "Private", "shared": "Shared", "org": "Organisation", "hidden": "Hidden"}
_DONE = {"share": "Shared", "unshare": "Unshared", "hide": "Hid", "unhide": "Unhid"}
_HINTS = {
    "hidden": "See 'kapacitor unhide'.",
    "kept_private": "To share those too, add --include-private.",
    "copies_withheld": "To share those too, add --include-private.",
    "changed": "Run this again to see them as they are now.",
}


@dataclass(frozen=True)
class Many:
    """Which sessions were asked for, and whether to ask before changing them."""

    repo: str | None
    since: str | None
    yes: bool
    dry_run: bool


def many_options(command: Any) -> Any:
    """Adds the options that choose many sessions. The command gets them as `many`, which is None for one session."""

    @functools.wraps(command)
    def with_many(
        repo: str | None, everything: bool, since: str | None, yes: bool, dry_run: bool, **others: Any
    ) -> Any:
        # An empty value, as from an unset shell variable, must be an error and never mean "all".
        wants_many = everything or repo is not None or since is not None
        if not wants_many:
            if dry_run:
                raise CliError("--dry-run needs --repo, --all or --since.")
            return command(many=None, **others)
        if others["session_id"] is not None:
            raise CliError("Give either a session id, or --repo, --all or --since.")
        slug = None if repo is None else named_repo(repo).slug
        return command(many=Many(slug, None if since is None else _instant(since), yes, dry_run), **others)

    decorated = with_many
    for option in (
        click.option("--dry-run", is_flag=True, help="List each session that would change, and change nothing."),
        click.option("--yes", "-y", is_flag=True, help="Change many sessions without asking."),
        click.option("--since", metavar="WHEN", help=f"Your sessions active since {TIME_HELP}."),
        click.option("--all", "everything", is_flag=True, help="All your sessions."),
        click.option("--repo", metavar="REPO", help="Your sessions in owner/name, or . for the current repo."),
    ):
        decorated = option(decorated)
    return decorated


def _instant(since: str) -> str:
    try:
        return parse_time(since, local=True).isoformat()
    except ValueError as error:
        raise CliError(f"--since {error}.") from None


def change_many(many: Many, action: str, as_json: bool, **audience: Any) -> None:
    """Acts on the active profile's server only."""
    client = Client()
    change = {"action": action, **audience}
    preview = _fetch_preview(client, change | {"repo": many.repo, "since": many.since})
    if not preview["changing"] and not preview["left_alone"]:
        raise NothingFound(f"None of your sessions on {client.server_url} match, so nothing was changed.")
    if many.dry_run and as_json:
        for session in preview["changing"]:
            del session["title"]  # JSON has no notice, so an agent's transcript would store the titles again
        print_json(preview)
        return
    if many.dry_run:
        recall_notice()  # the titles of private sessions must not be stored again in an agent's transcript
    tell: _Tell = warn if as_json else say
    _show_preview(tell, preview, change, client.server_url, list_each=many.dry_run)
    if many.dry_run:
        say("Dry run: nothing was changed.")
        return
    if preview["changing"] and not many.yes:
        _confirm()
    outcome = _apply(client, change, preview["changing"])
    if as_json:
        print_json(outcome | {"left_alone": preview["left_alone"] + outcome["left_alone"]})
        return
    changed = len(outcome["changed"])
    say(f"{_DONE[action]} {counted(changed, 'session')}." if changed else "Nothing was changed.")
    _show_left_alone(say, outcome["left_alone"])


def _fetch_preview(client: Client, wanted: _Answer) -> _Answer:
    try:
        preview: _Answer = client.request("POST", "/api/me/sharing/preview", wanted)
    except Refused as refusal:
        if refusal.is_of_unknown_route:
            raise CliError("This server is too old to change many sessions. Ask its operator to upgrade.") from None
        raise
    return preview


def _what_will_happen(change: _Answer) -> str:
    names = [*change.get("users", ()), *(f"the group {slug}" for slug in change.get("groups", ()))]
    audience = ", ".join([*names, "the organisation"] if change.get("org") else names)
    return {
        "share": f"will be shared with {audience}",
        "unshare": f"will no longer be shared with {audience}" if audience else "will be made private",
        "hide": "will be hidden",
        "unhide": "will be unhidden",
    }[change["action"]]


def _show_preview(tell: _Tell, preview: _Answer, change: _Answer, server_url: str, list_each: bool) -> None:
    by_repo: dict[str, list[_Answer]] = {}
    for session in preview["changing"]:
        by_repo.setdefault(session["repo"] or "(no repo)", []).append(session)
    if by_repo:
        tell(f"{counted(len(preview['changing']), 'session')} of yours on {server_url} {_what_will_happen(change)}:")
    for repo, sessions in sorted(by_repo.items()):
        states = Counter(_STATES.get(session["state"], session["state"]) for session in sessions)
        now = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
        tell(f"  {repo}: {counted(len(sessions), 'session')} (now {now})")
        if list_each:
            for session in sessions:
                tell(f"    {session['session_id']}  {local_time(session['ended_at'], '%Y-%m-%d')}  {session['title']}")
    for caution in preview["cautions"]:
        tell(caution)
    _show_left_alone(tell, preview["left_alone"])


def _show_left_alone(tell: _Tell, left_alone: list[_Answer]) -> None:
    for group in left_alone:
        hint = _HINTS.get(group["reason"], "")
        tell(f"{counted(len(group['session_ids']), 'session')} left alone: {group['explanation']}. {hint}".rstrip())


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise CliError("Nothing was changed, because there is no terminal to ask in. To go ahead, add --yes.")
    click.confirm("Go ahead?", abort=True, err=True)


def _apply(client: Client, change: _Answer, previewed: list[_Answer]) -> _Answer:
    """Names each previewed session, so that one which arrived meanwhile is not touched."""
    outcome: _Answer = {"changed": [], "left_alone": []}
    for start in range(0, len(previewed), _SESSIONS_PER_REQUEST):
        batch = previewed[start : start + _SESSIONS_PER_REQUEST]
        stamps = {session["session_id"]: session["stamp"] for session in batch}
        try:
            answer = client.request("POST", "/api/me/sharing/apply", change | {"sessions": stamps})
        except CliError as error:
            done = f"{len(outcome['changed']):,} of {counted(len(previewed), 'session')}"
            raise CliError(
                f"{error}\nThe server confirmed the change for {done}. Run this again for the rest."
            ) from None
        outcome["changed"] += answer["changed"]
        outcome["left_alone"] += answer["left_alone"]
    return outcome
