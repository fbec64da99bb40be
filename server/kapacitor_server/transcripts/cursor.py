"""Cursor's agent transcripts: a role and content blocks on each line, with no times."""

from kapacitor_server.transcripts.model import Record
from kapacitor_server.transcripts.reader import Reader, UnknownRecord
from kapacitor_server.transcripts.records import as_record, as_text, content_blocks, content_text
from kapacitor_server.transcripts.tags import inside


class CursorReader(Reader):
    title = "Cursor"

    def read_record(self, record: Record) -> None:
        role = record.get("role")
        content = as_record(record.get("message")).get("content")
        if role not in ("user", "assistant", "tool"):
            if record.get("type") != "turn_ended":
                raise UnknownRecord(as_text(record.get("type") or role))
            return
        for block in content_blocks(content):
            text = as_text(block.get("text"))
            match block.get("type"):
                case "text" if role == "user":
                    self.note_injected(text)
                    self.prompt(_typed_by_person(text))
                case "text":
                    self.say("assistant", text)
                case "thinking":
                    self.say("thinking", as_text(block.get("thinking")) or text)
                case "tool_use":
                    if block.get("name") == "CreatePlan":
                        self.propose_plan(as_text(as_record(block.get("input")).get("plan")))
                    self.call(as_text(block.get("id")), as_text(block.get("name")), block.get("input"))
                case "tool_result":
                    output = content_text(block.get("content"))
                    self.result(as_text(block.get("tool_use_id")), output, failed=block.get("is_error") is True)


def _typed_by_person(text: str) -> str:
    """Cursor puts the person's words in `<user_query>`, and adds context of its own in other tags."""
    if query := inside(text, "user_query"):
        return query
    is_only_context = text.lstrip().startswith("<")
    return "" if is_only_context else text
