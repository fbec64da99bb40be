"""Removes secrets and inline images from JSON, and leaves its structure as the readers expect it."""

import copy
import functools
import json
import re
from itertools import islice
from typing import Any

import msgspec

from kapacitor.contract.redaction import names
from kapacitor.contract.redaction.text import REDACTED, Redactor, redact, visible_bytes, without_spans
from kapacitor.contract.redaction.values import Value

# A tenant's pattern must not break the links between records. Within a tool's data, these keys are ordinary ones.
_LINKING_KEYS = frozenset(
    {"type", "role", "kind", "timestamp", "model", "id", "uuid", "parentUuid", "leafUuid", "sessionId", "agentId"}
    | {"requestId", "requestSessionId", "messageId", "toolUseID", "parentToolUseID", "tool_use_id", "toolCallId"}
    | {"sourceToolAssistantUUID", "call_id", "forked_from_id", "agent_thread_id", "thread_id", "turn_id", "parentId"}
)
_LONGEST_ID = 128
_TOOL_DATA_KEYS = frozenset(
    {"input", "arguments", "args", "output", "response", "result", "error", "structuredContent"}
)
_NAME_KEYS = ("name", "key", "Name", "Key", "ParameterKey")
_VALUE_KEYS = frozenset({"value", "Value", "ParameterValue"})
_HEADER_NAME = re.compile(r"(?i).*(?:authorization|cookie)")

_MEDIA_TYPE_KEYS = ("media_type", "mediaType", "mimeType", "mime_type", "mime", "type")
_MEDIA_TYPE = re.compile(
    r"base64|image|(?:image|audio|video)/.*|application/(?:pdf|octet-stream)|image_generation_call"
)
_MEDIA_KEYS = frozenset({"data", "base64", "blob", "result"})
_BASE64 = re.compile(r"[A-Za-z0-9+/=_\r\n-]{64}")
_DATA_URL = re.compile(r"(data:(?:(?:image|audio|video)/[\w.+-]{1,40}|application/pdf);base64,)[A-Za-z0-9+/=]{64,}")

