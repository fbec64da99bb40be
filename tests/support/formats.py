"""Builds the records of agents other than Claude Code, and reads them as the server does."""

import msgspec

from kapacitor_server.transcripts import decode_batch, read_batch
from tests.support.transcripts import as_lines


def codex_header(thread_id, at="2026-04-01T08:00:00Z", **fields):
    return {"timestamp": at, "type": "session_meta", "payload": {"id": thread_id, "cwd": "/gone/aviary", **fields}}


def codex_event(kind, at="2026-04-01T08:00:00Z", **fields):
    return {"timestamp": at, "type": "event_msg", "payload": {"type": kind, **fields}}


def codex_turn(prompt, reply, tokens=0, total=0, at="2026-04-01T08:00:00Z"):
    info = {"total_token_usage": {"total_tokens": total}, "last_token_usage": {"input_tokens": tokens}}
    speech = [codex_event("user_message", at, message=prompt), codex_event("agent_message", at, message=reply)]
    return [*speech, codex_event("token_count", at, info=info)]


def cursor_record(role, *blocks):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"role": role, "message": {"content": content}}


def gemini_messages(*texts, ids="m"):
    """They alternate between the person and the agent."""
    kinds = ("user", "gemini")
    return [{"id": f"{ids}{n}", "type": kinds[n % 2], "content": text} for n, text in enumerate(texts)]


def write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(line + b"\n" for line in as_lines(records)))
    return path


def read_streams(provider, records, agent_id=""):
    """Each stream's events, having checked that none is set aside and that a line at a time gives the same."""
    lines = as_lines(records)
    whole = _read_batches(provider, agent_id, [lines])
    assert _read_batches(provider, agent_id, [[line] for line in lines]) == whole
    return whole


def _read_batches(provider, agent_id, batches):
    state, streams = None, {}
    for lines in batches:
        batch = decode_batch(read_batch(provider, "session", agent_id, state, None, lines))
        assert batch.strays == []
        state = msgspec.msgpack.encode(batch.state)
        for name, stream in batch.streams.items():
            events = streams.setdefault(name, [])
            events += stream.events
            for usage in stream.usage:
                events[usage.event_index].input_tokens += usage.input_tokens
    return streams


def spoken(provider, records, agent_id=""):
    return [(event.kind, event.text) for event in read_streams(provider, records, agent_id)[agent_id]]
