"""Turns transcript text, which is hostile, into HTML: no raw HTML, no images, and only web links."""

import re
from collections.abc import Sequence
from typing import Any

import pygments
from markdown_it import MarkdownIt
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

_formatter = HtmlFormatter(nowrap=True)


def _highlight(code: str, language: str, attributes: str = "") -> str:
    """Empty if the text is to stay plain."""
    if language.lower() not in _LANGUAGES or len(code) > _MAX_HIGHLIGHTED:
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


_markdown = _Markdown("js-default", {"html": False, "breaks": True, "highlight": _highlight}).disable("image")
for _rule in ("link_open", "th_open", "td_open"):
    _markdown.add_render_rule(_rule, _open_tag)


def markdown(text: str) -> Markup:
    return Markup(_markdown.render(text))


def code_spans(text: str) -> Markup:
    """Plain text with what is between backticks set as code. Unlike Markdown, it can stand inside a link."""
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(text))))
