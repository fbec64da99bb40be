"""Splits a migration's SQL into statements. Citus sends a worker the whole text that a statement came in."""

import re

_COMMENT_QUOTE_OR_END = re.compile(
    r"""--[^\n]*
      | /\*.*?\*/
      | \b[Ee]'(?:\\.|''|[^'\\])*'
      | '[^']*'
      | "[^"]*"
      | (?P<tag>\$\w*\$).*?(?P=tag)
      | ;""",
    re.VERBOSE | re.DOTALL,
)


def statements_of(script: str) -> list[str]:
    """A function's body must be quoted, as with `$$`, and not be `BEGIN ATOMIC`."""
    ends = [match.end() for match in _COMMENT_QUOTE_OR_END.finditer(script) if match[0] == ";"]
    statements = [script[start:end].strip() for start, end in zip([0, *ends], [*ends, len(script)], strict=True)]
    return [statement for statement in statements if statement]
