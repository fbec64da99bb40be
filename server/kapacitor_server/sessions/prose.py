"""Cuts a Markdown message into the sentences that a summary may quote. Pure."""

import re
from typing import Literal, NamedTuple

from kapacitor_server.text.bold import without_bold
from kapacitor_server.text.clean import shorten

MESSAGE_CHARS = 8000
"""How much of one message is read."""

_CODE_BLOCK = re.compile(r"(?s)```.*?(?:```|\Z)")
_LINE_MARK = re.compile(r"(?:(?P<heading>#{1,6}) +|(?P<item>[-*•+]|\d{1,2}[.)]) +|> ?)?(?:\d{1,2}\. )?")
_BOLD_LINE = re.compile(r"\*\*[^*]{1,60}\*\*:?")
_DECORATION = re.compile(r"\[image\]|[\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f?")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)(?<!\.\.\.) (?![a-z])|(?<=[。！？])")
_LINK = re.compile(r"\[([^][]{1,200})\]\([^() ]{1,500}\)")
_FOLDERS = re.compile(r"(?<=`)(?:[\w.-]+/){2,}(?=[\w-]+\.\w)")

# Whole sentences that say nothing about the work: cheers, green checks, announcements and offers.
_EMPTY = re.compile(
    r"""(?:perfect|great|excellent|done|all\ done|confirmed|good|nice|sure|yes|no|ok|okay|right|got\ it|exactly
        |agreed|fixed|thanks|(?:good|great|nice|fair|excellent)\ \w+|found\ (?:it|the\ \w+)|there\ it\ is|i\ see
        |interesting|makes\ sense|understood|you(?:'re|\ are)\ (?:\w+\ )?(?:right|correct|welcome)
        |that's\ (?:it|right|correct))[.!:]*$
    |(?:(?:now|ok|okay|good|sure|so|but|first|next|finally|then|wait|actually)[,\ —-]+)*
        (?:let\ me|let's|i'll|i\ will|i\ need\ to|i\ should|i'm\ going\ to|i\ want\ to|we\ need\ to\ (?:check|see))\b
    |now\ (?:i\ (?:have|understand|see|can|also)|also|update|add|run|fix|check|replace|for)\b
    |i\ (?:now\ |think\ i\ )?(?:have\ (?:enough|all|a\ \w+\ (?:picture|understanding))|understand|apologi[sz]e)\b
    |i\ (?:can\ )?see\ the\ (?:issue|problem|bug)(?:\ now)?[.!:]*$
    |(?:here's|here\ is|here\ are|below\ is|to\ summarize)\b(?:.{0,80}\.|.*:)$
    |(?:would\ you|do\ you\ want|want\ me|shall\ i|should\ i|feel\ free|if\ you(?:'d|\ want)|you\ can\ now|ready\ (?:to|for))\b
    |(?:all|both|everything|the|tests?|lint\w*|build|ci|\d+)\b[^`:]{0,45}
        \b(?:pass(?:es|ed|ing)?|green|clean|compiles|succeed(?:s|ed))\b[^`:]{0,70}[.!:]*$
    |(?:committed|pushed|branch\ is|working\ tree)\b.{0,50}$|(?:branch|files?|location|author|status|severity|fmt|lint|test:?\w*):
    |the\ fix\ is\ \w+\.$|i(?:'ve)?\ found\ the\ \w+[.!]$|no\ response\ requested|api\ error""",
    re.VERBOSE,
)
_CAUSE_FOUND = re.compile(r"(?i)(?:now )?(?:i(?:'ve)? )?(?:see|found|understand) the (?:root cause|bug|problem)[.!] ")
_GIVES_A_CHOICE = re.compile(r"\b(?:because|instead of|rather than|(?:go|stick) with)\b")
_ANNOUNCEMENT = re.compile(r"(?i)\b(?:let me(?! know)|let's|i'll|i need to)\b[^?\n]*$|:$")
_OPENING_CHEER = re.compile(
    r"(?i)(?:(?:good|great|nice|fair) (?:catch|point|question|call|idea)|you're (?:absolutely )?right|ah|got it|done"
    r"|perfect|good(?: news)?|found it|i see|there it is|all tests pass)(?: ?[—–,] ?| - |: )"
)
_STOCK_HEADING = re.compile(
    r"(?:(?:the|key|final|implementation|code|review|files?|new|modified|created|changed|changes?|made|of|summary"
    r"|overview|complete|completed|results?|analysis|details|context|what|was|i|did|done|tests?|added|findings"
    r"|current|state|root|cause|problem|bug|fix|solution|next|steps|my|verdict|conclusion|example|additional)\b[ :]*)+$"
)

