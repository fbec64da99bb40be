"""Given where a rule's pattern matched, these say which text is the secret, if any is."""

import re
from collections.abc import Callable
from typing import Any

from kapacitor.contract.redaction import names, values
from kapacitor.contract.redaction.values import Span, Value, value_at

Match = Any  # RE2's bindings have no types.
Locator = Callable[[bytes, Match], Span | None]
_NAME_BACKWARDS = re.compile(rb"[\w.-]*")
_LONGER_OPERATOR = re.compile(
    rb"""(?:===?|=>|::)(?:$|["'`][a-z.]*+(?:$|["'`])|[A-Za-z_][a-z_]{2}[\w.]*+(?:$|[(<\[]))"""
)
_NAME_AND_OPERATOR = re.compile(rb"(?s)([\w.-]+)(.*)")
_HOST = re.compile(rb"@(?:[a-z0-9][a-z0-9.-]{1,200}+|\$\{?\w++\}?)(?::\d++)?(?:/[\w?-]|/?['`,;)]*$|[?,][a-z]{2})")
_PORT_AND_PATH = re.compile(
    rb"(?:\d{2,5}|\$?\{\w+\}|\$\w+)(?:[?#][\w.\[\]-]+=|[?#][a-z.]+$|/[/@.\w-]*(?:$|[?#:=+])|['`,;)\]])"
)


def group(confirm: Callable[[bytes], object] = bool) -> Locator:
    """The pattern's first group is the secret."""

    def locate(data: bytes, match: Match) -> Span | None:
        start, end = match.span(1)
        return (start, end) if confirm(data[start:end]) else None

    return locate


def next_value(confirm: Callable[[Value], object] = values.is_literal) -> Locator:
    """The secret is the value that follows the match."""

    def locate(data: bytes, match: Match) -> Span | None:
        value = value_at(data, match.end())
        return value.span(data) if confirm(value) else None

    return locate


def is_filled_in(text: bytes) -> bool:
    return not values.is_placeholder(text)


def is_generated(value: Value) -> bool:
    return values.looks_generated(value.text, 16)


def is_token_in_prose(value: Value) -> bool:
    return values.looks_generated(value.text) and is_unmistakable_password(value)


def holds_key_material(block: bytes) -> bool:
    return bool(re.search(rb"[A-Za-z0-9+/]{32}|-----\s*(?:\\n|\n)[\w+/=\s\\]+-----END", block))


def named_value(data: bytes, match: Match) -> Span | None:
    """The match starts inside the name, at its telling word, and ends where the value starts."""
    start, end = match.span()
    earlier = _NAME_BACKWARDS.match(data[max(start - 60, 0) : start][::-1])
    start -= earlier.end() if earlier else 0
    parts = _NAME_AND_OPERATOR.match(data[start:end])
    if parts is None or not names.meaning_of(parts[1][-120:]):
        return None
    name, operator = parts[1][-120:], parts[2]
    value = value_at(data, end)
    if _LONGER_OPERATOR.match(operator[-1:] + value.text):
        return None
    is_in_a_list_of_settings = data[start - 1 : start] == b";" or re.match(rb";\w", data[value.end : value.end + 2])
    is_setting = operator == b"=" and bool(name.isupper() or name.startswith(b"-") or is_in_a_list_of_settings)
    return value.span(data) if names.is_secret(name, value, is_setting) else None


def paired_value(data: bytes, match: Match) -> Span | None:
    value = value_at(data, match.end())
    return value.span(data) if names.is_secret(match.group(1)[-120:], value, is_setting=True) else None


def value_before_its_name(data: bytes, match: Match) -> Span | None:
    value = value_at(data, match.start(1))
    return value.span(data) if names.is_secret(match.group(2)[-120:], value, is_setting=True) else None


def element_text(data: bytes, match: Match) -> Span | None:
    start, end = match.span(2)
    value = Value(start, end, data[start:end][:120], is_quoted=True)
    return (start, end) if names.is_secret(match.group(1)[-120:], value) else None


def spaced_value(data: bytes, match: Match) -> Span | None:
    """With only a space after the name, a word that follows may well be prose."""
    span = paired_value(data, match)
    return span if span and is_password_in_prose(value_at(data, match.end())) else None


