import json
import uuid

import pytest
import zstandard

from kapacitor.capture import payloads
from kapacitor.capture.memory_files import Note, upload_notes
from kapacitor.capture.uploader import Uploader, UploadOptions
from kapacitor.contract.uploads import EMPTY_PREFIX
from kapacitor.errors import CliError
from kapacitor.local.transcripts import LocalFile, LocalSession
from kapacitor_server.commands.operator import with_services
from kapacitor_server.commands.upkeep import back_up
from kapacitor_server.identity import redaction_rules
from kapacitor_server.identity.tenants import as_operator
from kapacitor_server.operations import backups
from kapacitor_server.operations.redacting import todays_redactor
from kapacitor_server.settings import Settings
from tests.support.mcp_client import proxy
from tests.support.transcripts import Tool, as_lines, claude_records

SECRET = "Vx4m9Qw2Lp7z"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0K" * 40}}
HEADER = {"provider": "claude", "offset": 0, "prefix_hash": EMPTY_PREFIX.hex()}


class Wire:
    """A client of the real server that keeps all that it sent."""

    timeout = 30

    def __init__(self, person):
        self.http, self.sent = person.http, b""

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def send(self, method, path, body, headers, **options):
        self.sent += zstandard.decompress(body)
        return self.http.request(method, path, content=body, headers=headers).raise_for_status().json()

    def request(self, method, path, fields):
        self.sent += json.dumps(fields).encode()
        return self.http.request(method, path, json=fields).raise_for_status().json()


def sync(person, session_id, records, title=None, reread=False):
    wire = Wire(person)
    session = LocalSession("claude", session_id, [LocalFile(person.write_transcript(records, session_id))], title=title)
    return Uploader(wire, session, UploadOptions(reread=reread)).run(), wire.sent.decode()


def test_secrets_and_images_never_leave_the_machine(ada):
    session = str(uuid.uuid4())
    records = claude_records(f"the password is {SECRET}", "noted", Tool("login", {"password": SECRET}), "see")
    records[-1]["message"]["content"] = [{"type": "text", "text": "see"}, IMAGE]
    _, sent = sync(ada, session, records, title=f"PGPASSWORD={SECRET}")
    assert SECRET not in sent and "iVBORw0K" not in sent
    assert ada.texts(session) == ["the password is [REDACTED]", "noted", "password: [REDACTED]", "ok", "see\n[image]"]


def test_neither_an_unredacted_upload_nor_new_patterns_make_a_rewrite(team, ada):
    session = str(uuid.uuid4())
    records = claude_records(f"DB_PASSWORD={SECRET}", "acme-1111", f"TOKEN={SECRET}", "acme-2222", "acme-3333", "end")
    lines = as_lines(records)
    ada.send_lines(session, lines[:2])  # as the first release's client does
    sync(ada, session, records[:4])
    team.do(redaction_rules.add_pattern, r"acme-(\d{4})")
    outcome, sent = sync(ada, session, records[:5])
    assert (outcome.rewritten, outcome.new_events) == (False, 1) and "acme-3333" not in sent
    assert ada.send_lines(session, lines).json()["new_events"] == 1
    assert ada.get(f"/uploads/{session}")["files"][""]["generation"] == 1
    assert ada.texts(session)[3:] == ["acme-2222", "acme-[REDACTED]", "end"]


def test_a_cut_line_keeps_its_files_hash(ada):
    session = str(uuid.uuid4())
    lines = as_lines(claude_records("heron " * 5000, "done", "more"))
    body = payloads.Encoder(ada.get(f"/uploads/{session}")).encode(HEADER, lines[:2], max_line_bytes=2000)
    assert ada.http.post(f"/api/uploads/{session}", content=body, headers=payloads.HEADERS).is_success
    assert ada.send_lines(session, lines[2:], after=lines[:2]).json()["new_events"] == 1
    assert ada.texts(session)[0].endswith("[cut: too large to upload]")


@pytest.mark.parametrize("hashes", [{"1": "0" * 16}, {"-1": "0" * 16}, {"0": "zz"}, ["0" * 16]])
def test_wrong_original_hashes_are_refused(ada, hashes):
    refusal = ada.send_lines(uuid.uuid4(), as_lines(claude_records("heron")), original_hashes=hashes)
    assert refusal.status_code == 400 and "original_hashes" in refusal.text


def test_an_older_server_gets_unchanged_lines_or_nothing():
    encoder = payloads.Encoder({"deleted": False, "files": {}})
    lines = as_lines([*claude_records("heron"), {"content": [IMAGE]}])
    header, *sent = zstandard.decompress(encoder.encode(HEADER, lines)).split(b"\n")
    assert (json.loads(header), sent) == (HEADER, lines)
    with pytest.raises(CliError, match="upgrade the server"):
        encoder.encode(HEADER, as_lines(claude_records(f"DB_PASSWORD={SECRET}")))


def test_unread_copies_of_files_stay_here_and_are_searched_for_an_older_server(ada):
    session = str(uuid.uuid4())
    records = claude_records("heron", Tool("Edit", {"file_path": "a.py"}))
    records[-1]["toolUseResult"] = {"originalFile": f"giraffe DB_PASSWORD={SECRET}"}
    _, sent = sync(ada, session, records)
    assert "giraffe" not in sent and ada.texts(session) == ["heron", "a.py", "ok"]
    assert ada.send_lines(session, as_lines(records)).json()["new_events"] == 0
    with pytest.raises(CliError, match="upgrade the server"):
        payloads.Encoder({"deleted": False, "files": {}}).encode(HEADER, as_lines(records))


def test_patterns_that_this_client_cannot_apply_stop_the_upload():
    with pytest.raises(CliError, match="nothing was sent"):
        payloads.Encoder({"redaction": {"patterns": ["("]}})