_STRING_OR_SEPARATOR = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[,\[{]')
_MAX_VALUES = 1_000_000
_LONGEST_FORMAT_KEY = 20
_REMEMBERED_CHARS = 4_000_000
_OVERHEAD_CHARS = 100


class Cleaner:
    """Cleans decoded JSON in place, and counts what it removed. Use it from one thread."""

    def __init__(self, redactor: Redactor = redact) -> None:
        self.secrets = 0
        self.images = 0
        self._redactor = redactor
        # A transcript repeats its keys and much of its text. These two spare most of the work.
        self._ordinary_keys: set[str] = set()
        self._harmless_texts: set[str] = set()
        self._remembered_chars = 0

    @property
    def changes(self) -> int:
        return self.secrets + self.images

    def clean(self, value: Any, name: str = "", in_tool_data: bool = False) -> Any:
        """`name` is the key that the value stands under."""
        kind = type(value)
        if kind is str:
            return self._clean_string(value, name, in_tool_data)
        if kind is dict:
            return self._clean_object(value, in_tool_data)
        if kind is list:
            if len(value) > 1 and all(type(item) is str for item in value):
                return self._clean_strings(value, name, in_tool_data)
            return [self.clean(item, name, in_tool_data) for item in value]
        if kind is int and value > 9999 and _is_telling(name) and _is_secret_under(name, str(value)):
            self.secrets += 1
            return REDACTED
        return value

    def clean_text(self, text: str) -> str:
        if text in self._harmless_texts:
            return text
        if ";base64," in text:
            text, images = _DATA_URL.subn(r"\1", text)
            self.images += images
        redacted = self._redactor(text)
        self.secrets += redacted != text
        return redacted

    def _clean_object(self, fields: dict[str, Any], in_tool_data: bool) -> dict[str, Any]:
        ordinary_keys, harmless_texts = self._ordinary_keys, self._harmless_texts
        secret_keys = []
        for key, value in fields.items():
            if key in _LINKING_KEYS and not in_tool_data and type(value) is str and len(value) <= _LONGEST_ID:
                continue
            if key == "usage" and not in_tool_data and type(value) is dict:  # token counts, in every model reply
                continue
            if key not in ordinary_keys:
                fields[key] = self._clean_field(fields, key, in_tool_data)
                if key in _MEDIA_KEYS or self._redactor(key) == key:
                    self._note_harmless_key(key)
                elif in_tool_data or len(key) > _LONGEST_FORMAT_KEY:
                    secret_keys.append(key)
            elif type(value) is str:
                if value not in harmless_texts:
                    fields[key] = self._clean_string(value, key, in_tool_data)
            elif type(value) is dict or type(value) is list:
                fields[key] = self.clean(value, key, in_tool_data or key in _TOOL_DATA_KEYS)
        for key in secret_keys:
            self.secrets += 1
            fields[self._redactor(key)] = fields.pop(key)
        return fields

    def _note_harmless_key(self, key: str) -> None:
        if key not in _MEDIA_KEYS and key not in _VALUE_KEYS and not _is_telling(key):
            self._ordinary_keys.add(key)

    def _clean_field(self, fields: dict[str, Any], key: str, in_tool_data: bool) -> Any:
        """A field whose meaning may depend on its key, or on the fields beside it."""
        value = fields[key]
        if key in _MEDIA_KEYS and _is_media(fields, value):
            self.images += 1
            return ""
        name = _paired_name(fields) if key in _VALUE_KEYS else key
        return self.clean(value, name, in_tool_data or key in _TOOL_DATA_KEYS)

    def _clean_string(self, text: str, name: str, in_tool_data: bool) -> str:
        if _is_telling(name) and text != REDACTED:
            if _is_secret_under(name, text):
                self.secrets += 1
                return REDACTED
            label = f"{name}: "
            text = self.clean_text(label + text).removeprefix(label)
        if text in self._harmless_texts:
            return text
        embedded = _embedded_json(text)
        cleaned = self.clean_text(text) if embedded is None else self._clean_embedded(text, embedded)
        if cleaned == text:
            self._remember(text)
        return cleaned

    def _remember(self, harmless_text: str) -> None:
        if self._remembered_chars > _REMEMBERED_CHARS:
            self._harmless_texts.clear()
            self._remembered_chars = 0
        self._harmless_texts.add(harmless_text)
        self._remembered_chars += len(harmless_text) + _OVERHEAD_CHARS

    def _clean_embedded(self, text: str, embedded: Any) -> str:
        """JSON within a string, as Codex writes a tool's arguments. Redacting it as text could break it."""
        before = self.changes
        cleaned = self.clean(embedded, in_tool_data=True)
        if self.changes > before:
            text = json.dumps(cleaned, ensure_ascii=False, indent=2 if "\n" in text.strip() else None)
        # A tenant's pattern may span a key and its value.
        as_text = self._redactor(text) if self._redactor.has_patterns else text
        if as_text == text or _embedded_json(as_text) is None:
            return text
        self.secrets += 1
        return as_text

    def _clean_strings(self, strings: list[str], name: str, in_tool_data: bool) -> list[str]:
        """A list of lines is mostly harmless as a whole, and then its items need no look of their own."""
        whole = "\n".join(strings)
        is_lines = not _is_command(strings) and not _is_telling(name) and '{"' not in whole and '["' not in whole
        if is_lines and ";base64," not in whole and self._redactor(whole) == whole and not self._redactor.has_patterns:
            return strings
        return [self._clean_string(item, name, in_tool_data) for item in self._clean_words(strings)]

    def _clean_words(self, words: list[str]) -> list[str]:
        """A command's arguments or a file's lines, where one item may say that the next is a secret."""
        encoded = [visible_bytes(word) for word in words]
        spans = self._redactor.spans((b" " if _is_command(words) else b"\n").join(encoded))
        if not spans:
            return words
        cleaned, start, first_open = [], 0, 0
        for word, data in zip(words, encoded, strict=True):
            end = start + len(data)
            while first_open < len(spans) and spans[first_open][1] <= start:
                first_open += 1
            inside = []
            for position in range(first_open, len(spans)):
                span_start, span_end = spans[position]
                if span_start >= end:
                    break
                inside.append((max(span_start, start) - start, min(span_end, end) - start))
            # JSON within a word is left for `_clean_embedded`.
            is_left = not inside or _embedded_json(word) is not None
            cleaned.append(word if is_left else without_spans(data, inside).decode(errors="replace"))
            start = end + 1
        self.secrets += cleaned != words
        return cleaned


def redact_json(value: Any, redactor: Redactor = redact) -> Any:
    """A copy of a tool's arguments, or of any other decoded JSON, without secrets and inline images."""
    return Cleaner(redactor).clean(copy.deepcopy(value), in_tool_data=True)


def _is_secret_under(name: str, text: str) -> bool:
    data = visible_bytes(text[:400])
    return names.is_secret(name.encode(errors="replace"), Value(0, len(data), data, is_quoted=True))


def _is_command(words: list[str]) -> bool:
    return " " not in words[0] and any(word.startswith("-") and len(word.split()) == 1 for word in words)


@functools.lru_cache(maxsize=4096)
def _is_telling(name: str) -> bool:
    return len(name) <= 120 and bool(names.meaning_of(name.encode(errors="replace")) or _HEADER_NAME.fullmatch(name))


def _paired_name(fields: dict[str, Any]) -> str:
    return next((fields[key] for key in _NAME_KEYS if type(fields.get(key)) is str), "")


def _is_media(fields: dict[str, Any], value: object) -> bool:
    if not isinstance(value, str) or not _BASE64.match(value):
        return False
    return any(_MEDIA_TYPE.fullmatch(str(fields.get(key))) for key in _MEDIA_TYPE_KEYS)


def _embedded_json(text: str) -> Any:
    if not text.startswith(("{", "[")) or has_too_many_values(text.encode(errors="replace")):
        return None
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def has_too_many_values(data: bytes) -> bool:
    """Decoded, `[],` takes twenty times its size, so such JSON could exhaust memory."""
    if len(data) <= _MAX_VALUES:
        return False
    return next(islice(_STRING_OR_SEPARATOR.finditer(data), _MAX_VALUES, None), None) is not None
