"""Where secrets stand in text. Each rule is an RE2 pattern, and a function that judges what the pattern found."""

from typing import NamedTuple

from kapacitor.contract.redaction import formats, locators, names, values


class Rule(NamedTuple):
    pattern: str
    locate: locators.Locator


# Names with values

_QUOTE = r"""\\?["']?"""
_TELLING_NAME = rf"{names.TELLING_WORDS}[\w-]*"


_WHOLE_NAME = rf"([\w./:-]*{_TELLING_NAME})"
_NAME_FIELD = rf"(?i:name|key){_QUOTE} ?[:=] ?{_QUOTE}{_WHOLE_NAME}{_QUOTE}"
_VALUE_FIELD = rf"{_QUOTE}(?i:(?:parameter)?value){_QUOTE} ?[:=] ?"
_TYPE_FIELD = rf"{_QUOTE}(?i:type){_QUOTE} ?[:=] ?{_QUOTE}\w+{_QUOTE}"
# What a file listing or a diff puts between two lines counts as space.
_BETWEEN_FIELDS = r"(?:[\s,+-]|\\n|\d+[\t→:])+"
_CALL_WITH_NAME_AND_VALUE = r"(?i:define|[gs]etenv|putenv|[gs]etProperty|environ\.(?:get|setdefault)|ENV\.fetch)"
_ASSIGNMENTS = (
    Rule(
        rf"""{_TELLING_NAME}\\?["'\]*`]*(?::\s?(?:str|string|String)\b)?[ \t]*(?::= |=> ?|\?= |:\*\* |[=:])[ \t]*""",
        locators.named_value,
    ),
    Rule(rf"{_NAME_FIELD}{_BETWEEN_FIELDS}(?:{_TYPE_FIELD}{_BETWEEN_FIELDS})?{_VALUE_FIELD}", locators.paired_value),
    Rule(rf"""{_VALUE_FIELD}("[^"\n]+"|'[^'\n]+'), ?{_QUOTE}{_NAME_FIELD}""", locators.value_before_its_name),
    Rule(rf"- value: (\S+)\r?\n[ +\d\t→]+{_NAME_FIELD}", locators.value_before_its_name),
    Rule(rf"<{_WHOLE_NAME}>([^<\n]+)</", locators.element_text),
    Rule(
        rf"""{_CALL_WITH_NAME_AND_VALUE}\(["']{_WHOLE_NAME}["'], ?""",
        locators.paired_value,
    ),
    Rule(rf"(?:\b(?:ENV|setx?|setenv) |\s--?){_WHOLE_NAME} +", locators.spaced_value),
    Rule(r"""(?:aws_secret_access_key|:_authToken|"auth":) +""", locators.next_value(locators.is_generated)),
)


# Sentences

_PASSWORD_LABELS = (
    r"(?i:(?:\b|_)(?:pass(?:word|wd|phrase|code)|passwort|kennwort|contraseña|clave|senha|palavra-passe|mot de passe|mdp"
    r"|wachtwoord|hasło|lösenord|parola|heslo|salasana|jelszó|adgangskode|passord|kata sandi|mật khẩu|sifre)"
    r"|şifre|парол[ьяеию]м?|лозинка|κωδικός|密码|密碼|口令|パスワード|暗証番号|비밀번호|암호|كلمة (?:المرور|السر)|رمز عبور"
    r"|סיסמה|पासवर्ड|รหัสผ่าน)"
)
_TOKEN_LABELS = (
    r"(?i:\b(?:token|secret|(?:api|access|secret) key)|токен|секрет|ключ|密钥|密鑰|秘钥|令牌|トークン|キー|토큰)"
)
_IS = (
    r"(?: (?:is|was|to|ist|lautet|es|est|é|è|är|er|это|là|adalah|-|–|—)(?: now| still| set to)?:? +"
    r"|\x22?[ *]*(?::|：|=|(?:是|为|為|は|는|은)[:：]?)\*{0,2} *)"
)
_TOKEN_IS = r"(?: is:? | *(?:：|是|为|は) *|(?: [^\x00-\x7f]+){0,3}: )"
_FEW_WORDS = r"(?:[^\x00-\x7f]*?|(?: [^\s:=,;(){}]+){1,5}?)"


_SENTENCES = (
    Rule(r"\b(?:pw|pwd|pass|password)(?: is|'s) ", locators.in_sentence(locators.is_unmistakable_password)),
    Rule(r"(?i:password)(?::\r?\n[ \t]*| -> | \| )", locators.alone_on_its_line),
    Rule(r"([^\s>]{6,}) (?:as|is) (?:the|my|your) password\b", locators.group(locators.is_password_before_its_label)),
    Rule(rf"{_PASSWORD_LABELS}{_IS}", locators.in_sentence(locators.is_password_in_prose)),
    Rule(rf"{_PASSWORD_LABELS}{_FEW_WORDS}{_IS}", locators.in_sentence(locators.is_unmistakable_password)),
    Rule(rf"{_PASSWORD_LABELS}[ \t]+", locators.in_sentence(locators.is_unmistakable_password)),
    Rule(
        rf"{_TOKEN_LABELS}{_TOKEN_IS}",
        locators.in_sentence(locators.is_token_in_prose),
    ),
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
    r"lftp": r"-u [\w.@-]+,",
    r"gh secret set": r"(?:-b|--body) ",
    r"ssh-keygen": r"-[NP] ",
    r"openssl": r"(?:-k |-pass(?:in|out|word)? pass:)",
    r"curl|https?": r"""(?:-[a-zA-Z]*u|--(?:proxy-)?user|--auth|-a)[ =]?["']?[\w.@-]*:""",
    r"smbclient|rpcclient": r"""-U ?["']?[\w.\\/-]+%""",
}
_USER_THEN_PASSWORD = r"(?:htpasswd -\w*b\w* (?:[\w./-]*[./][\w./-]* )?|rabbitmqctl (?:add_user|change_password) )\w+ "


