"""Takes Markdown's bold marks off text that is shown plain."""

import re

# Only a pair counts, so that `src/**/*.ts`, `f(**options)` and `2 ** 8` stay whole.
_BOLD = re.compile(r"(?<![A-Za-z0-9/*])\*\*(?=[^\s*])((?:[^*\n]|\*(?!\*))+)(?<![\s(])\*\*(?![A-Za-z0-9])")


def without_bold(text: str) -> str:
    return _BOLD.sub(r"\1", text)
