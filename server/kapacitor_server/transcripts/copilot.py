"""Copilot CLI's event log."""

from kapacitor_server.transcripts.model import Record
from kapacitor_server.transcripts.reader import Reader, UnknownRecord
from kapacitor_server.transcripts.records import as_count, as_record, as_records, as_text, as_time, embedded_json
from kapacitor_server.transcripts.tool_calls import render_fields

_BOOKKEEPING = ("session.", "assistant.", "tool.", "hook.", "system.", "subagent.", "skill.", "permission.", "abort")


class CopilotReader(Reader):
    title = "Copilot CLI"

    def read_record(self, record: Record) -> None:
        kind = as_text(record.get("type"))
        data = as_record(record.get("data"))
        self.at = as_time(record.get("timestamp"))
        if not self.first_time(as_text(record.get("id"))):
            return
        match kind:
            case "session.start" | "session.resume":
                context = as_record(data.get("context"))
                self.locate(as_text(context.get("cwd")), as_text(context.get("branch")))
            case "user.message":
                if not as_text(data.get("source")).startswith("skill"):
                    self.prompt(as_text(data.get("content")))
            case "assistant.message":
                model = as_text(data.get("model"))
                self.say("thinking", as_text(data.get("reasoningText")), model)
                self.say("assistant", as_text(data.get("content")), model)
                for call in as_records(data.get("toolRequests")):
                    arguments = embedded_json(call.get("arguments"))
                    self.call(as_text(call.get("toolCallId")), as_text(call.get("name")), arguments, model)
                self.count_usage(0, as_count(data.get("outputTokens")))
            case "tool.execution_complete":
                result = data.get("result") or data.get("error")
                output = as_text(as_record(result).get("content")) or render_fields(result)
                self.result(as_text(data.get("toolCallId")), output, failed=data.get("success") is False)
            case "session.compaction_complete":
                self.say("system", as_text(data.get("summaryContent")))
            case "hook.end":
                self.note_injected(render_fields(data))
            case _ if not kind.startswith(_BOOKKEEPING):
                raise UnknownRecord(kind)
