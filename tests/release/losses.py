"""Compares a release's answer with the working tree's, so that an addition passes and a loss fails."""

import re
from dataclasses import dataclass

# A later release may word these better, as long as it still names the same files and commands.
_REWORDABLE_FIELDS = {"summary_text", "summary"}
# These change by themselves between two readings.
_VOLATILE_FIELDS = {"last_used_at", "embeddings_pending"}


@dataclass(frozen=True)
class Rewordable:
    """Text that the server puts together, where it stands in a field that also holds people's own words."""

    text: str


def assert_nothing_lost(released, current):
    assert released, "The release gave no answer to compare with."
    found = list(losses(released, current))
    assert not found, "\n".join([f"{len(found)} losses, starting with:", *found[:20]])


def losses(released, current, path=""):
    """An object may gain keys, and a set members. A list may not gain items, as that could be a leak or a duplicate."""
    if isinstance(released, dict) and isinstance(current, dict):
        yield from _losses_of_fields(released, current, path)
    elif isinstance(released, list) and isinstance(current, list):
        yield from _losses_of_items(released, current, path)
    elif isinstance(released, set) and isinstance(current, set):
        yield from (f"{path}: {member} is gone" for member in released - current)
    elif isinstance(released, Rewordable) and isinstance(current, Rewordable):
        yield from _losses_of_prose(released.text, current.text, path)
    elif released != current:
        yield f"{path}: was {released!r:.200}, is {current!r:.200}"


def _losses_of_fields(released, current, path):
    for name, value in released.items():
        if name not in current:
            yield f"{path}/{name} is gone"
        elif name in _REWORDABLE_FIELDS and isinstance(value, str):
            yield from _losses_of_prose(value, current[name], f"{path}/{name}")
        elif name not in _VOLATILE_FIELDS:
            yield from losses(value, current[name], f"{path}/{name}")


def _losses_of_items(released, current, path):
    if len(released) != len(current):
        yield f"{path}: had {len(released)} items, has {len(current)}"
        return
    for position, (released_item, current_item) in enumerate(zip(released, current, strict=True)):
        yield from losses(released_item, current_item, f"{path}[{position}]")


def _losses_of_prose(released, current, path):
    if not isinstance(current, str) or (released and not current):
        yield f"{path}: was text, is {current!r:.200}"
        return
    for name in re.findall(r"`([^`\n]+)`", released):
        if name not in current:
            yield f"{path}: no longer names {name}"
