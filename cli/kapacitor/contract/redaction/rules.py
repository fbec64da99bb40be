"""Where secrets stand in text. Each rule is an RE2 pattern, and a function that judges what the pattern found."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from kapacitor.contract.redaction import formats, names, values
from kapacitor.contract.redaction.values import Span, Value, value_at

Match = Any  # RE2's bindings have no types.
Locator = Callable[[bytes, Match], Span | None]


class Rule(NamedTuple):
    pattern: str
    locate: Locator


def _group(confirm: Callable[[bytes], object] = bool) -> Locator:
    """The pattern's first group is the secret."""

    def locate(data: bytes, match: Match) -> Span | None:
        start, end = match.span(1)
        return (start, end) if confirm(data[start:end]) else None

    return locate


def _next_value(confirm: Callable[[Value], object] = values.is_literal) -> Locator:
    """The secret is the value that follows the match."""

    def locate(data: bytes, match: Match) -> Span | None:
        value = value_at(data, match.end())
        return value.span(data) if confirm(value) else None

    return locate


def _is_filled_in(text: bytes) -> bool:
    return not values.is_placeholder(text)


def _is_generated(value: Value) -> bool:
    return values.looks_generated(value.text, 16)


def _holds_key_material(block: bytes) -> bool:
    return bool(re.search(rb"[A-Za-z0-9+/]{32}|-----\s*(?:\\n|\n)[\w+/=\s\\]+-----END", block))


# Names with values

_QUOTE = r"""\\?["']?"""
_TELLING_NAME = rf"{names.TELLING_WORDS}[\w-]*"
_NAME_BACKWARDS = re.compile(rb"[\w.-]*")
_LONGER_OPERATOR = re.compile(rb"""(?:===?|=>|::)(?:$|["']|[A-Za-z_][a-z_]{2}[\w.]*+(?:$|[(<\[]))""")
_NAME_AND_OPERATOR = re.compile(rb"(?s)([\w.-]+)(.*)")


def _named_value(data: bytes, match: Match) -> Span | None:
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


def _paired_value(data: bytes, match: Match) -> Span | None:
    value = value_at(data, match.end())
    return value.span(data) if names.is_secret(match.group(1)[-120:], value, is_setting=True) else None


def _value_before_its_name(data: bytes, match: Match) -> Span | None:
    value = value_at(data, match.start(1))
    return value.span(data) if names.is_secret(match.group(2)[-120:], value, is_setting=True) else None


def _spaced_value(data: bytes, match: Match) -> Span | None:
    """With only a space after the name, a word that follows may well be prose."""
    span = _paired_value(data, match)
    return span if span and _is_password_in_prose(value_at(data, match.end())) else None


_WHOLE_NAME = rf"([\w.-]*{_TELLING_NAME})"
_NAME_FIELD = rf"(?i:name|key){_QUOTE} ?[:=] ?{_QUOTE}{_WHOLE_NAME}{_QUOTE}"
_VALUE_FIELD = rf"{_QUOTE}(?i:(?:parameter)?value){_QUOTE} ?[:=] ?"
# What a file listing or a diff puts between two lines counts as space.
_BETWEEN_FIELDS = r"(?:[\s,+-]|\\n|\d+[\t→:])+"
_ASSIGNMENTS = (
    Rule(
        rf"""{_TELLING_NAME}\\?["'\]*`]*(?::\s?(?:str|string|String)\b)?[ \t]*(?::= |=> ?|\?= |:\*\* |[=:])[ \t]*""",
        _named_value,
    ),
    Rule(rf"{_NAME_FIELD}{_BETWEEN_FIELDS}{_VALUE_FIELD}", _paired_value),
    Rule(rf"""{_VALUE_FIELD}("[^"\n]+"|'[^'\n]+'), ?{_QUOTE}{_NAME_FIELD}""", _value_before_its_name),
    Rule(rf"<{_WHOLE_NAME}>", _paired_value),
    Rule(rf"""(?i:define|setenv|putenv|setProperty)\(["']{_WHOLE_NAME}["'], ?""", _paired_value),
    Rule(rf"(?:\b(?:ENV|setx?|setenv) |\s--?){_WHOLE_NAME} +", _spaced_value),
    Rule(r"""(?:aws_secret_access_key|:_authToken|"auth":) +""", _next_value(_is_generated)),
)


