"""Copilot CLI's event log."""

import re

from kapacitor.contract.uploads import is_id
from kapacitor_server.text.clean import label
from kapacitor_server.transcripts.answers import answers_in
from kapacitor_server.transcripts.model import MAIN, ModelCall, Record
from kapacitor_server.transcripts.reader import Reader, UnknownRecord
from kapacitor_server.transcripts.records import as_count, as_record, as_records, as_text, as_time, embedded_json
from kapacitor_server.transcripts.tool_calls import render_fields

_BOOKKEEPING = (
    *("session.", "assistant.", "tool.", "hook.", "system.", "subagent.", "skill.", "permission.", "abort"),
    *("user_input.", "elicitation.", "external_tool.", "exit_plan_mode.", "pending_messages.", "command.", "mcp."),
)
_OTHER_SENDERS = ("agent", "system", "hook", "autopilot")
_NOTICES = ("<system_notification>", "<system_reminder>")
_SHELL_TOOL = re.compile("bash|shell")
_FAILED_COMMAND = re.compile(r"<[^<>\n]*(?:exited|completed) with exit code -?[1-9]\d*>\s*\Z")
_MAX_TOKENS_IN_A_RUN = 2**36


class CopilotReader(Reader):
    title = "Copilot CLI"

    def read_record(self, record: Record) -> None:
        kind = as_text(record.get("type"))
        data = as_record(record.get("data"))
        self.at = as_time(record.get("timestamp"))
        if not self.first_time(as_text(record.get("id"))):
            return
        subagent = self._subagent_of(record, data)
        if not subagent:
            self._read_event(kind, data)
            self._meter_event(kind, record)
            return
        starting_call = self.pending_call(as_text(data.get("toolCallId"))) if kind == "subagent.started" else None
        self.agent_id = subagent
        try:
            if starting_call:
                self.output.started_by = starting_call.index
            self._read_event(kind, data)
            self._meter_event(kind, record)
        finally:
            self.agent_id = MAIN

    def _subagent_of(self, record: Record, data: Record) -> str:
        """A subagent's records are in its parent's file. Older versions mark them only with the call that began it."""
        subagent = as_text(record.get("agentId")) or as_text(data.get("parentToolCallId"))
        if not subagent or self.agent_id != MAIN:
            return ""
        # A result goes where its call went, and release 0.1.0 put every call in the main stream.
        if record.get("type") == "tool.execution_complete" and self.pending_call(as_text(data.get("toolCallId"))):
            return ""
        return subagent if is_id(subagent) else self.digest(subagent)

    def _read_event(self, kind: str, data: Record) -> None:
        match kind:
            case "session.start" | "session.resume":
                context = as_record(data.get("context"))
                self.locate(as_text(context.get("cwd")), as_text(context.get("branch")))
            case "user.message":
                self._read_user_role(as_text(data.get("source")), as_text(data.get("content")))
            case "assistant.message":
                model = as_text(data.get("model"))
                self.say("thinking", as_text(data.get("reasoningText")), model)
                self.say("assistant", as_text(data.get("content")), model)
                for call in as_records(data.get("toolRequests")):
                    arguments = embedded_json(call.get("arguments"))
                    self.call(as_text(call.get("toolCallId")), as_text(call.get("name")), arguments, model)
                self.count_usage(0, as_count(data.get("outputTokens")))
            case "tool.execution_complete":
                self._read_result(data)
            case "session.compaction_complete":
                self.say("system", as_text(data.get("summaryContent")))
            case "hook.end":
                self.note_injected(render_fields(data))
            case _ if not kind.startswith(_BOOKKEEPING):
                raise UnknownRecord(kind)

    def _meter_event(self, kind: str, record: Record) -> None:
        """A reply states only its output. The rest comes when the program exits, as each model's sums for that run."""
        data = as_record(record.get("data"))
        identity = as_text(record.get("id")) or self.place_in_session
        match kind:
            case "session.start" | "session.resume" | "session.model_change":
                chosen = as_text(data.get("newModel")) or as_text(data.get("selectedModel"))
                self.notes["model"] = label(chosen, 80) or self.notes.get("model")
            case "assistant.message" if output := as_count(data.get("outputTokens")):
                self.notes["replies_state_output"] = True
                model = as_text(data.get("model")) or self.notes.get("model")
                self.meter(identity, ModelCall(output_tokens=output, model=model))
            case "session.shutdown":
                has_output = self.notes.pop("replies_state_output", False)
                for model, metrics in as_record(data.get("modelMetrics")).items():
                    self.meter(f"{identity} {model}", _sum_of_run(model, as_record(metrics), has_output))

    def _read_user_role(self, source: str, text: str) -> None:
        if source.startswith("skill"):
            return
        is_from_elsewhere = source.startswith(_OTHER_SENDERS) or text.lstrip().startswith(_NOTICES)
        if is_from_elsewhere and self.agent_id == MAIN:
            self.say("system", text)
        else:
            self.prompt(text)

    def _read_result(self, data: Record) -> None:
        call_id = as_text(data.get("toolCallId"))
        call = self.pending_call(call_id)
        tool = call.tool if call else ""
        result = data.get("result") or data.get("error")
        output = as_text(as_record(result).get("content")) or render_fields(result)
        # Copilot reports success for a shell command that ran, whatever its exit code.
        may_be_command = call is None or bool(call.command or _SHELL_TOOL.search(tool))
        command_failed = may_be_command and bool(_FAILED_COMMAND.search(output[-200:]))
        self.result(call_id, output, failed=data.get("success") is False or command_failed)
        self.prompt(answers_in(tool, output))


def _sum_of_run(model: str, metrics: Record, output_is_counted: bool) -> ModelCall:
    """Its input includes what was read from the cache and written to it."""
    usage = as_record(metrics.get("usage"))
    whole_input, output, reads, writes = (
        as_count(usage.get(name), below=_MAX_TOKENS_IN_A_RUN)
        for name in ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
    )
    return ModelCall(
        input_tokens=max(whole_input - reads - writes, 0),
        output_tokens=0 if output_is_counted else output,
        cache_read_tokens=reads,
        cache_write_tokens=writes,
        requests=as_count(as_record(metrics.get("requests")).get("count")) or 1,
        model=model,
    )