def is_password_in_prose(value: Value) -> bool:
    if value.is_quoted:
        is_a_name = values.is_identifier(value.text) or values.is_expression(value.text)
        return values.is_literal(value) and not is_a_name and _is_one_ascii_word(value.text)
    return is_unmistakable_password(value)


def is_unmistakable_password(value: Value) -> bool:
    text = value.text
    is_a_place_or_size = re.fullmatch(rb"[\w./-]+\.[a-z]{2,4}(?::\d+)?|\d+-?[a-z]+|--[a-z-]+", text)
    is_a_compound = values.is_slug(text) and re.search(rb"[-_/.]", text) and text.count(b"-") < 3
    return _is_one_ascii_word(text) and values.looks_like_password(text) and not (is_a_place_or_size or is_a_compound)


def is_password_before_its_label(text: bytes) -> bool:
    word = text.strip(b"\"'`")
    return is_unmistakable_password(Value(0, len(word), word[:120], is_quoted=False))


def alone_on_its_line(data: bytes, match: Match) -> Span | None:
    """Or alone in a table's cell. Otherwise it is more likely the next field, or the next line of code."""
    value = value_at(data, match.end())
    is_alone = re.match(rb"""["'`]?(?:\r?\n|$| \|)""", data[value.end : value.end + 3])
    return value.span(data) if is_alone and is_unmistakable_password(value) and b"=" not in value.text else None


def _is_one_ascii_word(text: bytes) -> bool:
    return text.isascii() and b" " not in text


def in_sentence(confirm: Callable[[Value], bool]) -> Locator:
    """Some scripts put no space after a word, so the value ends where its ASCII does."""

    def locate(data: bytes, match: Match) -> Span | None:
        value = value_at(data, match.end())
        if _LONGER_OPERATOR.match(data[value.start - 1 : value.end]):
            return None
        if ascii_part := re.match(rb"(?:\xc2\xab|\xe2\x80[\x98\x9c])?([!-~]+)[\x80-\xff]", value.text):
            start, end = ascii_part.span(1)
            value = Value(value.start + start, value.start + end, ascii_part[1], is_quoted=False)
        return value.span(data) if confirm(value) else None

    return locate


def is_argument(value: Value) -> bool:
    is_a_flag_or_port = re.fullmatch(rb"--?[a-z-]+|\d+:\d+|/[/\w].*\.\w+(?:/.*)?", value.text)
    return values.is_literal(value) and not is_a_flag_or_port


def is_string_or_password(value: Value) -> bool:
    return values.is_literal(value) if value.is_quoted else is_unmistakable_password(value)


def is_sql_string(text: bytes) -> bool:
    """In `'Enter password ' + name + '`, the first quote ends a string."""
    return len(text) >= 4 and is_filled_in(text) and not re.match(rb"[,;:)\]}]* ", text)


def url_password(data: bytes, match: Match) -> Span | None:
    """The password may hold `@` and `/`, so it ends at the first `@` that a likely host follows, or else at the last."""
    start, end = match.span(1)
    rest = data[start:end]
    host = _HOST.search(rest)
    password = rest[: host.start() if host else rest.rindex(b"@")]
    is_a_slot = values.is_placeholder(password) and not password.isalpha()
    is_an_images_tag = rest[len(password) :].startswith(b"@sha256:")
    if not password or is_an_images_tag or b"://" in password or is_a_slot:
        return None
    if _PORT_AND_PATH.match(password) and not (b"/" in password[:6] and _is_base64_noise(password)):
        return None
    return start, start + len(password)


def _is_base64_noise(text: bytes) -> bool:
    return bool(re.fullmatch(rb"[A-Za-z0-9+/=]{12,}", text) and re.search(rb"[A-Z]", text)) and not values.is_wordy(
        text
    )


def is_credential(text: bytes) -> bool:
    return is_filled_in(text) and not values.is_slug(text) and not values.is_expression(text)


def is_bearer(text: bytes) -> bool:
    return is_filled_in(text) and not re.fullmatch(rb"[A-Z_]+", text)


def holds_a_generated_cookie(cookies: bytes) -> bool:
    return any(values.looks_generated(part) for part in re.split(rb"[; =]", cookies[:4000]))
