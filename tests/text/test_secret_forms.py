import json

import pytest

from kapacitor.contract.redaction import Redactor, redact, redact_json
from kapacitor.contract.redaction.lines import clean_line, cut_down
from kapacitor.contract.redaction.records import Cleaner
from kapacitor.contract.uploads import OVERSIZED_LINE
from kapacitor_server.problems import Invalid
from kapacitor_server.text.leak_hashes import LeakFinder, hash_of, spellings_of
from kapacitor_server.text.tenant_rules import check_pattern
from kapacitor_server.transcripts import decode_batch, read_batch
from tests.bench.redaction import FAMILIES, survivors
from tests.support.servers import SAMPLES

SECRET = "Vx4m9Qw2Lp7z"
IMAGE = "iVBORw0KGgo" + "A1b2" * 40


@pytest.mark.parametrize("family", FAMILIES)
def test_at_least_99_percent_of_generated_secrets_leave_no_piece(family):
    assert len(survivors(family, count=600, seed=7)) <= 6


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("DB_PASSWORD=§ psql", "a;b,c'd\"e(f[9"),
        ("docker run -e 'DB_PASSWORD=§' app", "$9k{r)<Tq"),
        ("Server=db;Password=§;Database=shop", "swordfish"),
        ("postgres://app:§@db/shop?user=a@b.com", "ab/cd@ef"),
        ("the wifi password is §, thanks", "Summer2024"),
        ('the password is "§"', "swordfish"),
        ("I changed the password to § today", "hunter2"),
        ('os.getenv("DB_PASSWORD", "§")', SECRET),
        ("Пароль — §", SECRET),
        ("数据库密码是§请保密", SECRET),
        ("**Password:** `§`", SECRET),
        ("machine git.test login ci password §", "swordfish"),
        ("machine git.test password § login ci", "swordfish"),
        ("db.internal:5432:shop:app:§", SECRET),
        ("docker login \\\n  -u ci \\\n  -p § registry.test", SECRET),
        ("htpasswd -bc ./users admin §", SECRET),
        ("<password>§</password>", "swordfish"),
        ("define('DB_PASSWORD', '§');", "swordfish"),
        ("     4→- name: API_TOKEN\n     5→  value: §", SECRET),
        ('password := "§"', "swordfish"),
        ("my api key is §", SECRET * 2),
        ("requirepass §", SECRET),
        ("- value: §\n  name: DB_PASSWORD", SECRET),
        ('$ aws ssm\n"Name": "/prod/db/password",\n"Type": "SecureString",\n"Value": "§"', SECRET),
        ('{"密码": "§"}', SECRET),
        ("DB_SENHA=§", SECRET),
        ("数据库的密码为：§", SECRET),
        ("password:\n  §\nuser: app", SECRET),
        ("| password | § |", SECRET),
        ("use § as the password", SECRET),
        ("pw: §", SECRET),
        ("the token is §", SECRET),
        ("GITHUB_PAT=§", SECRET * 2),
        ("PASSWORD_READONLY=§", "swordfish"),
        ("gh secret set NPM_TOKEN --body §", SECRET),
        ('ConvertTo-SecureString "§" -AsPlainText', "swordfish"),
        ("<bash-input>export DB_PASSWORD=§</bash-input>", SECRET),
        ("<user_query>the password is §</user_query>", SECRET),
        ("keytool -storepass § -keypass § -list", SECRET),
        ("access_token=§&state=1", SECRET * 40),
    ],
)
def test_only_the_secret_goes(form, secret):
    expected = form.replace("§", "[REDACTED]")
    assert (redact(form.replace("§", secret)), redact(expected)) == (expected, expected)


@pytest.mark.parametrize(
    "text",
    [
        'STORAGE_KEY = "app-settings-v2"',
        'const TOKEN_STORAGE_KEY = "my-app-auth-token-storage-v2"; AUTH_KEY = "auth-state-v3"',
        "password: passwordHash2",
        'PASSWORD_RESET_ROUTE = "/reset-password"; INVALID_PASSWORD = "invalid_password"; password2 = password1',
        "the password is SHA256-hashed, as in docker://app:1.2@sha256:abc",
        "private_key: Ed25519PrivateKey, token = re.compile(r'[a-z0-9]+'); TOKEN=$(gh-cli auth)",
        "{ password: user2.passwordHash, token: sha256Token, secret: new_secret_2 }",
        "http://localhost:3000?email=a@b.com and http://localhost:5173/@vite/client",
        "http://127.0.0.1:8000/users/ada@example.com http://${HOST}:${PORT}/x?to=a@b.com",
        "PASSWORD_MIN_LENGTH=12 TOKEN_TTL_SECONDS=86400 DB_PASSWORD_FILE=/run/secrets/db SECRET_NAME=prod-db-2",
        "the password is incorrect, and the password is stored in config/app2.yaml",
        "The password hash is argon2id. The password length is 12-character.",
        "docker run -p 8080:80 app; ssh -p 2222 host; mkdir -p build2/out; mysql -p shop",
        "docker login -u ci --password-stdin && docker run -p 80:80 app",
        "curl -u $USER:$PASS host; docker run -u 1000:1000 app",
        "--- PASS: TestE2E_Rewind/7_hex_chars (0.00s)",
        "Authorization: Bearer ${token}, Authorization: authHeaderValue",
        "if password==other2value or token=>token.id:",
        "from auth import Password::new2, usePasswordStrength2",
        '{"name": "TOKEN_URL", "value": "oauth2/token1"}',
        "export API_KEY=your-api-key-here POSTHOG_API_KEY=phc_test_key",
        "пароль: обязательное поле, 密码：至少8位",
    ],
)
def test_ordinary_code_and_prose_survive(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "arguments",
    [
        {"password": SECRET},
        {"env": [{"value": SECRET, "type": "plain", "name": "DB_PASSWORD"}]},
        {"headers": {"Authorization": f"Custom {SECRET}"}},
        {"command": ["sshpass", "-p", SECRET, "ssh", "host"]},
        {"lines": ["+- name: DB_PASSWORD", f"+  value: {SECRET}"]},
        {"arguments": json.dumps({"cmd": f'echo "a"\nexport TOKEN="{SECRET}"'})},
        {"output": "\0".join(f"DB_PASSWORD={SECRET}")},
        {"output": f"password: \x1b[1m{SECRET}\x1b[0m"},
        {"id": f"ghp_{SECRET * 3}", f"ghp_{SECRET * 2}": True},
    ],
)
def test_a_secret_that_shows_only_in_json_structure_goes(arguments):
    before = json.dumps(arguments)
    cleaned = redact_json(arguments)
    assert SECRET not in json.dumps(cleaned).replace("\\u0000", "") and "[REDACTED]" in json.dumps(cleaned)
    assert json.dumps(arguments) == before


