"""The XML-like tags in which agents wrap injected text. Plain searches keep the time linear."""

import re


def inside(text: str, tag: str) -> str:
    """What the first `<tag>` holds."""
    _, _, after_opening = text.partition(f"<{tag}>")
    content, _, _ = after_opening.partition(f"</{tag}>")
    return content.strip()


def take_out(text: str, *tags: str) -> tuple[list[str], str]:
    """The elements of these tags that open a line, with or without attributes, and the text around them."""
    opening = re.compile(rf"^[ \t]*<({'|'.join(tags)})[ >]", re.M)
    elements = []
    around = []
    position = 0
    while found := opening.search(text, position):
        closing = f"</{found[1]}>"
        closed_at = text.find(closing, found.end())
        end = len(text) if closed_at < 0 else closed_at + len(closing)
        around.append(text[position : found.start()])
        elements.append(text[found.start() : end])
        position = end
    around.append(text[position:])
    return elements, "".join(around).strip()


def without(text: str, *tags: str) -> str:
    """`text` with each complete element of these tags removed."""
    for tag in tags:
        text = _without_tag(text, tag)
    return text


def _without_tag(text: str, tag: str) -> str:
    opening = f"<{tag}>"
    closing = f"</{tag}>"
    kept = []
    position = 0
    while (start := text.find(opening, position)) >= 0:
        end = text.find(closing, start)
        if end < 0:
            break
        kept.append(text[position:start])
        position = end + len(closing)
    kept.append(text[position:])
    return "".join(kept)
