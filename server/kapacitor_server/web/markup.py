"""Turns transcript text, which is hostile, into HTML: no raw HTML, no images, and only web links."""

import re
from collections.abc import Sequence
from typing import Any

import pygments
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

_MAX_HIGHLIGHTED = 6000
# A short list of much-used lexers, as a rare one's patterns may take exponential time on hostile text.
_LANGUAGES = frozenset(
    {"bash", "c", "c++", "cpp", "csharp", "css", "diff", "dockerfile", "go", "html", "java", "javascript", "js", "json"}
    | {"jsx", "kotlin", "php", "py", "python", "ruby", "rust", "sh", "shell", "sql", "swift", "toml", "ts", "tsx"}
    | {"typescript", "xml", "yaml", "yml", "zsh"}
)
_CODE_SPAN = re.compile(r"`([^`]+)`")

# Single asterisks around words, as in `(*not* this)`. Those in `*.py`, `test_*`, `2*3` and `count(*)` fit neither.
_OPENS_ITALICS = re.compile(r"""(?<![A-Za-z0-9_./\\)\]^$=+-])\*(?:[^\W_]|[`\[(“‘]|["']\w)""")
_CLOSES_ITALICS = re.compile(r"""(?<![-_/\\=(\[])\*(?![\w/\\]|[-.]\w)""", re.ASCII)
# Two or more, as in `**Note:**`. Those in `src/**/x`, `dist/**` and `2**8` fit neither.
_OPENS_BOLD = re.compile(r"(?<![A-Za-z0-9/])\*|(?<=/)\*+[A-Za-z`]")
_CLOSES_BOLD = re.compile(r"(?<![/\\])\*++(?![A-Za-z0-9])")
_BOLD_FOLDER = re.compile(r"\*\*[\w.][\w./-]*/\Z")
_LONGEST_FOLDER = 200

_formatter = HtmlFormatter(nowrap=True)


def _highlight(code: str, language: str, attributes: str = "") -> str:
    """Empty if the text is to stay plain."""
    is_too_costly = len(code) > _MAX_HIGHLIGHTED and language.lower() != "diff"  # a diff is coloured line by line
    if language.lower() not in _LANGUAGES or is_too_costly:
        return ""
    return pygments.highlight(code, get_lexer_by_name(language.lower()), _formatter)


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


def _open_tag(renderer: Any, tokens: Sequence[Token], position: int, options: Any, env: Any) -> str:
    token = tokens[position]
    token.attrs.pop("style", None)  # a table's alignment, which the content security policy refuses
    if token.type == "link_open":
        token.attrs |= {"rel": "noopener noreferrer nofollow", "target": "_blank"}
    return str(renderer.renderToken(tokens, position, options, env))


def _emphasis_outside_code(state: StateInline, silent: bool) -> bool:
    """Markdown's rule for emphasis, without the cases in which it would eat part of a name, a glob or a formula.

    People write `__init__.py` and `src/*.py` without backticks. So an underscore is always text, and an asterisk is a
    mark only at the outer edge of a word.
    """
    text, start, earlier_marks = state.src, state.pos, len(state.delimiters)
    if text[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    if state.pos - start == 1:
        may_open = _OPENS_ITALICS.match(text, start)
        may_close = _CLOSES_ITALICS.match(text, start)
    else:
        may_open = _OPENS_BOLD.match(text, start)
        may_close = _CLOSES_BOLD.match(text, start) or _BOLD_FOLDER.search(text, max(start - _LONGEST_FOLDER, 0), start)
    for mark in state.delimiters[earlier_marks:]:
        mark.open = mark.open and bool(may_open)
        mark.close = mark.close and bool(may_close)
    return True


_markdown = _Markdown("js-default", {"html": False, "breaks": True, "highlight": _highlight}).disable("image")
_markdown.inline.ruler.at("emphasis", _emphasis_outside_code)
for _rule in ("link_open", "th_open", "td_open"):
    _markdown.add_render_rule(_rule, _open_tag)


def markdown(text: str) -> Markup:
    return Markup(_markdown.render(text))


def code_spans(text: str) -> Markup:
    """Plain text with what is between backticks set as code. Unlike Markdown, it can stand inside a link."""
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(text))))
