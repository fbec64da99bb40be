"""Where the value after a label ends, and whether it looks like a secret or like code."""

import re
from typing import NamedTuple

Span = tuple[int, int]

_JUDGED_BYTES = 120
_LONGEST_VALUE_BYTES = 16_000
_CLOSING_PUNCTUATION = b"\"'`,;.:)]}\\"

_QUOTED = re.compile(
    rb"""(?x) (?:[rbuNL@](?=["']))?
    (?: \\"(?P<escaped>[^\n]{0,4000}?)\\"
      | "(?P<double>(?:[^"\\\n]|\\.){0,4000}+)"
      | '(?P<single>(?:[^'\n]|''){0,4000}+)'
      | `(?P<ticks>[^`\s]{0,4000}+)`
    )"""
)
_AFTER_A_STRING = re.compile(rb"""(?:[,;.:)\]}>/"'`\\*]{1,6}|\.\w+\(\S{0,80})?(?:\s|$|[\x80-\xff])|[,;)}\]]|\\[nr]""")
_UP_TO_A_SPACE = re.compile(rb"(?:(?!\xe3\x80|\xef\xbc)\S)*+")  # Chinese and Japanese punctuation counts as a space.
_NEXT_FIELD = re.compile(
    rb"""(?x) (?:[;&,]|\\n) (?:(?:[A-Z][a-z]{2}|[a-z]{3})(?:_?[A-Z]?[a-z]++){0,3}+|[A-Z][A-Z_]{3,40}+|UID|db) =
    | ;(?:User|Initial|Data|Integrated|Persist|Connect(?:ion)?)$ | ["'],\\?["'][a-zA-Z_]{2,40}+\\?["'=] | </[a-z][a-z_-]{2,40}>
    | ,[a-z]{2,20}+(?:[A-Z][a-z]{2,20}+){1,3}: | ,[a-z]{3,20}+: | \\n(?:\\n|```|\}|\d{1,2}\.?$|-?$)"""
)
_WORD = re.compile(rb"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")
_UNPRONOUNCEABLE = re.compile(rb"(?i)^[^aeiouy]{4,}$|[^aeiouy]{6}|q[^ul]|[jv][^aeiouymc]|x[^aeiouypctm]|^[^aeiouy]{2}$")
_PLACEHOLDER = re.compile(
    rb"""(?x)
    # A shell's variable or command
      \$(?:[A-Z_][A-Z_0-9]*+|[a-z_]++\d?|\d)(?:[/:@"'][\w$./:-]*+)? | \$env:\w+ | %[A-Z_]+%
    | \$\{\{?[\w.]++(?:\}|:[-?=+]|$).* | \$\((?:[a-z][a-z_./-]++(?:\s.*)?|<|[A-Z_]++\))
    # A template's slot
    | \$?\{\{-?(?:\s.*)? | \#?\{\{?\s?[A-Za-z_.]++(?:![rs])?\s?\}* | %[a-z] | %\([a-z_]+\)s
    | <[A-Za-z_\ -]++>? | <[a-z][a-z\d_\ -]++>
    # Code that goes on: a joined string, or an arrow function
    | ["']\+[a-z]{3}\w*+ | \(\)=>.*
    # A mask
    | (?:[*xX.\#]|\xe2\x80[\xa2\xa6])++ | [a-z_-]{0,16}?[_-][xX]{4,}+ | \[REDACTED.* | [\w-]{0,16}(?:\.\.\.|\xe2\x80\xa6)
    # Where the secret is kept
    | https?://.* | (?:~|\.{0,2})/[a-z._-]{2,}+/[\w./-]*+
    # A stock word
    | (?i: true|false|none|null|nil|undefined|required|optional|string|boolean|number|incorrect|expected|provided
         | redacted|hidden|masked|(?:your|my|the|new|old|user)?[_-]?(?:password|passwd|secret|token|api[_-]?key)
         | your[_-][a-z_-]++ )"""
)
_EXPRESSION = re.compile(
    rb"""(?x) [*&!(\[{$@]{0,3} [A-Za-z_]\w*+
    (?: (?:(?:[?!]?\.|::|->)[A-Za-z_]\w*+)++ [!?]? (?:[(\[{<,;)].*)? | [(\[{<].* )"""
)
_CALL = re.compile(rb"(?:[a-z]{2,}+\.[a-z_]{3,}+|[A-Za-z][a-z]{2,}+(?:[A-Z_][a-z]{2,}+)++)\(")
_IDENTIFIER = re.compile(
    rb"""(?x) [*&!(\[{$:]{0,2} _*
    (?: [a-z]++ (?:\d{0,3}+(?:[A-Z][a-z]++|[A-Z]{2,4}(?![a-z])))++ \d? | [a-z]++\d{0,3}+ (?:_[a-z]++\d{0,2}+)++ (?:_\d)?
      | (?:[A-Z][a-z]++)++ | [A-Z]++\d* (?:_[A-Z0-9]++)++ ) [!?]?"""
)
_TERM_OF_THE_TRADE = re.compile(
    rb"""(?x) (?i:sha|argon|base|utf|pbkdf|u?int|ed|aes|md|oauth|bytes|hash)-?\d+[a-z]{0,2}(?:-[a-z]+)?
    | (?:2FA|MFA)-[a-z]+ | password\d | (?:[a-z]+\d*(?:Hash|Digest)|hashed[A-Z][a-z]+)\d*"""
)
_SLUG = re.compile(rb"@?(?:a11y|i18n|e2e|k8s|[A-Za-z]++\d{0,2})(?:[-_.:/]++(?:[A-Za-z]++\d{0,2}+|\d{1,4}+))*+[-_.:/]?")


