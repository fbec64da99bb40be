"""Gemini CLI chats: a change log in which a message is written again as its tool calls progress."""

import re

from kapacitor_server.transcripts.model import Kind, Record
from kapacitor_server.transcripts.reader import Reader, UnknownRecord
from kapacitor_server.transcripts.records import as_count, as_record, as_records, as_text, as_time, content_text
from kapacitor_server.transcripts.tags import inside, without
from kapacitor_server.transcripts.tool_calls import render_fields

_CANNED_REPLY = "Got it. Thanks for the additional context!"
_FAILED_COMMAND = re.compile(r"^Exit Code: [1-9]", re.M)
_WRAPPING = re.compile(r"</?untrusted_context>\n?|^Process Group PGID: \S+$", re.M)


class GeminiReader(Reader):
    title = "Gemini CLI"

    def read_record(self, record: Record) -> None:
        if "$patch" in record:
            # A patch is not applied: its removals would erase history, and its updates repeat what was read.
            self.notes["replaying"] = False
        elif "$set" in record:
            changes = as_record(record["$set"])
            self.name_session(as_text(changes.get("summary")))
            for message in as_records(changes.get("messages")):
                self._read_message(message)
        elif "sessionId" not in record and "$rewindTo" not in record:
            self._read_message(record)

    def _read_message(self, message: Record) -> None:
        self.at = as_time(message.get("timestamp"))
        kind = message.get("type")
        key = as_text(message.get("id"))
        content = message.get("content")
        if isinstance(content, list):
            content = [part for part in content if not as_record(part).get("thought")]
        whole_text = content_text(content)
        self.note_injected(whole_text)
        text = without(whole_text, "hook_context", "session_context", "loaded_context").strip()
        if kind == "user" and text.startswith("<state_snapshot>"):
            # After a compaction, the recent messages are written again under new ids.
            self.notes["replaying"] = True
            self._say_once(key, "system", inside(text, "state_snapshot"))
        elif kind == "user":
            self._say_once(key, "user", text)
        elif kind == "gemini":
            self._read_reply(message, key, text)
        elif kind == "error":
            self._say_once(key, "system", text)
        elif kind not in ("info", "warning"):
            raise UnknownRecord(as_text(kind))

    def _say_once(self, key: str, speaker: Kind, text: str, model: str = "") -> None:
        """Says `text`, unless this message has said it before or it is being replayed after a compaction."""
        if not text or not self.first_time(f"{key} {speaker} {text}"):
            return
        is_repeat = not self.first_time(f"said {speaker} {text}") or text == _CANNED_REPLY
        if is_repeat and self.notes.get("replaying"):
            return
        if speaker == "user":
            self.prompt(text)
        else:
            self.say(speaker, text, model)

    def _read_reply(self, message: Record, key: str, text: str) -> None:
        model = as_text(message.get("model"))
        for thought in as_records(message.get("thoughts")):
            subject = as_text(thought.get("subject"))
            description = as_text(thought.get("description"))
            self._say_once(key, "thinking", f"{subject}\n{description}", model)
        self._say_once(key, "assistant", text, model)
        for call in as_records(message.get("toolCalls")):
            self._read_call(call, model)
        tokens = as_record(message.get("tokens"))
        if tokens and self.first_time(f"tokens {key}"):
            cached = as_count(tokens.get("cached"))
            fresh = max(as_count(tokens.get("input")) - cached, 0)
            self.count_usage(fresh, as_count(tokens.get("output")), cached)

    def _read_call(self, call: Record, model: str) -> None:
        call_id = as_text(call.get("id"))
        name = as_text(call.get("name"))
        arguments = call.get("args")
        if name == "complete_task":  # A subagent gives its answer by calling this tool.
            answer = as_record(arguments).get("result", arguments)
            text = as_text(as_record(answer).get("response")) or render_fields(answer)
            self._say_once(call_id, "assistant", text, model)
            return
        if self.first_time(f"call {call_id}"):
            self.call(call_id, name, arguments, model)
        if call.get("status") in ("success", "error", "cancelled") and self.first_time(f"result {call_id}"):
            output = "\n".join(_response_text(part) for part in as_records(call.get("result")))
            # Gemini reports success for a shell command that ran, whatever its exit code.
            command_failed = name == "run_shell_command" and bool(_FAILED_COMMAND.search(output))
            failed = call["status"] == "error" or command_failed
            output = _WRAPPING.sub("", output).removeprefix("Output: ")
            self.result(call_id, output, failed, as_text(call.get("agentId")))


def _response_text(part: Record) -> str:
    function_response = as_record(part.get("functionResponse"))
    response = as_record(function_response.get("response"))
    return as_text(response.get("output")) or render_fields(response)
