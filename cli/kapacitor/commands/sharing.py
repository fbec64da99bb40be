"""`share`, `unshare`, `hide`, `unhide` and `delete`. They act where the session is, whichever profile is active."""

from collections.abc import Callable
from typing import Any

import click

from kapacitor.capture.destinations import is_current
from kapacitor.capture.erasing import erase, erase_stored, forks_at
from kapacitor.capture.whereabouts import Miss, Place, Whereabouts, locate, own_address
from kapacitor.commands.common import optional_session, session_or_current
from kapacitor.commands.copies import report_misses, say_fork_holds_parent, say_forks_keep_text
from kapacitor.commands.output import json_option, print_json, say, warn
from kapacitor.commands.sharing_many import Many, change_many, many_options
from kapacitor.errors import CliError, NothingFound, Refused

Sharing = dict[str, Any]

_users = click.option("--with", "users", metavar="USER", multiple=True, help="A member. May be repeated.")
_groups = click.option("--group", "groups", metavar="G", multiple=True, help="A group. May be repeated.")
_org = click.option("--org", is_flag=True, help="The organisation: everyone in your tenant.")


def _audience(sharing: Sharing) -> str | None:
    """Who the session is shared with, or None if it is private."""
    if sharing["visibility"] == "org":
        return "everyone in your organisation"
    others = [*sharing["users"], *(f"the group {slug}" for slug in sharing["groups"])]
    return ", ".join(["you", *others]) if others else None


def _describe(place: Place, sharing: Sharing) -> None:
    audience = _audience(sharing)
    copies = sharing.get("copies", {})  # a 0.1.0 server does not say
    if sharing["hidden"] and audience:
        say(f"Hidden: only its owner can see it. Unhiding shows it to {audience}.")
    elif sharing["hidden"]:
        say("Hidden: only its owner can see it.")
    elif audience:
        say(f"Visible to {audience}: {place.client.server_url}/sessions/{sharing['session_id']}")
        say_fork_holds_parent(copies)
        if sharing["used_recall"]:
            say("This session used recall, so the agent's replies may paraphrase other sessions.")
    else:
        say("Private: only you can see it.")
    if sharing["hidden"] or sharing["visibility"] != "org":
        say_forks_keep_text(copies.get("forks", []))


def _needs_naming(found: Whereabouts, place: Place) -> bool:
    return len(found.stored) > 1 or bool(found.missed) or not is_current(place.destination)


def _report(found: Whereabouts, results: list[tuple[Place, Sharing]], as_json: bool) -> None:
    if as_json and results:
        (_, first), *others = results
        elsewhere = [place.destination._asdict() | sharing for place, sharing in others]
        print_json(first | {"elsewhere": elsewhere} if elsewhere else first)
        return
    for place, sharing in results:
        if place.owner:
            say(f"This is {place.owner}'s session.")
        elif _needs_naming(found, place):
            say(f"On {place.destination}:")
        _describe(place, sharing)


def _places_to_change(found: Whereabouts) -> list[Place]:
    """The id of a session of this machine, or of one that the caller has deleted, never stands for a teammate's."""
    if found.teammates and not found.stored and not found.is_local and not found.own_is_deleted:
        return [found.teammates]
    return found.stored


def _nothing_stored(found: Whereabouts) -> CliError:
    if place := found.teammates:
        return NothingFound(f"You have no stored session with that id. For {place.owner}'s, give {place.address}")
    return found.not_found or NothingFound("No session with that id is stored.")


def _change_each(
    found: Whereabouts, change: Callable[[Place], Sharing], as_json: bool, done: str, if_awaited: str | None = None
) -> None:
    """A place that fails does not hold up the others.

    `if_awaited` is given for a change that a server keeps for a session that is yet to arrive, and says so.
    """
    places = _places_to_change(found)
    results: list[tuple[Place, Sharing]] = []
    misses = list(found.missed)
    for place in places:
        try:
            results.append((place, change(place)))
        except CliError as error:
            if len(places) == 1 and not misses:
                raise
            misses.append(Miss(place.destination, error))
    _report(found, results, as_json)
    # A session with no record is awaited only by a guess, which finding it stored has disproved.
    awaited = found.awaited if if_awaited and (found.has_record or not places) else []
    for place in awaited:
        try:
            _change_beforehand(place, change)
        except CliError as error:
            misses.append(Miss(place.destination, error))
        else:
            if found.is_local:
                tell = warn if as_json and results else say
                tell(f"That session is not uploaded to {place.destination} yet. It {if_awaited} when it arrives.")
    report_misses(found, misses, done)
    if not places and not (awaited and found.is_local):
        raise _nothing_stored(found)


def _change_beforehand(place: Place, change: Callable[[Place], Sharing]) -> None:
    address = own_address(place.client, place.address)
    if address is None:
        raise CliError("A teammate's session has that id. Upload yours first, or upgrade the server.")
    try:
        change(place._replace(address=address))
    except Refused as refusal:
        if refusal.code != "not_found":  # the server answers so, and keeps the decision
            raise


def _put(place: Place, setting: str, value: object) -> Sharing:
    sharing: Sharing = place.client.request("PUT", place.path(setting), {setting: value})
    return sharing


