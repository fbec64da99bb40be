"""Pure readers that turn each agent's transcript lines into events."""

import msgspec

from kapacitor_server.transcripts.claude import ClaudeReader
from kapacitor_server.transcripts.codex import CodexReader
from kapacitor_server.transcripts.copilot import CopilotReader
from kapacitor_server.transcripts.cursor import CursorReader
from kapacitor_server.transcripts.gemini import GeminiReader
from kapacitor_server.transcripts.model import Batch, ReaderState
from kapacitor_server.transcripts.opencode import OpenCodeReader
from kapacitor_server.transcripts.reader import Reader

READERS: dict[str, type[Reader]] = {
    "claude": ClaudeReader,
    "codex": CodexReader,
    "gemini": GeminiReader,
    "opencode": OpenCodeReader,
    "cursor": CursorReader,
    "copilot": CopilotReader,
}


def read_batch(
    provider: str,
    session_id: str,
    agent_id: str,
    state: bytes | None,
    root: str | None,
    lines: list[bytes],
    seen_earlier: bytes = b"",
) -> bytes:
    """Reads `lines` into a `Batch`, and returns it encoded for `decode_batch`.

    This may run in another process, and msgpack crosses between processes several times faster than pickle.
    """
    previous = msgspec.msgpack.decode(state, type=ReaderState) if state else None
    reader = READERS[provider](session_id, agent_id, previous, root, seen_earlier)
    return msgspec.msgpack.encode(reader.read(lines))


decode_batch = msgspec.msgpack.Decoder(Batch).decode