class Value(NamedTuple):
    start: int
    end: int
    text: bytes
    """Its beginning, which is enough to judge it by."""
    is_quoted: bool

    def span(self, data: bytes) -> Span:
        if self.is_quoted or self.end - self.start < _JUDGED_BYTES - 8:
            return self.start, self.end
        return self.start, self.start + len(_bare_text(data, self.start, _LONGEST_VALUE_BYTES))


def value_at(data: bytes, position: int) -> Value:
    """A quoted string, or else all up to the next space or field, since a password may hold any symbol."""
    quoted = _QUOTED.match(data, position)
    if quoted and _AFTER_A_STRING.match(data, quoted.end()):
        start, end = quoted.span(quoted.lastgroup or 0)
        return Value(start, end, data[start:end][:_JUDGED_BYTES], is_quoted=True)
    text = _bare_text(data, position, _JUDGED_BYTES)
    return Value(position, position + len(text), text, is_quoted=False)


def _bare_text(data: bytes, position: int, longest: int) -> bytes:
    bare = _UP_TO_A_SPACE.match(data, position, position + longest)
    text = bare[0] if bare else b""
    if next_field := _NEXT_FIELD.search(text):
        text = text[: next_field.start()]
    trimmed = text.rstrip(_CLOSING_PUNCTUATION)
    if len(text) - len(trimmed) < 8 and not text.endswith(b"..."):
        return trimmed
    return text


def is_placeholder(text: bytes) -> bool:
    """A variable, a template's slot, a mask or a stock word, where a secret could have been."""
    return bool(_PLACEHOLDER.fullmatch(text))


def is_wordy(text: bytes, share: float = 0.7) -> bool:
    """Whether that share of its letters and digits make pronounceable words."""
    text = text[:_JUDGED_BYTES]
    in_words = sum(len(word) for word in _WORD.findall(text) if not _UNPRONOUNCEABLE.search(word))
    return in_words >= share * len(re.findall(rb"[A-Za-z0-9]", text)) > 0


def is_expression(text: bytes) -> bool:
    """Such as `settings.SECRET` or `read(path)`. A random password can have that shape, but not the words."""
    if not _EXPRESSION.fullmatch(text):
        return False
    if (call := _CALL.match(text)) and is_wordy(call[0]):
        return True
    has_only_plain_symbols = not re.search(rb"[~^%#@|+=$]", text)
    return is_wordy(text, 0.6 if has_only_plain_symbols else 0.8) or bool(re.fullmatch(rb"[a-z_.()\[\]]+\d?", text))


def is_identifier(text: bytes) -> bool:
    if not _IDENTIFIER.fullmatch(text):
        return False
    return text.islower() or is_wordy(text)


def is_slug(text: bytes) -> bool:
    """Such as `app-settings-v2`."""
    return bool(_SLUG.fullmatch(text)) and is_wordy(text, 0.65)


def is_literal(value: Value) -> bool:
    """Enough, where only a secret or a reference to one can stand."""
    if len(value.text) < 4 or is_placeholder(value.text):
        return False
    return value.is_quoted or not is_expression(value.text)


def looks_generated(text: bytes, shortest: int = 12) -> bool:
    if len(text) < shortest or b" " in text or not text.isascii() or not re.search(rb"[A-Za-z]", text):
        return False
    if is_placeholder(text) or is_expression(text) or is_identifier(text) or is_slug(text):
        return False
    return bool(re.search(rb"\d|[a-z][A-Z]|[A-Z][!-/:-@]+[a-z]", text)) or not is_wordy(text)


def looks_like_password(text: bytes) -> bool:
    """For places where a word or a variable is as likely, such as a sentence or `password: …`."""
    if len(text) < 6 or is_placeholder(text) or is_expression(text) or is_identifier(text):
        return False
    if text.isdigit():
        return True
    if re.fullmatch(rb"[a-z]{16,}|[a-z]+(?:-[a-z]+){3,}", text):  # a passphrase
        return True
    if _TERM_OF_THE_TRADE.fullmatch(text):
        return False
    has_letter_and_digit = re.search(rb"[A-Za-z]", text) and re.search(rb"\d", text)
    has_inner_symbol = re.search(rb"[A-Za-z][!@#$%^&+~]+[A-Za-z]", text)
    return bool(has_letter_and_digit or has_inner_symbol) or looks_generated(text, 8)
