"""A stored tool call's command and output, for the reports that read them."""

import re

from kapacitor_server.transcripts.tool_calls import SHELL_TOOLS

RESULT_OF_CALL = """
    SELECT r.index, r.failed, CASE WHEN octet_length(r.text) <= 16000 THEN r.text
                                   ELSE left(r.text, 11000) || chr(10) || right(r.text, 5000) END AS output
    FROM events r WHERE r.tenant_id = :tenant AND r.stream_id = c.stream_id AND r.call_index = c.index
    AND r.index > c.index AND r.index <= c.index + 200 ORDER BY r.index LIMIT 1"""
"""A lateral subquery for the result of the call `events c`. Of a long output, it gives the start and the end."""

# A call's text is its command, and then a `name: value` line for each other argument.
_OTHER_ARGUMENTS = re.compile(r"(?:\n[a-z][A-Za-z_]{1,40}: [^\n]*){1,12}\Z")


def is_shell(tool: str) -> bool:
    return tool.lower() in SHELL_TOOLS


def command_in(call_text: str) -> str:
    return _OTHER_ARGUMENTS.sub("", call_text).strip()