_COMMANDS = (
    *(
        Rule(rf"\b(?:{program})(?: {_SAME_COMMAND})? {flag}", locators.next_value(locators.is_argument))
        for program, flag in _PASSWORD_FLAGS.items()
    ),
    Rule(r"\b(?:requirepass|masterauth) ", locators.next_value(locators.is_password_in_prose)),
    Rule(r" -(?:src|dest)?(?:store|key)pass ", locators.next_value(locators.is_argument)),
    Rule(r"(?:vault login|\bAUTH|/user:\S+) ", locators.next_value(locators.is_unmistakable_password)),
    Rule(
        r"""(?:ConvertTo-SecureString(?: -String)? |[Aa]uth=?\(["']\w+["'], ?)""",
        locators.next_value(locators.is_string_or_password),
    ),
    Rule(_USER_THEN_PASSWORD, locators.next_value(locators.is_argument)),
    Rule(
        r"""\becho (?:-n )?["']?(\S{4,}?)["']? ?\| ?(?:sudo -S|(?:sudo )?chpasswd|[^\n|]*--password-stdin)""",
        locators.group(locators.is_filled_in),
    ),
    Rule(
        r"(?i:identified (?:with \w+ )?by|(?:with|encrypted|login) password) +",
        locators.next_value(locators.is_string_or_password),
    ),
    Rule(r"(?i:password)(?: |\(| FOR \S+ = )'((?:[^'\n]|'')+)'", locators.group(locators.is_sql_string)),
    Rule(r"\b(?:(?:machine \S+|default)\s+login \S+|machine \w+\.\S+)\s+password[ \t]+", locators.next_value()),
)


# Addresses and headers


_AUTHORIZATION = rf"(?i:authorization){_QUOTE}\]?(?: ?[:=]|,) ?{_QUOTE}"
_ADDRESSES = (
    Rule(r"""://[^\s/:"'?#\[]*:([^\s"]*@[\w\[${][^\s"]*)""", locators.url_password),
    Rule(r"https?://([A-Za-z0-9_-]{20,})(?::|:x-oauth-basic)?@\w", locators.group()),
    Rule(r"\w:(\S+)@(?:tcp|unix)\(", locators.group(locators.is_filled_in)),
    Rule(r"(?:jdbc:oracle:\w+:|sqlplus (?:-\w )*)\w+/(\S+)@", locators.group(locators.is_filled_in)),
    Rule(
        r"(?m)^[\w.*-]+:[56]\d{3}:[\w*-]+:[a-zA-Z][\w.-]*:(\S+)$", locators.group(values.looks_like_password)
    ),  # .pgpass
    Rule(rf"(?:{formats.WEBHOOKS})/([\w/@-]{{20,}})", locators.group()),
    Rule(r"[?&](?:sig|(?:X-Amz-|X-Goog-)?Signature|key)=([\w%+/=-]{20,})", locators.group(values.looks_generated)),
    Rule(rf"{_AUTHORIZATION}(?i:bearer|basic|token) ([\w.~+/=|:-]{{8,}})", locators.group(locators.is_bearer)),
    Rule(
        rf"""{_AUTHORIZATION}(?:[A-Za-z][\w-]* (?:\w+=)?)?([\w.~+/=|:-]{{12,}})""",
        locators.group(values.looks_generated),
    ),
    Rule(
        rf"""{_AUTHORIZATION}[\w-]+ [^\n]*?\b(?:response|[Ss]ignature|oauth_signature|mac)={_QUOTE}([\w%+/=-]{{12,}})""",
        locators.group(locators.is_credential),
    ),
    Rule(r"\b[Bb]earer ([\w.~+/=-]{20,})", locators.group(values.looks_generated)),
    Rule(r"""(?i:cookie): [\w.-]+=([^\n"'<]{16,})""", locators.group(locators.holds_a_generated_cookie)),
)


_PRIVATE_KEY_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_KEYS = (
    # Without an END line, as when output is cut, the key is the base64 that follows.
    Rule(
        rf"(-----BEGIN {_PRIVATE_KEY_LABEL}(?:(?:[^-]|-{{1,4}}[^-])*-----END {_PRIVATE_KEY_LABEL}"
        r"|(?:(?:\s|\\[nr]|\d+[\t→]|[+>-])*[A-Za-z0-9+/=]{16,})+))",
        locators.group(locators.holds_key_material),
    ),
    Rule(rf"(?:\b|_|\\[nrt]|%[0-9A-F]{{2}})({formats.KNOWN_FORMATS})", locators.group()),
    Rule(rf"({formats.MARKED_INSIDE})", locators.group()),
)

RULES = (*_KEYS, *_ADDRESSES, *_ASSIGNMENTS, *_COMMANDS, *_SENTENCES)