# Sentences

_PASSWORD_LABELS = (
    r"(?i:\b(?:pass(?:word|wd|phrase|code)|passwort|kennwort|contraseña|clave|senha|palavra-passe|mot de passe|mdp"
    r"|wachtwoord|hasło|lösenord|parola|heslo|salasana|jelszó|adgangskode|passord|kata sandi|mật khẩu|sifre)"
    r"|şifre|парол[ьяеию]м?|лозинка|κωδικός|密码|密碼|口令|パスワード|暗証番号|비밀번호|암호|كلمة (?:المرور|السر)|رمز عبور"
    r"|סיסמה|पासवर्ड|รหัสผ่าน)"
)
_TOKEN_LABELS = (
    r"(?i:\b(?:token|secret|(?:api|access|secret) key)|токен|секрет|ключ|密钥|密鑰|秘钥|令牌|トークン|キー|토큰)"
)
_IS = (
    r"(?: (?:is|was|to|ist|lautet|es|est|é|è|är|er|это|là|adalah|-|–|—)(?: now| still| set to)?:? +"
    r"|[ *]*(?::|：|=|是|为|為|は|는|은)\*{0,2} *)"
)
_FEW_WORDS = r"(?:[^\x00-\x7f]*?|(?: [^\s:=,;(){}]+){1,5}?)"


def _is_password_in_prose(value: Value) -> bool:
    if value.is_quoted:
        is_a_name = values.is_identifier(value.text) or values.is_expression(value.text)
        return values.is_literal(value) and not is_a_name and _is_one_ascii_word(value.text)
    return _is_unmistakable_password(value)


def _is_unmistakable_password(value: Value) -> bool:
    text = value.text
    is_a_place_or_size = re.fullmatch(rb"[\w./-]+\.[a-z]{2,4}(?::\d+)?|\d+-?[a-z]+|--[a-z-]+", text)
    is_a_compound = values.is_slug(text) and re.search(rb"[-_/.]", text) and text.count(b"-") < 3
    return _is_one_ascii_word(text) and values.looks_like_password(text) and not (is_a_place_or_size or is_a_compound)


def _is_one_ascii_word(text: bytes) -> bool:
    return text.isascii() and b" " not in text


def _in_sentence(confirm: Callable[[Value], bool]) -> Locator:
    """Some scripts put no space after a word, so the value ends where its ASCII does."""

    def locate(data: bytes, match: Match) -> Span | None:
        value = value_at(data, match.end())
        if ascii_part := re.match(rb"(?:\xc2\xab|\xe2\x80[\x98\x9c])?([!-~]+)[\x80-\xff]", value.text):
            start, end = ascii_part.span(1)
            value = Value(value.start + start, value.start + end, ascii_part[1], is_quoted=False)
        return value.span(data) if confirm(value) else None

    return locate


_SENTENCES = (
    Rule(rf"{_PASSWORD_LABELS}{_IS}", _in_sentence(_is_password_in_prose)),
    Rule(rf"{_PASSWORD_LABELS}{_FEW_WORDS}{_IS}", _in_sentence(_is_unmistakable_password)),
    Rule(rf"{_PASSWORD_LABELS}[ \t]+", _in_sentence(_is_unmistakable_password)),
    Rule(rf"{_TOKEN_LABELS}(?: is:? | *(?:：|是|为|は) *|(?: [^\x00-\x7f]+){{0,3}}: )", _in_sentence(_is_generated)),
)


# Commands