def test_a_pattern_holds_on_the_server_for_its_own_tenant_only(server, operator, team, ada, tmp_path):
    outsider = operator.team(tmp_path).member("eve")
    earlier = ada.upload("acme-1111")
    assert server.command("pattern", "add", team.slug, r"acme-\d{4}").returncode == 0
    assert ada.texts(ada.upload("acme-2222", title="acme-2222")) == ["[REDACTED]"]
    ada.tool("memory_memorize", content="it is acme-2222")
    assert outsider.texts(outsider.upload("acme-2222")) == ["acme-2222"]
    assert (ada.get("/redaction"), outsider.get("/redaction")) == ({"patterns": [r"acme-\d{4}"]}, {"patterns": []})
    assert earlier in server.command("redact", team.slug).stdout
    assert "acme-1111" not in team.everything_stored() and "acme-2222" not in team.everything_stored()
    team.do(redaction_rules.remove_pattern, r"acme-\d{4}")
    assert ada.texts(ada.upload("acme-3333")) == ["acme-3333"]


def test_imported_notes_are_redacted_before_they_are_sent(team, ada, tmp_path):
    team.do(redaction_rules.add_pattern, r"acme-\d{4}")
    wire = Wire(ada)
    assert upload_notes(wire, [Note(tmp_path, "# acme-1111", f"acme-1111 TOKEN={SECRET}", False)]) == {"stored": 1}
    assert b"acme-1111" not in wire.sent and SECRET.encode() not in wire.sent


def test_memory_add_redacts_before_it_sends(ada):
    # The server would refuse this as too long, so it can only have been redacted before it was sent.
    ada.cli("memory", "add", f"deploy with DB_PASSWORD={SECRET * 400}")
    assert [memory["content"] for memory in ada.get("/memories")["memories"]] == ["deploy with DB_PASSWORD=[REDACTED]"]


def test_a_removed_value_does_not_come_back(server, operator, team, ada, bob, tmp_path):
    leak, session = "zebrafinch/quux", str(uuid.uuid4())
    records = claude_records(f"use {leak}", Tool("Bash", {"command": "curl host?x=zebrafinch%2Fquux"}), gitBranch=leak)
    sync(ada, session, records, title=leak)
    assert session in server.command("redact", team.slug, "--value", stdin=leak).stdout
    sync(ada, session, records, title=leak, reread=True)
    fork = bob.upload(records=records + claude_records(f"still{leak}"))
    ada.tool("memory_memorize", content=f"it was {leak}")
    assert bob.texts(fork)[-1] == "still[REDACTED]" and "zebrafin" not in team.everything_stored()
    assert ada.get(f"/uploads/{session}")["redaction"] == {"patterns": []}
    outsider = operator.team(tmp_path).member("eve")
    assert outsider.texts(outsider.upload(leak)) == [leak]
    assert team.do(redaction_rules.forget_leak, leak)
    assert ada.texts(ada.upload(leak)) == [leak]


def test_a_backup_carries_patterns_and_leaks(stores, team, tmp_path):
    team.do(redaction_rules.add_pattern, r"acme-\d{4}")
    team.do(redaction_rules.remember_leak, "zebrafinch/quux")
    back_up(team.operator.server.settings["database_url"], tmp_path / "backup.zip")
    restored = stores.new_database()
    backups.restore(restored, tmp_path / "backup.zip", semantic=False)

    async def restored_redactor(services):
        return await todays_redactor(await as_operator(services, team.slug))

    redactor = with_services(Settings(database_url=restored), restored_redactor)
    assert redactor("acme-1111 and zebrafinch/quux") == "[REDACTED] and [REDACTED]"


def opencode_records(prompt):
    return [{"type": "message", "role": "user", "created": 1772355600000, "parts": [{"type": "text", "text": prompt}]}]


@pytest.mark.parametrize(("provider", "records_of"), [("claude", claude_records), ("opencode", opencode_records)])
def test_a_redacted_fork_still_follows_the_private_parent_that_was_stored_whole(team, ada, provider, records_of):
    ada.api("PUT", "/me/default-visibility", {"default_visibility": "public"})
    parent, stranger = (as_lines(records_of(f"{word} TOKEN={SECRET} quartz-lantern-77")) for word in ("heron", "tern"))
    ada.send_lines(uuid.uuid4(), parent, provider=provider, visibility="private")
    team.do(redaction_rules.remember_leak, "quartz-lantern-77")

    def visibility_of(lines):
        path = f"/uploads/{uuid.uuid4()}"
        body = payloads.Encoder(ada.get(path)).encode(HEADER | {"provider": provider}, lines)
        return ada.http.post(f"/api{path}", content=body, headers=payloads.HEADERS).json()["visibility"]

    assert (visibility_of(parent), visibility_of(stranger)) == ("private", "org")


def test_a_tenants_pattern_holds_for_titles_and_statuses(team, ada):
    session = ada.upload("heron")
    team.do(redaction_rules.add_pattern, r"acme-\d{4}")
    ada.tool("report_status", state="blocked", note="on acme-1111", session_id=session)
    ada.http.post("/hooks/set-title", json={"session_id": session, "title": "fix acme-1111"}).raise_for_status()
    stored = team.everything_stored()
    assert "on [REDACTED]" in stored and "fix [REDACTED]" in stored and "acme-1111" not in stored


def test_the_proxy_redacts_a_memory_before_it_sends(ada):
    # The server would refuse this as too long, too.
    with proxy(ada.environment(), ada.home, "memory") as agent:
        agent.call("memory_memorize", content=f"deploy with DB_PASSWORD={SECRET * 400}")
    assert [memory["content"] for memory in ada.get("/memories")["memories"]] == ["deploy with DB_PASSWORD=[REDACTED]"]
