"""How many generated secrets the built-in rules remove, and what they remove from a real corpus."""

import json
import random
import string
from collections import Counter

from kapacitor.contract.redaction import Redactor, redact
from kapacitor.contract.redaction.lines import clean_line
from kapacitor.contract.redaction.records import Cleaner
from tests.bench.harness import table

PIECE = 8
ALPHANUMERIC = string.ascii_letters + string.digits
ANY_SYMBOL = ALPHANUMERIC + string.punctuation
QUOTABLE = ALPHANUMERIC + "".join(symbol for symbol in string.punctuation if symbol not in "\"'\\`")
COMMON_SYMBOLS = ALPHANUMERIC + "!@#$%^&*-_+="
BASE64 = ALPHANUMERIC + "+/"
HEX = "0123456789abcdef"

# For each family: the alphabets, the range of lengths, and the forms, in which § stands for the secret.
FAMILIES = {
    "Passwords with symbols": (
        [ANY_SYMBOL, COMMON_SYMBOLS, ALPHANUMERIC],
        (10, 32),
        ["DB_PASSWORD=§", "export PGPASSWORD=§ && psql", "A=1\nSMTP_PASS=§\nB=2", "  password: §", "db.password=§"],
    ),
    "Quoted passwords": (
        [QUOTABLE],
        (10, 32),
        ['DB_PASSWORD="§"', "password = '§'", '{"password": "§", "port": 1}', "connect(user='a', passwd='§')"],
    ),
    "A suffix after the telling word": (
        [COMMON_SYMBOLS, ALPHANUMERIC, HEX],
        (16, 40),
        ["DB_PASSWORD_READONLY=§", "DEPLOY_TOKEN_CI=§", "API_KEY_EU_WEST: §", 'clientSecretBackup: "§"'],
    ),
    "Passwords in URLs": (
        [BASE64, COMMON_SYMBOLS],
        (12, 32),
        ["postgres://app:§@db.internal:5432/shop", "REDIS=redis://:§@cache:6379", "git clone https://ci:§@git.test/a"],
    ),
    "Name and value pairs": (
        [QUOTABLE, ALPHANUMERIC],
        (12, 32),
        [
            '{"name": "DB_PASSWORD", "value": "§"}',
            '{\n  "Key": "api_token",\n  "Value": "§"\n}',
            '{"value": "§", "name": "CLIENT_SECRET"}',
            "- name: ADMIN_PASSWORD_OLD\n  value: §",
            "- key: stripe.secret\n  value: '§'",
            '<add key="Password" value="§" />',
        ],
    ),
    "Authorization schemes": (
        [BASE64, HEX],
        (20, 48),
        [
            *(f"Authorization: {scheme} §" for scheme in ("Bearer", "Basic", "ApiKey", "Bot", "SSWS", "Negotiate")),
            "curl -H 'authorization: §' localhost",
            '{"Proxy-Authorization": "NTLM §"}',
            'Authorization: Digest username="a", response="§"',
            "X-Api-Key: §",
        ],
    ),
    "Password flags": (
        [COMMON_SYMBOLS, ALPHANUMERIC],
        (10, 24),
        [
            "sshpass -p § ssh ci@host",
            "docker login -u ci -p § registry.test",
            "redis-cli -h cache -a § ping",
            "mysql -u root -p§ shop",
            "mongosh -u app -p '§'",
            "sqlcmd -S db -U sa -P §",
            "ldapsearch -x -D cn=admin -w §",
            "curl -s -u ci:§ localhost",
            "gpg --passphrase § -d vault.gpg",
            "keytool -list -storepass §",
            "openssl rsa -passin pass:§",
            "echo '§' | sudo -S true",
        ],
    ),
    "SQL": (
        [QUOTABLE],
        (10, 32),
        ["create role app with login password '§';", "ALTER USER a IDENTIFIED BY '§'", "alter role a password '§'"],
    ),
    "DSNs and .netrc": (
        [COMMON_SYMBOLS, ALPHANUMERIC],
        (10, 32),
        [
            "host=db user=app password=§ dbname=shop",
            "Server=db;User Id=sa;Password=§;Encrypt=true",
            "Driver={x};Uid=sa;Pwd=§;",
            "app:§@tcp(db:3306)/shop",
            "jdbc:mysql://db/shop?user=app&password=§&ssl=true",
            "machine git.test login ci password §",
            "machine git.test\n  login ci\n  password §\n",
        ],
    ),
    "Sentences, in several languages": (
        [COMMON_SYMBOLS, ALPHANUMERIC],
        (10, 24),
        [
            "the password is § so use that",
            "The password for the staging database is §.",
            "пароль от базы: §",
            "数据库密码：§",
            "密码是§，请保密",
            "パスワードは§です",
            "비밀번호: §",
            "Das Passwort lautet §",
            "la contraseña es §",
            "mot de passe : §",
        ],
    ),
    "Key prefixes": (
        [ALPHANUMERIC],
        (36, 64),
        [f"use {prefix}§ here" for prefix in ("sb_secret_", "glagent-", "pscale_pw_", "lsv2_pt_", "tvly-", "ghp_")],
    ),
}


def survivors(family, count, seed):
    """The texts, out of `count` generated ones, that still show a piece of their secret after redaction."""
    alphabets, lengths, forms = FAMILIES[family]
    generator = random.Random(f"{seed} {family}")
    left = []
    for _ in range(count):
        secret = "".join(generator.choices(generator.choice(alphabets), k=generator.randint(*lengths)))
        redacted = redact(generator.choice(forms).replace("§", secret))
        if any(secret[start : start + PIECE] in redacted for start in range(len(secret) - PIECE + 1)):
            left.append(redacted)
    return left


class _Witness(Redactor):
    def __init__(self):
        super().__init__()
        self.removed = Counter()

    def spans(self, data):
        spans = super().spans(data)
        for start, end in spans:
            parts = (data[max(start - 40, 0) : start].rpartition(b"\n")[2], data[start:end][:70])
            self.removed["⟦".join(part.decode(errors="replace") for part in parts) + "⟧"] += 1
        return spans


def removed_from(corpus):
    """Each distinct thing that the rules remove, with what stands before it on its line."""
    witness = _Witness()
    cleaner = Cleaner(witness)
    for path in sorted(corpus.rglob("*.jsonl")):
        for line in path.read_bytes().splitlines():
            clean_line(line, cleaner)
    return sorted(witness.removed)


def run(options):
    count = 5000
    shares = {family: 1 - len(survivors(family, count, options.seed)) / count for family in FAMILIES}
    rows = [[family, f"{share:.2%}"] for family, share in shares.items()]
    rows.append(["All", f"{sum(shares.values()) / len(shares):.2%}"])
    table(f"Generated secrets with no {PIECE}-character piece left, {count} of each", ["Form", "Removed"], rows)
    if options.corpus:
        removed = removed_from(options.corpus)
        sample = random.Random(options.seed).sample(removed, min(len(removed), 100))
        print(f"\n{len(sample)} of the {len(removed)} distinct redactions in the corpus, to label:\n")
        print(*(json.dumps(found, ensure_ascii=False) for found in sample), sep="\n")
