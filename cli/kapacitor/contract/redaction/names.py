"""Whether a name, such as that of a variable or a field, says that its value is a secret."""

import functools
import re
from typing import Literal, NamedTuple

from kapacitor.contract.redaction import values
from kapacitor.contract.redaction.values import Value

TELLING_WORDS = (
    r"(?:(?i:secret|token|pass(?:w(?:or)?d|phrase|code)|pwd|[_.-]p(?:ass|w)|credential|_auth|[_.-]key|key-data"
    r"|(?:api|access|account|private|signing|encryption|master|license|auth|app)key)|[a-z]Pass|\bpass|\bPASS|\bpw|_PAT\b)"
)
"""A wide net for RE2, which `meaning_of` then narrows."""

_WORDS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(rb".*(?:passw(?:or)?d|passphrase|passcode|pwd)|(?:ssh|db|store|key|require)?pass|pw")
_TOKEN = re.compile(rb".*(?:secret|token)|credentials?|.*(?:api|access|account|private|secret|master|auth|app)key")
_KINDS_OF_SECRET_KEY = re.compile(rb"api|access|account|private|secret|signing|encryption|master|license|auth|app")
_DESCRIBES_A_SECRET = re.compile(
    rb"""(?x) file(?:name)?|path|dir|ur[li]|endpoint|name|ids?|arn|ref|type|kind|len(?:gth)?|size|count|min|max|limit
    |ttl|timeout|expir\w*|lifetime|age|at|date|time|hash(?:ers?)?|digest|header|field|param|label|placeholder|hint|text
    |message|msg|error|prompt|title|env|var|prefix|suffix|regexp?|pattern|policy|format|mode|method|algorithm|version
    |encryption|enabled|required|usage|budget|address|provider|source|manager|helper|command|cmd|stdin|class
    |selector|rate|through|index|scopes?|issuer|audience|input|strength|template|validators?|authentication"""
)
_NOT_A_SECRET_KEY = re.compile(rb"pub(?:lic|lishable)?|cache|idempotency|primary|foreign|sort|partition|page|next")

_SAYS_IT_IS_AN_EXAMPLE = re.compile(rb"(?i)(?:^|[_-])(?:test|your|example|fake|dummy|mock|sample)[_-]")
_ISSUES_ACCESS_TOKENS = re.compile(rb"gh|git(?:hub|lab)?|azure|devops|ado|airtable|docker(?:hub)?|jira")
_ORDINARY_CONSTANT = re.compile(rb"\d+|/?[A-Z]?[a-z]+(?:[ _/-][a-z]+)*[.!]?")
_CHARACTER_CLASS = re.compile(rb"\[\^?\\[wWdDsS]|a-z|A-Z|0-9")
_TYPE_OF_A_SECRET = re.compile(rb"[\w.]+(?:Key|Credential|Token)(?:s|Types?)?")


class Meaning(NamedTuple):
    kind: Literal["password", "secret", "token", "key"]
    """In falling order of certainty: any text may be a password, but most keys are not credentials."""
    has_suffix: bool


@functools.lru_cache(maxsize=4096)
def meaning_of(name: bytes) -> Meaning | None:
    """Going by the name's last telling word. None if it has none, or only describes a secret, as `TOKEN_URL` does."""
    if name in (b"PWD", b"OLDPWD"):  # mostly the shell's folder
        return Meaning("token", has_suffix=False)
    words = [word.lower() for word in _WORDS.findall(name)]
    if words[-2:] == [b"secret", b"id"]:  # Vault's name for a role's password
        return Meaning("key", has_suffix=False)
    for position in reversed(range(len(words))):
        word, before = words[position], words[position - 1] if position else b""
        has_suffix = position < len(words) - 1
        if _DESCRIBES_A_SECRET.fullmatch(word):
            return None
        if _PASSWORD.fullmatch(word):
            is_a_verb_too = word == b"pass" and not name.isupper()
            return Meaning("password", has_suffix or is_a_verb_too)
        if word == b"key" and _KINDS_OF_SECRET_KEY.fullmatch(before):
            return Meaning("secret" if before == b"secret" else "token", has_suffix)
        if word in (b"key", b"token") and _NOT_A_SECRET_KEY.fullmatch(before):
            return None
        if _TOKEN.fullmatch(word) or (word == b"auth" and not has_suffix):
            return Meaning("secret" if word.endswith(b"secret") else "token", has_suffix)
        if word == b"pat" and _ISSUES_ACCESS_TOKENS.fullmatch(before):  # otherwise it is short for "pattern"
            return Meaning("key", has_suffix)
        if word == b"key" and before and (name.isupper() or name.endswith(b"-key-data")):
            return Meaning("key", has_suffix)
    return None


def is_secret(name: bytes, value: Value, is_setting: bool = False) -> bool:
    """`is_setting` says that the value cannot be a variable, as in `NAME=value` or `--name=value`."""
    meaning = meaning_of(name)
    text = value.text
    if meaning is None or not values.is_literal(value):
        return False
    if meaning.kind != "password" and _is_about_tokens(value):
        return False
    if meaning.kind == "key":
        return values.looks_generated(text, 16)
    if name == b"PASS" and not is_setting:  # how test runners report success
        return False
    if meaning.has_suffix and not name.isupper():
        if meaning.kind == "password":
            return values.looks_like_password(text) and not values.is_slug(text) and b" " not in text
        return values.looks_generated(text, 16)
    if re.fullmatch(rb"[A-Z]+(?:_[A-Z]+)+", text):  # another variable's name
        return False
    if meaning.kind == "password":
        is_about_passwords = name.startswith(b"PASSWORD_") and _ORDINARY_CONSTANT.fullmatch(text)
        is_its_own_name = text == name.lower() and b"_" in name
        is_ordinary = is_its_own_name or (is_about_passwords and (text.isdigit() or not is_setting))
        return not is_ordinary and _is_password(value, is_setting)
    if values.looks_generated(text, 8 if value.is_quoted or is_setting else 12):
        return True
    is_chosen_by_hand = is_setting or (meaning.kind == "secret" and value.is_quoted and name.isupper())
    return is_chosen_by_hand and not meaning.has_suffix and bool(re.fullmatch(rb"(?![\d_]+$|/)\S{8,}", text))


def _is_about_tokens(value: Value) -> bool:
    """A stand-in such as `your-key`, a lexer's pattern, or a type such as `Ed25519PrivateKey`."""
    if _SAYS_IT_IS_AN_EXAMPLE.search(value.text):
        return values.is_slug(value.text)
    return bool(_CHARACTER_CLASS.search(value.text) if value.is_quoted else _TYPE_OF_A_SECRET.fullmatch(value.text))


def _is_password(value: Value, is_setting: bool) -> bool:
    text = value.text
    if value.is_quoted:
        is_message = b" " in text and re.search(rb"(?i)password|^ | $", text)
        return not is_message
    if is_setting:
        return True
    is_plain_word = text.isalpha() and text.islower() and len(text) >= 12
    return is_plain_word or values.looks_like_password(text)
