"""How the command and the dashboard write down an answer of `GET /api/usage`."""

import csv
import io
import re
from collections.abc import Mapping
from typing import Any

GROUPINGS = ("day", "repo", "member", "agent", "model")
TOKEN_KINDS = {
    "input_tokens": "Input",
    "output_tokens": "Output",
    "cache_read_tokens": "Cache reads",
    "cache_write_tokens": "Cache writes",
}

# A spreadsheet runs what starts with one of these signs, and makes a number or a date of what starts with a digit.
_NOT_READ_AS_TEXT = re.compile(r"[\s\d=+\-@\uff1d\uff0b\uff0d\uff20]")
# One that splits lines at semicolons would start a new cell there.
_FORMULA_AFTER_SEPARATOR = re.compile(r"(?<=[;\t\r\n])(?=[\s\"]*[=+\-@])")


def cost_text(cost: float | None, unpriced_tokens: int = 0) -> str:
    if cost is None:
        return "unpriced"
    dollars = "<$0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"
    return f"{dollars} + unpriced" if unpriced_tokens else dollars


def usage_csv(usage: Mapping[str, Any]) -> str:
    """One line for each row, and none for the total, so that a column can be summed."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([usage["by"], *TOKEN_KINDS, "estimated_cost_usd", "unpriced_tokens"])
    for row in usage["rows"]:
        key = row["key"] if usage["by"] == "day" else _as_text(row["key"])
        cost = "unpriced" if row["cost"] is None else f"{row['cost']:.6f}"
        writer.writerow([key, *(row[kind] for kind in TOKEN_KINDS), cost, row["unpriced_tokens"]])
    return text.getvalue()


def _as_text(name: str) -> str:
    name = _FORMULA_AFTER_SEPARATOR.sub("'", name)
    return f"'{name}" if _NOT_READ_AS_TEXT.match(name) else name
