"""`history`: the sessions that edited a file under any of its names, or that wrote some of its lines."""

from datetime import datetime
from typing import Any

from kapacitor.code.blame import blame
from kapacitor.code.blame_renames import earlier_names
from kapacitor.code.blame_target import BadLines, Target, parse_target, read_file
from kapacitor.code.site import Site
from kapacitor.errors import CliError, NotLoggedIn, Refused, Unreachable
from kapacitor.local.checkout import path_from_root

MOST_SESSIONS = 500
"""What the server gives at most, of sessions and of each one's edits."""
_USUAL_ITEMS_OF_A_KIND = 3


def code_history(site: Site, given: str | None, symbol: str | None, repo: str | None, limit: int) -> dict[str, Any]:
    if not given:
        return _file_history(site, {"symbol": symbol, "repo": repo, "limit": limit})
    target = parse_target(site, given)
    path = path_from_root(target.path)
    earlier_paths = _earlier_paths(site, target, path, repo)
    query = {"path": path, "earlier_paths": earlier_paths, "symbol": symbol, "repo": repo, "limit": limit}
    if not target.lines:
        return _file_history(site, query)
    try:
        blamed = blame(site, target, repo)
    except (BadLines, NotLoggedIn, Unreachable):
        raise
    except CliError as error:
        notes = [str(error)]
    else:
        if blamed["sessions"]:
            return _history_of_lines(site, blamed, query)
        notes = blamed["notes"]
    found = _file_history(site, query)
    return found | {"notes": [*notes, "This is the history of the whole file instead.", *found.get("notes", ())]}


def _earlier_paths(site: Site, target: Target, path: str, repo: str | None) -> list[str]:
    is_of_this_repo = not repo or (site.checkout.repo and site.checkout.repo.slug.lower() == repo.lower())
    if not is_of_this_repo:
        return []
    try:
        file = read_file(site, target.path)
        # The first differs from the path only behind a symlink.
        names = [file.path, *earlier_names(site.root, file.path, file.lines)]
    except CliError:  # a history needs neither a checkout nor the file
        return []
    return [name for name in names if name != path]


def _file_history(site: Site, query: dict[str, Any]) -> dict[str, Any]:
    try:
        found: dict[str, Any] = site.client.get("/api/history", **query)
    except Refused as refusal:
        if not (query.get("earlier_paths") and "earlier_paths" in str(refusal)):
            raise
        note = "The server is too old to follow renames, so edits under earlier names are left out."
        return _file_history(site, query | {"earlier_paths": None}) | {"notes": [note]}
    return found


def _history_of_lines(site: Site, blamed: dict[str, Any], query: dict[str, Any]) -> dict[str, Any]:
    of_the_file = _file_history(site, query | {"limit": MOST_SESSIONS, "each": MOST_SESSIONS})
    editors = {session["session_id"]: session for session in of_the_file["sessions"]}
    sessions = [
        _editing(writer, blamed, editors.get(writer["session_id"], {}))
        for writer in blamed["sessions"]
        if writer["session_id"] in editors or not query["symbol"]
    ]
    sessions.sort(key=lambda session: datetime.fromisoformat(session["edited_at"]), reverse=True)
    shown = sessions[: query["limit"]]
    about_the_answer = {name: blamed[name] for name in ("repo", "notes", "index_pending")}
    return {"sessions": shown, "total_sessions": len(sessions), **about_the_answer}


def _editing(writer: dict[str, Any], blamed: dict[str, Any], in_file_history: dict[str, Any]) -> dict[str, Any]:
    """A session as the file's history gives it, but with only the edits that wrote the lines.

    That history lacks a session which wrote them under a name that git never saw.
    """
    ranges = [each for each in blamed["ranges"] if each["session_id"] == writer["session_id"]]
    ranges.sort(key=lambda each: datetime.fromisoformat(each["date"]), reverse=True)
    known = {(edit.get("agent_id"), edit["event_index"]): edit for edit in in_file_history.get("edits", ())}
    edits = []
    for agent_id, event_index in dict.fromkeys((each["agent_id"], each["event_index"]) for each in ranges):
        bare = {"event_index": event_index, "subject": blamed["path"]} | ({"agent_id": agent_id} if agent_id else {})
        edits.append(known.get((agent_id, event_index), bare))
    editing = {name: writer[name] for name in ("session_id", "title", "owner", "branch")}
    editing |= {"edited_at": ranges[0]["date"], "edit_count": len(edits), "edits": edits}
    for kind in ("commits", "reverts", "failing_tests"):
        if kind in in_file_history:
            editing[kind] = in_file_history[kind][:_USUAL_ITEMS_OF_A_KIND]
    return editing
