"""`share`, `unshare`, `hide`, `unhide` and `delete`."""

from typing import Any

import click

from kapacitor.capture.session_ids import is_on_this_machine
from kapacitor.commands.common import optional_session, session_or_current
from kapacitor.commands.output import json_option, print_json, say
from kapacitor.errors import Refused
from kapacitor.remote.client import Client, path_of

_users = click.option("--with", "users", metavar="USER", multiple=True, help="A member. May be repeated.")
_groups = click.option("--group", "groups", metavar="G", multiple=True, help="A group. May be repeated.")
_org = click.option("--org", is_flag=True, help="Everyone in your tenant.")


def _audience(sharing: dict[str, Any]) -> str | None:
    """Who the session is shared with, or None if it is private."""
    if sharing["visibility"] == "org":
        return "everyone in your tenant"
    others = [*sharing["users"], *(f"the group {slug}" for slug in sharing["groups"])]
    return ", ".join(["you", *others]) if others else None


def _report(client: Client, sharing: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(sharing)
        return
    audience = _audience(sharing)
    if sharing["hidden"] and audience:
        say(f"Hidden: only its owner can see it. Unhiding shows it to {audience}.")
    elif sharing["hidden"]:
        say("Hidden: only its owner can see it.")
    elif audience:
        say(f"Visible to {audience}: {client.server_url}/sessions/{sharing['session_id']}")
        if sharing["used_recall"]:
            say("This session used recall, so the agent's replies may paraphrase other sessions.")
    else:
        say("Private: only you can see it.")


def _change_shares(
    client: Client, method: str, session_id: str, users: tuple[str, ...], groups: tuple[str, ...]
) -> None:
    for kind, names in (("users", users), ("groups", groups)):
        for name in names:
            client.request(method, path_of("sessions", session_id, "shares", kind, name))


@click.command()
@optional_session
@_users
@_groups
@_org
@json_option
def share(session_id: str | None, users: tuple[str, ...], groups: tuple[str, ...], org: bool, as_json: bool) -> None:
    """Let others see a session. With no option, show who can.

    \b
    kapacitor share 1a2b3c4d --with ada --group backend
    """
    client, session_id = Client(), session_or_current(session_id)
    _change_shares(client, "PUT", session_id, users, groups)
    if org:
        client.request("PUT", path_of("sessions", session_id, "visibility"), {"visibility": "org"})
    _report(client, client.get(path_of("sessions", session_id, "shares")), as_json)


@click.command()
@optional_session
@_users
@_groups
@_org
@json_option
def unshare(session_id: str | None, users: tuple[str, ...], groups: tuple[str, ...], org: bool, as_json: bool) -> None:
    """Take shares back. With no option, make the session private."""
    client, session_id = Client(), session_or_current(session_id)
    _change_shares(client, "DELETE", session_id, users, groups)
    sharing = client.get(path_of("sessions", session_id, "shares"))
    if org or not (users or groups):
        keeps_named_shares = org and (sharing["users"] or sharing["groups"])
        narrower = "shared" if keeps_named_shares else "private"
        sharing = client.request("PUT", path_of("sessions", session_id, "visibility"), {"visibility": narrower})
    _report(client, sharing, as_json)


def _set_hidden(session_id: str, hidden: bool, as_json: bool) -> None:
    client = Client()
    try:
        sharing = client.request("PUT", path_of("sessions", session_id, "hidden"), {"hidden": hidden})
    except Refused as refusal:
        if refusal.status != 404 or not is_on_this_machine(session_id):
            raise
        will = "will be" if hidden else "will not be"
        say(f"That session is not uploaded yet. It {will} hidden when it arrives.")
    else:
        _report(client, sharing, as_json)


@click.command()
@optional_session
@json_option
def hide(session_id: str | None, as_json: bool) -> None:
    """Show a session to you alone, keeping its shares for later."""
    _set_hidden(session_or_current(session_id), True, as_json)


@click.command()
@optional_session
@json_option
def unhide(session_id: str | None, as_json: bool) -> None:
    """Bring back a hidden session's shares."""
    _set_hidden(session_or_current(session_id), False, as_json)


@click.command()
@click.argument("session_id", metavar="ID")
@click.confirmation_option("--yes", "-y", prompt="Erase this session from the server for good?")
def delete(session_id: str) -> None:
    """Erase a session from the server. It is never uploaded again."""
    Client().request("DELETE", path_of("sessions", session_id))
    say("Erased.")
