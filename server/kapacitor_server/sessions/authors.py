"""Finds the members that an `author` filter means."""

from rapidfuzz import fuzz

from kapacitor_server.db.pool import Tx
from kapacitor_server.identity.members import StoredMember, all_members
from kapacitor_server.text.tokens import fold

# Each kind of match outranks those below it. A fuzzy match scores up to 100.
_IS_USERNAME, _IS_A_NAME, _STARTS_A_NAME, _IS_INSIDE_A_NAME = 500, 400, 300, 200
_LEAST_FUZZY_SCORE = 75


async def matching_authors(tx: Tx, name: str | None, github_id: int | None) -> list[StoredMember]:
    """All members are candidates, whether or not they have sessions, so the answer reveals none."""
    members = await all_members(tx)
    if github_id is not None:
        return [member for member in members if member.github_id == github_id]
    wanted = fold(name or "").lower().removeprefix("@")
    scores = [_name_score(wanted, member) for member in members]
    best = max([*scores, _LEAST_FUZZY_SCORE])
    return [member for member, score in zip(members, scores, strict=True) if score == best]


def _name_score(wanted: str, member: StoredMember) -> float:
    display_name = fold(member.display_name).lower()
    names = [member.username, display_name, *display_name.split()]
    if wanted == member.username:
        return _IS_USERNAME
    if wanted in names:
        return _IS_A_NAME
    if any(name.startswith(wanted) for name in names):
        return _STARTS_A_NAME
    if len(wanted) > 2 and any(wanted in name for name in names):
        return _IS_INSIDE_A_NAME
    return max(fuzz.ratio(wanted, name) for name in names)