def _change_shares(place: Place, method: str, users: tuple[str, ...], groups: tuple[str, ...]) -> None:
    for kind, names in (("users", users), ("groups", groups)):
        for name in names:
            place.client.request(method, place.path("shares", kind, name))


def _sharing_at(place: Place) -> Sharing:
    sharing: Sharing = place.client.get(place.path("shares"))
    return sharing


def _place_to_widen(found: Whereabouts) -> Place | None:
    """Names, and "everyone", mean other people in each tenant. So a session is shared in one place at a time."""
    places = _places_to_change(found)
    if places and is_current(places[0].destination):
        return places[0]
    if len(places) > 1 or (places and found.missed):
        destinations = [place.destination for place in places] + [miss.destination for miss in found.missed]
        where = " and ".join(map(str, destinations))
        raise CliError(f"That session may be on {where}. Choose one with: kapacitor --profile NAME share …")
    return places[0] if places else None


@click.command()
@optional_session
@_users
@_groups
@_org
@many_options
@click.option(
    "--include-private", is_flag=True, help="Of many, also those you made private one by one, and their forks."
)
@json_option
def share(
    session_id: str | None,
    users: tuple[str, ...],
    groups: tuple[str, ...],
    org: bool,
    many: Many | None,
    include_private: bool,
    as_json: bool,
) -> None:
    """Let others see a session, or many. With no option, show who can.

    \b
    kapacitor share 1a2b3c4d --with ada --group backend
    kapacitor share --repo acme/shop --since 3m --org
    """
    if many:
        if not (users or groups or org):
            raise CliError("Say whom to share them with: --with USER, --group G or --org.")
        change_many(many, "share", as_json, users=users, groups=groups, org=org, include_private=include_private)
        return
    found = locate(session_or_current(session_id))
    widened = _place_to_widen(found) if users or groups or org else None

    def change(place: Place) -> Sharing:
        if place == widened:
            _change_shares(place, "PUT", users, groups)
            if org:
                _put(place, "visibility", "org")
        return _sharing_at(place)

    if widened:  # it is the only place that matters, so the others' outages are no failure
        found.missed.clear()
    _change_each(found, change, as_json, "shared" if users or groups or org else "looked up")


@click.command()
@optional_session
@_users
@_groups
@_org
@many_options
@json_option
def unshare(
    session_id: str | None, users: tuple[str, ...], groups: tuple[str, ...], org: bool, many: Many | None, as_json: bool
) -> None:
    """Take shares back. With nobody named, make the session private."""
    if many:
        change_many(many, "unshare", as_json, users=users, groups=groups, org=org)
        return
    found = locate(session_or_current(session_id))

    def take_back(place: Place) -> Sharing:
        _change_shares(place, "DELETE", users, groups)
        sharing = _sharing_at(place)
        if not org:
            return sharing
        return _put(place, "visibility", "shared" if sharing["users"] or sharing["groups"] else "private")

    if users or groups or org:
        _change_each(found, take_back, as_json, "unshared")
    else:
        _change_each(found, lambda place: _put(place, "visibility", "private"), as_json, "unshared", "will be private")


@click.command()
@optional_session
@many_options
@json_option
def hide(session_id: str | None, many: Many | None, as_json: bool) -> None:
    """Show a session to you alone, keeping its shares for later."""
    if many:
        change_many(many, "hide", as_json)
        return
    found = locate(session_or_current(session_id))
    _change_each(found, lambda place: _put(place, "hidden", True), as_json, "hidden", "will be hidden")


@click.command()
@optional_session
@many_options
@json_option
def unhide(session_id: str | None, many: Many | None, as_json: bool) -> None:
    """Bring back a hidden session's shares."""
    if many:
        change_many(many, "unhide", as_json)
        return
    found = locate(session_or_current(session_id))
    _change_each(found, lambda place: _put(place, "hidden", False), as_json, "unhidden", "will not be hidden")


@click.command()
@click.argument("session_id", metavar="ID")
@click.option("--yes", "-y", is_flag=True, help="Confirm the action without prompting.")
def delete(session_id: str, yes: bool) -> None:
    """Erase a session from every server that has it. It is never uploaded again."""
    found = locate(session_id)
    places = _places_to_change(found)
    misses = list(found.missed)
    awaited = found.awaited if found.has_record or not places else []
    if not yes and (places or awaited):
        _confirm_erasure(places, awaited)
    for place in [*places, *awaited]:
        try:
            if place in places:
                _erase_and_report(found, place)
            else:
                erase(place.client, place.address)
        except CliError as error:
            misses.append(Miss(place.destination, error))
    report_misses(found, misses, "erased")
    if not places:
        raise _nothing_stored(found)


def _confirm_erasure(stored: list[Place], awaited: list[Place]) -> None:
    for place in stored:
        say_forks_keep_text(forks_at(place))
    whose = f"{stored[0].owner}'s" if stored and stored[0].owner else "this"
    where = " and ".join(str(place.destination) for place in [*stored, *awaited])
    click.confirm(f"Erase {whose} session from {where} for good?", abort=True)


def _erase_and_report(found: Whereabouts, place: Place) -> None:
    forks = erase_stored(place)
    if place.owner:
        say(f"Erased {place.owner}'s session.")
    else:
        say(f"Erased from {place.destination}." if _needs_naming(found, place) else "Erased.")
    say_forks_keep_text(forks)