Form = Literal["heading", "item", "sentence"]


class Sentence(NamedTuple):
    text: str
    form: Form
    line: int
    heading: str
    """The one above it, in lower case."""


def sentences_of(markdown: str) -> list[Sentence]:
    """Without code blocks, tables, and the sentences that say nothing about the work."""
    sentences: list[Sentence] = []
    heading = ""
    for number, raw_line in enumerate(_CODE_BLOCK.sub("\n|\n", markdown[:MESSAGE_CHARS]).split("\n")):
        line = " ".join(raw_line.split())
        if line.startswith("|"):  # a table's row, or where a code block was
            _close_lead_in(sentences)
            continue
        if len(line) < 4 or line.startswith(("---", "===", "<")):
            continue
        mark = _LINE_MARK.match(line)
        assert mark  # every part of the pattern is optional
        is_heading = mark["heading"] or _BOLD_LINE.fullmatch(line)
        line = _plain(line[mark.end() :])
        if is_heading:
            heading = line.lower()
            is_subheading = sentences and sentences[-1].form == "heading"
            if line and not is_subheading and not _STOCK_HEADING.match(heading):
                sentences.append(Sentence(line.removeprefix("Summary: ").rstrip(":"), "heading", number, heading))
            continue
        form: Form = "item" if mark["item"] else "sentence"
        found = _CAUSE_FOUND.match(line)  # this does for its paragraph what the heading "Cause" would
        parts = _telling_parts(line[found.end() :] if found else line)
        sentences += [Sentence(text, form, number, "cause" if found else heading) for text in parts]
    return sentences


def _plain(line: str) -> str:
    line = _DECORATION.sub("", without_bold(line)).strip()
    if "/" in line:
        line = _FOLDERS.sub("", _LINK.sub(r"\1", line))
    return line


def _close_lead_in(sentences: list[Sentence]) -> None:
    """What a lead-in introduces is left out, so it must stand alone. A short one cannot."""
    if sentences and sentences[-1].text.endswith(":"):
        lead_in = sentences.pop()
        if len(lead_in.text) >= 40:
            sentences.append(lead_in._replace(text=lead_in.text.rstrip(":") + "."))


def _telling_parts(line: str) -> list[str]:
    parts = []
    for part in _SENTENCE_END.split(line):
        lowered = part.lower()
        is_empty = _EMPTY.match(lowered) or _STOCK_HEADING.match(lowered)
        if not part or (is_empty and not _GIVES_A_CHOICE.search(lowered)):
            continue
        if cheer := _OPENING_CHEER.match(part):
            part = part[cheer.end() :]
        if part and not (cheer and _EMPTY.match(part.lower())):
            parts.append(part)
    return parts


def announces_more(markdown: str) -> bool:
    """Whether a reply ends by saying what comes next, as one does in the middle of a turn."""
    return bool(_ANNOUNCEMENT.search(markdown[-200:].rstrip()))


def passage(sentences: list[Sentence], enough: int, limit: int) -> str:
    """The first sentences on one line: as many as make `enough` characters, and what the last one leads into."""
    text = ""
    previous = None
    for sentence in sentences:
        if previous:
            leads_on = previous.form == "heading" or text.endswith(":")
            is_too_long = len(text) + len(sentence.text) > limit and len(text) >= enough // 2
            if not leads_on and (len(text) >= enough or is_too_long):
                break
            text += _joint(previous, sentence)
        text += sentence.text
        previous = sentence
    return closed(shorten(text.rstrip(":"), limit))


def _joint(before: Sentence, after: Sentence) -> str:
    if before.text.endswith((".", "!", "?", ":", "。")):
        return " "
    if before.form == "heading":
        return ": "
    return "; " if after.form == "item" else ". "


def closed(text: str) -> str:
    """A cut may leave a code span open, which would run on into whatever follows."""
    return text + "`" if text.count("`") % 2 else text