_SAME_COMMAND = r"(?:[^\n|&;]|[&;][^&\s]|\\\n)*?"
_PASSWORD_FLAGS = {
    r"sshpass": r"-p ?",
    r"(?:docker|podman|buildah|skopeo|nerdctl|oras|registry|az|oc|cf) login": r"-p[ =]",
    r"(?:redis|valkey|keydb)-(?:cli|benchmark)": r"(?:-a|--pass) ",
    r"mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar": r"-p",
    r"mongo(?:sh|dump|restore|export|import)?|cqlsh|cypher-shell|rabbitmqadmin": r"-p ",
    r"sqlcmd|bcp|[iot]sql|mosquitto_[ps]ub|ipmitool|(?:un)?zip": r"-P ?",
    r"ldap(?:search|add|modify|delete|whoami|passwd)|security add-\w+-password": r"-w ",
    r"ssh-keygen": r"-[NP] ",
    r"openssl": r"(?:-k |-pass(?:in|out|word)? pass:)",
    r"keytool|jarsigner": r"-(?:src|dest)?storepass ",
    r"curl|https?": r"""(?:-[a-zA-Z]*u|--(?:proxy-)?user|--auth|-a)[ =]?["']?[\w.@-]*:""",
    r"smbclient|rpcclient": r"""-U ?["']?[\w.\\/-]+%""",
}
_USER_THEN_PASSWORD = r"(?:htpasswd -\w*b\w* (?:[\w./-]*[./][\w./-]* )?|rabbitmqctl (?:add_user|change_password) )\w+ "


def _is_argument(value: Value) -> bool:
    is_a_flag_or_port = re.fullmatch(rb"--?[a-z-]+|\d+:\d+|/[/\w].*\.\w+(?:/.*)?", value.text)
    return values.is_literal(value) and not is_a_flag_or_port


_COMMANDS = (
    *(
        Rule(rf"\b(?:{program})(?: {_SAME_COMMAND})? {flag}", _next_value(_is_argument))
        for program, flag in _PASSWORD_FLAGS.items()
    ),
    Rule(r"\b(?:requirepass|masterauth) ", _next_value(_is_password_in_prose)),
    Rule(_USER_THEN_PASSWORD, _next_value(_is_argument)),
    Rule(
        r"""\becho (?:-n )?["']?(\S{4,}?)["']? ?\| ?(?:sudo -S|(?:sudo )?chpasswd|[^\n|]*--password-stdin)""",
        _group(_is_filled_in),
    ),
    Rule(r"(?i:identified (?:with \w+ )?by|(?:with|encrypted|login) password) +", _next_value(lambda v: _is_sql(v))),
    Rule(r"(?i:password)(?: |\(| FOR \S+ = )'((?:[^'\n]|'')+)'", _group(lambda text: _is_sql_string(text))),
    Rule(r"\b(?:(?:machine \S+|default)\s+login \S+|machine \w+\.\S+)\s+password[ \t]+", _next_value()),
)


def _is_sql(value: Value) -> bool:
    return values.is_literal(value) if value.is_quoted else _is_unmistakable_password(value)


def _is_sql_string(text: bytes) -> bool:
    """In `'Enter password ' + name + '`, the first quote ends a string."""
    return len(text) >= 4 and _is_filled_in(text) and not re.match(rb"[,;:)\]}]* ", text)


# Addresses and headers

_HOST = re.compile(rb"@(?:[a-z0-9][a-z0-9.-]{1,200}+|\$\{?\w++\}?)(?::\d++)?(?:/[\w?-]|/?['`,;)]*$|[?,][a-z]{2})")
_PORT_AND_PATH = re.compile(rb"(?:\d{2,5}|\$?\{\w+\}|\$\w+)(?:[?#][\w.\[\]-]+=|/[/@.\w-]*(?:$|[?#:=+])|['`,;)\]])")


