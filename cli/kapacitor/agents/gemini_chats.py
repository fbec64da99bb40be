"""Sorts out the chat files of Gemini CLI that carry one session's id.

They may be copies in two formats, throwaways from resuming, later parts of the conversation, or subagents.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kapacitor.errors import CliError
from kapacitor.local.transcripts import LocalFile, last_modified, parse_record, read_json_object, text_field


@dataclass
class _Chat:
    file: LocalFile
    kind: str | None
    """Newer versions say `main` or `subagent`."""
    speech: dict[str, dict[str, Any]]
    """Its prompts and replies, by their ids."""

    @property
    def looks_like_a_task(self) -> bool:
        """A subagent is given one prompt, and may answer by calling `complete_task`."""
        prompts = [message for message in self.speech.values() if message["type"] == "user"]
        calls = json.dumps([message.get("toolCalls") for message in self.speech.values()])
        return len(prompts) <= 1 or '"name": "complete_task"' in calls


def arrange(files: list[LocalFile]) -> list[LocalFile]:
    """The session's own file, if there is one, and then its subagents'."""
    best_first = sorted(files, key=lambda file: (file.path.suffix == ".jsonl", file.path.stat().st_size), reverse=True)
    chats = _distinct([_read_chat(file) for file in best_first])
    if not chats:
        return best_first[:1]
    own: list[_Chat] = []
    subagents = []
    for chat in sorted(chats, key=lambda chat: chat.file.path.name):  # A name begins with the time.
        if _is_subagent(chat, own):
            subagents.append(replace(chat.file, agent_id=chat.file.path.stem.removeprefix("session-")))
        else:
            own.append(chat)
    return [*_as_one_file([chat.file for chat in own]), *subagents]


def _distinct(chats: list[_Chat]) -> list[_Chat]:
    """Leaves out each chat that says nothing beyond those before it."""
    known_ids: set[str] = set()
    distinct = []
    for chat in chats:
        if not known_ids.issuperset(chat.speech):
            distinct.append(chat)
            known_ids.update(chat.speech)
    return distinct


def _is_subagent(chat: _Chat, own: list[_Chat]) -> bool:
    if chat.kind:
        return chat.kind == "subagent"
    shares_messages = any(chat.speech.keys() & earlier.speech.keys() for earlier in own)
    return bool(own) and not shares_messages and chat.looks_like_a_task


def _as_one_file(files: list[LocalFile]) -> list[LocalFile]:
    if len(files) <= 1:
        return files
    last_written = max(files, key=lambda file: last_modified([file]))
    size = sum(file.size for file in files)
    return [LocalFile(last_written.path, export=partial(_joined, files), export_size=size)]


def _joined(files: list[LocalFile]) -> Iterator[bytes]:
    for file in files:
        yield from file.lines()


def _read_chat(file: LocalFile) -> _Chat:
    records: list[dict[str, Any]] = []
    with suppress(CliError):
        records += map(parse_record, file.lines())
    header = read_json_object(file.path) if file.path.suffix == ".json" else next(iter(records), {})
    speech = {}
    for message in _messages(records):
        if _is_speech(message):
            speech[text_field(message, "id") or json.dumps(message)] = message
    return _Chat(file, text_field(header, "kind"), speech)


def _messages(records: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for record in records:
        match record:
            case {"$set": {"messages": list(messages)}}:
                yield from (message for message in messages if isinstance(message, dict))
            case _:
                yield record


def _is_speech(message: dict[str, Any]) -> bool:
    if message.get("type") != "user":
        return message.get("type") == "gemini"
    content = message.get("content")
    parts = content if isinstance(content, list) else [{"text": content}]
    texts = filter(None, (text_field(part, "text") for part in parts))
    return any(not text.lstrip().startswith("<session_context>") for text in texts)
