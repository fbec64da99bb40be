"""The text of a message's body, in the shapes that the agents share."""


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def content_text(content: object) -> str:
    """The text of a message body, which is a string or a list of blocks. Media become a placeholder."""
    if isinstance(content, str):
        return content
    blocks = content if isinstance(content, list) else [content]
    parts = []
    for block in blocks:
        if isinstance(block, str):
            parts.append(block)
        elif isinstance(block, dict):
            kind = as_text(block.get("type")).lower()
            if text := as_text(block.get("text")) or as_text(block.get("tool_name")):
                parts.append(text)
            elif "image" in kind or "inlineData" in block:
                parts.append("[image]")
            elif kind == "document":
                parts.append("[document]")
    return "\n".join(parts)
