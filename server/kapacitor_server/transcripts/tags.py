"""The XML-like tags in which agents wrap injected text. Plain searches keep the time linear."""


def inside(text: str, tag: str) -> str:
    """What the first `<tag>` holds."""
    _, _, after_opening = text.partition(f"<{tag}>")
    content, _, _ = after_opening.partition(f"</{tag}>")
    return content.strip()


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
