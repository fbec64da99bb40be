"""The server's `work_context` tool, with what the checkout knows of the commits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from kapacitor.code.context import Answer, Question, context_of
from kapacitor.code.site import Site
from kapacitor.errors import CliError
from kapacitor.mcp.local_tools import as_tool_result

_DEFAULT_BUDGET = 4000
_PLACEHOLDERS: tuple[object, ...] = (None, "", "null", "Null", "NULL", "undefined", "None", "[]", [], {})
_NUMBERS = ("limit", "budget")

CallOnServer = Callable[[dict[str, Any]], dict[str, Any]]


def call(site: Site, given: dict[str, Any], call_on_server: CallOnServer) -> dict[str, Any]:
    question = _as_question(given)
    if question is None:
        return call_on_server(given)  # which says what is wrong with them

    def ask_by_name(changed: dict[str, Any]) -> Answer:
        result = call_on_server(given | changed)
        if result.get("isError"):
            raise CliError(result["content"][0]["text"])
        answer: Answer = result["structuredContent"]
        return answer

    return as_tool_result(context_of(site, question, ask_by_name))


def _as_question(given: dict[str, Any]) -> Question | None:
    """Models fill in the arguments that they do not need, and mix up numbers and text."""
    filled = {
        name: str(value) if type(value) is int and name not in _NUMBERS else value
        for name, value in given.items()
        if value not in _PLACEHOLDERS
    }
    if filled.keys() - Question.__dataclass_fields__.keys():
        return None
    try:
        question = msgspec.convert({"budget": _DEFAULT_BUDGET} | filled, Question, strict=False)
    except msgspec.ValidationError:
        return None
    return replace(question, pull_request=None) if question.pull_request == "0" else question