def test_json_within_a_string_stays_json():
    cleaned = redact_json({"arguments": json.dumps({"cmd": f"PGPASSWORD={SECRET}", "timeout": 5})})
    assert json.loads(cleaned["arguments"]) == {"cmd": "PGPASSWORD=[REDACTED]", "timeout": 5}


@pytest.mark.parametrize(
    "line",
    [
        rb'{"text":"export TOKEN=\"%s\"\nand then it was cu',
        rb'{"a":1}{"input":{"password":"%s"}}',
        b'\0\0{"text":"bad \xff byte, lone \\ud800, DB_PASSWORD=%s"}',
        b"not JSON: DB_PASSWORD=%s",
        b'{"a":' * 3000 + b'"DB_PASSWORD=%s"' + b"}" * 3000,
    ],
    ids=["cut", "joined", "bad bytes", "plain", "deep"],
)
def test_a_damaged_line_is_redacted_and_stays_one_line(line):
    cleaned = clean_line(line % SECRET.encode(), Cleaner())
    assert SECRET.encode() not in cleaned and b"[REDACTED]" in cleaned and b"\n" not in cleaned


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}},
        {"type": "image", "file": {"base64": IMAGE, "type": "image/png"}},
        {"type": "image", "data": IMAGE, "mimeType": "image/png"},
        {"inlineData": {"mimeType": "image/jpeg", "data": IMAGE}},
        {"type": "input_image", "image_url": f"data:image/png;base64,{IMAGE}"},
        {"images": [f"data:image/png;base64,{IMAGE}"] * 2},
        {"type": "text", "text": f"![](data:image/svg+xml;base64,{IMAGE})"},
    ],
)
def test_only_an_images_bytes_are_dropped(block):
    assert redact_json(block) == json.loads(json.dumps(block).replace(IMAGE, ""))


@pytest.mark.parametrize("provider", ["claude", "codex", "gemini"])
def test_cleaned_samples_give_the_same_events(provider):
    paths = sorted((SAMPLES / provider).rglob("*.jsonl"))
    assert paths
    for path in paths:
        lines = path.read_bytes().splitlines()
        cleaner = Cleaner()
        cleaned = [clean_line(line, cleaner) for line in lines]
        before, after = (decode_batch(read_batch(provider, "s", "", None, None, each)) for each in (lines, cleaned))
        assert after.streams == before.streams


def test_a_tenants_pattern_spares_the_ids_that_link_records():
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    line = json.dumps({"uuid": uuid, "text": f"licence {uuid}", "input": {"id": uuid}}).encode()
    cleaned = clean_line(line, Cleaner(Redactor([r"[0-9a-f]{8}-[0-9a-f-]{27}"])))
    assert json.loads(cleaned) == {"uuid": uuid, "text": "licence [REDACTED]", "input": {"id": "[REDACTED]"}}


def test_a_long_line_is_cut_down_or_replaced():
    shorter = cut_down(json.dumps({"id": "a1", "text": "é" * 9000}).encode(), 2000)
    assert len(shorter) <= 2000 and json.loads(shorter)["text"].endswith("é\n[cut: too large to upload]")
    assert cut_down(json.dumps({"many": list(range(9000))}).encode(), 2000) == OVERSIZED_LINE


@pytest.mark.parametrize("pattern", ["", "(", r"(a)\1", "(?=a)b", "x*", r"\w+", "a\nb", r"zz\pL{900}", "z" * 501])
def test_a_broken_or_runaway_pattern_is_refused(pattern):
    with pytest.raises(Invalid):
        check_pattern(pattern)


@pytest.mark.parametrize("spelled", ["Zq7/horse+bat &é", "Zq7%2Fhorse%2Bbat%20%26%C3%A9", r"Zq7\/horse+bat &\u00e9"])
def test_a_leaks_hash_finds_it_even_inside_a_word(spelled):
    redactor = Redactor(more_finders=[LeakFinder(map(hash_of, spellings_of("Zq7/horse+bat &é")))])
    padding = "x" * (2**20 - 15)  # puts the value across the end of the first chunk
    assert redactor(f"Zq7/horse+b {padding}{spelled}x") == f"Zq7/horse+b {padding}[REDACTED]x"
