"""Asks a server about what it stores, in a form that `losses` can compare."""

from tests.release.losses import Rewordable


def ask(person, path, /, **query):
    """Of a refusal only the status and the code are kept, as its message may be reworded."""
    response = person.http.get(f"/api{path}", params=query)
    assert response.status_code < 500, f"{path}: {response.text}"
    if response.is_success:
        return response.json()
    return {"refused": response.status_code, "error": response.json()["error"]}


def visible_session_ids(person, author):
    return sorted(person.found("", author=author, repo="all", limit=50))


def about_sessions(person, session_ids):
    return {session_id: about_session(person, session_id) for session_id in session_ids}


def about_session(person, session_id):
    path = f"/sessions/{session_id}"
    transcript = ask(person, f"{path}/transcript", chain=True)
    if "refused" in transcript:
        return transcript
    agent_ids = ["", *(subagent["agent_id"] for subagent in transcript["subagents"])]
    return {
        "transcript": transcript,
        "events": {agent_id: person.events(session_id, agent_id=agent_id) for agent_id in agent_ids},
        "recap": [_with_rewordable_summary(entry) for entry in person.get(f"{path}/recap")],
        **{part: ask(person, f"{path}/{part}") for part in ("summary", "errors", "origin", "shares")},
    }


def _with_rewordable_summary(recap_entry):
    if recap_entry["type"] == "whats_done":
        return recap_entry | {"content": Rewordable(recap_entry["content"])}
    return recap_entry


def what_is_found(person, query, **arguments):
    """Sets, as a later release may rank differently."""
    sessions = _all_hits(person, "search", query, arguments)
    events = _all_hits(person, "turns", query, arguments)
    return {
        "sessions": {hit["session_id"] for hit in sessions},
        "events": {(hit["session_id"], hit["agent_id"], hit["hit_event_index"]) for hit in events},
        "fields of a hit": {field for hit in sessions for field in hit},
    }


def _all_hits(person, route, query, arguments):
    hits = []
    offset = 0
    while offset is not None:
        page = person.get(f"/sessions/{route}", q=query, limit=50, offset=offset, **arguments)
        hits += page["hits"]
        offset = page["next_offset"]
    return hits
