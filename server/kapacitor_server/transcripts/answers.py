"""The person's own words in the result of a tool that asked them a question."""

import re

from kapacitor_server.transcripts.records import as_record, content_text, embedded_json

_QUESTION_TOOLS = frozenset({"ask_user", "request_user_input", "question"})
_COPILOT_OPENING = re.compile(r"User (?:responded|selected|answered): ?")
_OPENCODE_OPENING = "User has answered your questions: "
_OPENCODE_ANSWER = re.compile(r'(?s)"="(.*?)(?:", "|"\. You can now continue|"?\Z)')


def answers_in(tool: str, output: str) -> str:
    """Empty if the tool asks no questions, or if the person gave no answer."""
    if tool not in _QUESTION_TOOLS:
        return ""
    if opening := _COPILOT_OPENING.match(output):
        return output[opening.end() :]
    if output.startswith(_OPENCODE_OPENING):
        return "\n".join(answer for answer in _OPENCODE_ANSWER.findall(output) if answer != "Unanswered")
    # Gemini CLI maps each question to its answer, and Codex to an object with a list of them.
    by_question = as_record(as_record(embedded_json(output)).get("answers"))
    return "\n".join(content_text(as_record(answer).get("answers", answer)) for answer in by_question.values())
