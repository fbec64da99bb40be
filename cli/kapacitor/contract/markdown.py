"""Sets people's text inside a Markdown document of ours, so that it can neither garble nor pose as what is around it.

The document keeps heading levels 1 to 3 for itself.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.utils import EnvType

_OUR_LEVELS = 3
_OUR_HEADINGS = ("h1", "h2", "h3")
_LONGEST_PARSED = 100_000
# Stands for whatever follows the text in the document.
_NEXT_HEADING = "\n\n# next"

_commonmark = MarkdownIt("commonmark")
_with_tables = MarkdownIt("commonmark").enable("table")
_blocks_without_html = MarkdownIt("commonmark", {"html": False}).disable("inline")

# The first three choices are matched only to be skipped: an escape, a code span, and a web link in angle brackets.
_TAG_START = re.compile(r"(?s)\\.|(?<!`)(`+)(?!`).{1,2000}?(?<!`)\1(?!`)|<https?://[^\s<>]*>|(?P<tag><(?=[A-Za-z/!?]))")
# An underscore inside a word means nothing to Markdown.
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]<~]|&(?=#?\w+;)|(?<!\w)_+|(?<!_)_+(?!\w)|#(?=#*$)")
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+#>]))")


def fenced(text: str) -> str:
    """The fence is longer than any run of backticks in the text, so that the text cannot close it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def literal_line(text: str) -> str:
    """Plain text on one line, for a heading, a list item or a paragraph. It reads as it was written."""
    line = _INLINE_SYNTAX.sub(lambda syntax: "".join(f"\\{each}" for each in syntax[0]), " ".join(text.split()))
    return _BLOCK_START.sub(r"\1\\", line)


def contained(text: str, *, escape_html: bool = True) -> str:
    """Markdown that ends where the text ends. Put it between blank lines, after a heading.

    An open code fence is closed, headings move below ours, and HTML becomes text. Where that is not enough, the whole
    text is set as code. Turn `escape_html` off for a document that is mostly read unrendered.
    """
    if len(text) > _LONGEST_PARSED:
        return fenced(text)
    if _keeps_to_itself(text, escape_html):
        return text
    mended = _mended(text, escape_html)
    return mended if _keeps_to_itself(mended, escape_html) else fenced(text)


def _keeps_to_itself(text: str, forbid_html: bool) -> bool:
    # A table's cell ends at a `|` even in a code span, so a reader that knows tables may see HTML where others do not.
    readers = [_commonmark, _with_tables] if "|" in text else [_commonmark]
    for reader in readers:
        definitions: EnvType = {}
        tokens = reader.parse(text + _NEXT_HEADING, definitions)
        own_tokens, last_block = tokens[:-3], tokens[-3:]
        reaches_next_heading = [token.tag for token in last_block] == ["h1", "", "h1"]
        if not reaches_next_heading or last_block[1].content != "next":
            return False
        if definitions.get("references"):  # A link's definition is not shown, and holds for the whole document.
            return False
        if any(token.tag in _OUR_HEADINGS for token in own_tokens):
            return False
        if forbid_html and any(map(_has_html, own_tokens)):
            return False
    return True


def _has_html(token: Token) -> bool:
    return token.type == "html_block" or any(child.type == "html_inline" for child in token.children or ())


def _mended(text: str, escape_html: bool) -> str:
    lines = re.split(r"\r\n?|\n", text)
    tokens = _blocks_without_html.parse(text + _NEXT_HEADING)
    for token in tokens:
        start, end = token.map or (0, 0)
        if start >= len(lines):
            break
        if token.type == "heading_open":
            _lower_heading(lines, token.markup, start, end)
        elif token.type == "inline" and escape_html:
            prose = _TAG_START.sub(_escape_tag, "\n".join(lines[start:end]))
            lines[start:end] = prose.split("\n")
    if tokens[-1].type == "fence":  # It took in the next heading.
        lines.append(tokens[-1].markup)
    return "\n".join(lines)


def _lower_heading(lines: list[str], marks: str, start: int, end: int) -> None:
    if marks.startswith("#"):
        lines[start] = lines[start].replace(marks, "#" * min(len(marks) + _OUR_LEVELS, 6), 1)
    else:  # An underlined heading has no lower levels, so its underline becomes text.
        lines[end - 1] = lines[end - 1].replace(marks, f"\\{marks}", 1)


def _escape_tag(found: re.Match[str]) -> str:
    return "\\<" if found["tag"] else found[0]