def _url_password(data: bytes, match: Match) -> Span | None:
    """The password may hold `@` and `/`, so it ends at the first `@` that a likely host follows, or else at the last."""
    start, end = match.span(1)
    rest = data[start:end]
    host = _HOST.search(rest)
    password = rest[: host.start() if host else rest.rindex(b"@")]
    if not password or b"://" in password or values.is_placeholder(password):
        return None
    if _PORT_AND_PATH.match(password) and not (b"/" in password[:6] and _is_base64_noise(password)):
        return None
    return start, start + len(password)


def _is_base64_noise(text: bytes) -> bool:
    return bool(re.fullmatch(rb"[A-Za-z0-9+/=]{12,}", text) and re.search(rb"[A-Z]", text)) and not values.is_wordy(
        text
    )


def _is_credential(text: bytes) -> bool:
    return _is_filled_in(text) and not values.is_slug(text) and not values.is_expression(text)


_AUTHORIZATION = rf"(?i:authorization){_QUOTE}\]?(?: ?[:=]|,) ?{_QUOTE}"
_ADDRESSES = (
    Rule(r"""://[^\s/:"'?#\[]*:([^\s"]*@[\w\[${][^\s"]*)""", _url_password),
    Rule(r"https?://([A-Za-z0-9_-]{20,})(?::|:x-oauth-basic)?@\w", _group()),
    Rule(r"\w:(\S+)@(?:tcp|unix)\(", _group(_is_filled_in)),
    Rule(r"(?:jdbc:oracle:\w+:|sqlplus (?:-\w )*)\w+/(\S+)@", _group(_is_filled_in)),
    Rule(r"(?m)^[\w.*-]+:[56]\d{3}:[\w*-]+:[a-zA-Z][\w.-]*:(\S+)$", _group(values.looks_like_password)),  # .pgpass
    Rule(rf"(?:{formats.WEBHOOKS})/([\w/@-]{{20,}})", _group()),
    Rule(r"[?&](?:sig|(?:X-Amz-|X-Goog-)?Signature|key)=([\w%+/=-]{20,})", _group(values.looks_generated)),
    Rule(rf"{_AUTHORIZATION}(?i:bearer|basic|token) ([\w.~+/=|:-]{{8,}})", _group(lambda text: _is_bearer(text))),
    Rule(rf"""{_AUTHORIZATION}(?:[A-Za-z][\w-]* (?:\w+=)?)?([\w.~+/=|:-]{{12,}})""", _group(values.looks_generated)),
    Rule(
        rf"""{_AUTHORIZATION}[\w-]+ [^\n]*?\b(?:response|[Ss]ignature|oauth_signature|mac)={_QUOTE}([\w%+/=-]{{12,}})""",
        _group(_is_credential),
    ),
    Rule(r"\b[Bb]earer ([\w.~+/=-]{20,})", _group(values.looks_generated)),
    Rule(r"""(?i:cookie): [\w.-]+=([^\n"']{16,})""", _group(lambda text: _holds_a_generated_cookie(text))),
)


def _is_bearer(text: bytes) -> bool:
    return _is_filled_in(text) and not re.fullmatch(rb"[A-Z_]+", text)


def _holds_a_generated_cookie(cookies: bytes) -> bool:
    return any(values.looks_generated(part) for part in re.split(rb"[; =]", cookies[:4000]))


_PRIVATE_KEY_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_KEYS = (
    # Without an END line, as when output is cut, the key is the base64 that follows.
    Rule(
        rf"(-----BEGIN {_PRIVATE_KEY_LABEL}(?:(?:[^-]|-{{1,4}}[^-])*-----END {_PRIVATE_KEY_LABEL}"
        r"|(?:(?:\s|\\[nr]|\d+[\t→]|[+>-])*[A-Za-z0-9+/=]{16,})+))",
        _group(_holds_key_material),
    ),
    Rule(rf"(?:\b|_|\\[nrt]|%[0-9A-F]{{2}})({formats.KNOWN_FORMATS})", _group()),
    Rule(rf"({formats.MARKED_INSIDE})", _group()),
)

RULES = (*_KEYS, *_ADDRESSES, *_ASSIGNMENTS, *_COMMANDS, *_SENTENCES)
