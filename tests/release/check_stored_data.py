"""A data directory and a backup that a release made open whole."""

import html
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from kapacitor.contract.lines import as_hex, line_hash
from kapacitor.contract.repos import repo_hash
from tests.release.agent_files import SAMPLE_REPO
from tests.release.answers import about_sessions, ask, what_is_found
from tests.release.installations import Installation, Machine, operate
from tests.release.losses import assert_nothing_lost
from tests.release.stored_data import (
    DEVICE_GRANT,
    GITHUB_USER,
    OIDC_USER,
    WRITTEN_SUMMARY,
    StoredData,
    fill,
    request_tokens,
)
from tests.support.browsers import Visitor
from tests.support.people import Person
from tests.support.servers import Server, scratch_dir, wait_for
from tests.support.transcripts import as_lines, claude_records

SEARCHES = [
    ("heron", {}),
    ("why not a Redis lock?", {}),
    ('"idempotency key"', {}),
    ("retr*", {}),
    ("kafak", {}),
    ("checkout.py", {}),
    ("wombat", {}),
    ("日本語", {}),
    ("pelicans Heligoland gooseberry woodpecker marmalade", {}),
    ("warehouse", {"include": "tool_output"}),
    ("plover", {"include": "thinking"}),
    ("checkout", {"provider": "opencode"}),
    ("delay", {"file": "lib/retry.py", "repo": "acme/shop", "branch": "main"}),
]


def sessions(data, programs):
    return {name: about_sessions(person, data.sessions.values()) for name, person in data.people.items()}


def earlier_generations(data, programs):
    rewritten = data.sessions["rewritten"]
    return {
        "list": data.ada.get(f"/sessions/{rewritten}/generations"),
        "first": data.ada.events(rewritten, generation=1),
    }


def upload_cursors(data, programs):
    cursors = {session_id: ask(data.ada, f"/uploads/{session_id}") for session_id in data.sessions.values()}
    from_kurrent = data.sessions["from Kurrent's client"]
    return cursors | {"last line": data.ada.get(f"/sessions/{from_kurrent}/last-line")}


def searches(data, programs):
    answers = {}
    for query, filters in SEARCHES:
        answers[query] = {
            name: what_is_found(person, query, mode="keyword", **filters) for name, person in data.people.items()
        }
        assert any(found["sessions"] for found in answers[query].values()), f"Nobody finds {query}."
    return answers


def memories(data, programs):
    return {
        name: {
            "current": person.get("/memories", repo="all"),
            "archived": person.get("/memories", repo="all", archived=True),
            "counts": person.get("/memories/stats", repo="all"),
            "found": {memory["id"] for memory in person.get("/memories", q="retry tab", repo="all")["memories"]},
            "by id": {memory_id: ask(person, "/memories", id=memory_id) for memory_id in data.memories.values()},
        }
        for name, person in data.people.items()
    }


def code_history(data, programs):
    of_a_file = ask(data.ada, "/history", path="checkout.py", repo=SAMPLE_REPO)
    assert of_a_file["sessions"]
    return {
        "of a file": of_a_file,
        "of a symbol": data.bob.get("/history", symbol="retry_later", repo="acme/shop"),
        "of a pull request": data.bob.get("/context", pull_request=7, repo="acme/shop"),
        "of a branch": data.ada.get("/context", branch="main", repo="acme/shop", limit=50),
        "of a repo": data.ada.get(f"/repositories/{repo_hash(SAMPLE_REPO)}/recaps", limit=50),
    }


def accounts(data, programs):
    paths = ("/me", "/status", "/tokens", "/members", "/groups")
    return {name: {path: person.get(path) for path in paths} for name, person in data.people.items()}


def audit_log(data, programs):
    """By id, as an upgrade may add entries."""
    return {entry["id"]: entry for entry in data.ada.get("/audit")["entries"]}


def export(data, programs):
    folder = data.ada.home / f"export-{len(list(data.ada.home.glob('export-*')))}"
    Machine.of(data.ada, programs).cli("export", folder)
    return {
        str(path.relative_to(folder)): list(map(json.loads, path.read_bytes().splitlines()))
        for path in folder.rglob("*.jsonl")
    }


TOPICS = [accounts, audit_log, sessions, earlier_generations, upload_cursors, searches, memories, code_history, export]


@dataclass
class LeftByRelease:
    data: StoredData
    answers: dict
    data_dirs: Path
    backup: Path
    installation: Installation
    server: Server


@pytest.fixture(scope="module")
def left(release, providers, tmp_path_factory):
    """The release is filled, asked, backed up and stopped. Then the installation is upgraded."""
    installation = Installation(tmp_path_factory.mktemp("stored"), release)
    backup = installation.folder / "backup.zip"
    with scratch_dir() as data_dirs:
        server = installation.server(data_dir=data_dirs / "original", semantic="on", **providers.settings)
        with server:
            data = fill(server, installation.programs, providers)
            wait_for(lambda: not any(person.get("/status")["embeddings_pending"] for person in data.people.values()))
            answers = {topic: topic(data, installation.programs) for topic in TOPICS}
            operate(server, "backup", backup)
        installation.upgrade()
        yield LeftByRelease(data, answers, data_dirs, backup, installation, server)


@pytest.fixture(scope="module", params=["original", "restored"])
def upgraded(request, left):
    """The working tree's server at the release's address, on its data directory or on a restore of its backup."""
    left.server.settings["data_dir"] = left.data_dirs / request.param
    if request.param == "restored":
        operate(left.server, "restore", left.backup)
    with left.server as server:
        yield server


@pytest.fixture(scope="module")
def answers(left, upgraded):
    return {topic: topic(left.data, left.installation.programs) for topic in TOPICS}


@pytest.fixture
def data(left, answers):
    """Depends on the answers so that they are taken before any check changes what is stored."""
    return left.data


def holder_of(token, data):
    return Person(data.ada.url, token, "holder", data.ada.home)


@pytest.mark.parametrize("topic", TOPICS)
def test_the_answers_are_the_releases(left, answers, topic):
    assert_nothing_lost(left.answers[topic], answers[topic])


def test_a_written_summary_is_kept_word_for_word(data):
    assert data.ada.get(f"/sessions/{data.sessions['summarised']}/summary")["summary_text"] == WRITTEN_SUMMARY


def test_the_dashboard_shows_every_session(data):
    for session in data.ada.get("/export/sessions"):
        page = data.ada.browser.get(f"/sessions/{session['session_id']}")
        assert page.status_code == 200
        assert session["title"] in html.unescape(page.text)


def test_the_stored_edits_are_indexed_in_the_background(data):
    now = datetime.now(UTC).isoformat()
    file = {"paths": ["lib/retry.py"], "added": as_hex([line_hash("def retry_later(): ...")])}
    request = {"repo": "acme/shop", "changes": [{"files": [file], "authored_at": now, "committed_at": now}]}
    wait_for(lambda: not data.bob.api("POST", "/attribution", request)["index_pending"])
    assert data.bob.api("POST", "/attribution", request)["changes"] == [[{"added": [0], "removed": []}]]


def test_the_stored_vectors_are_made_again_and_find_a_paraphrase(data):
    wait_for(lambda: not data.bob.get("/status")["embeddings_pending"], seconds=180)
    assert data.bob.found("duplicate credit card charges", mode="meaning")[0] == data.sessions["public by default"]


def test_a_deleted_session_stays_deleted(data):
    assert data.ada.send_lines(data.sessions["deleted"], as_lines(claude_records("again"))).status_code == 410


def test_a_session_that_was_hidden_before_its_upload_arrives_hidden(data):
    session = data.ada.upload("an avocet", session_id=data.sessions["hidden before its upload"], visibility="org")
    assert data.ada.found("avocet", mode="keyword") == [session]
    assert data.bob.found("avocet", mode="keyword") == []


def test_tokens_keep_their_limits(data):
    robot = holder_of(data.secrets["upload token"], data)
    uploaded = robot.upload("a curlew")
    assert data.ada.found("curlew", mode="keyword") == [uploaded]
    assert ask(robot, f"/sessions/{uploaded}/summary")["refused"] == 403
    for name in ("revoked token", "removed member's token"):
        assert ask(holder_of(data.secrets[name], data), "/me")["refused"] == 401


def test_a_browser_stays_signed_in(data):
    assert data.ada.browser.signed_in_as == ("ada", "acme")


def test_an_unused_link_and_an_invitation_still_admit(data):
    returning = Visitor(data.ada.url)
    returning.get(data.secrets["sign-in link"])
    assert returning.signed_in_as == ("bob", "acme")
    newcomer = Visitor(data.ada.url)
    newcomer.submit(newcomer.get(data.secrets["invitation"]), username="eve")
    assert newcomer.signed_in_as == ("eve", "acme")


@pytest.mark.parametrize(("provider", "user", "username"), [("github", GITHUB_USER, "ada"), ("oidc", OIDC_USER, "bob")])
def test_a_providers_user_is_still_the_same_member(data, providers, provider, user, username):
    providers.user = user
    visitor = Visitor(data.ada.url)
    visitor.get(f"/signin/{provider}/start")
    assert visitor.signed_in_as == (username, "acme")


def test_oauth_logins_go_on(data):
    refreshed = request_tokens(data.bob.url, "refresh_token", refresh_token=data.secrets["refresh token"])
    collected = request_tokens(data.bob.url, DEVICE_GRANT, device_code=data.secrets["device code"])
    for token in (data.secrets["access token"], refreshed["access_token"], collected["access_token"]):
        assert holder_of(token, data).get("/me")["username"] == "bob"


def test_a_registered_app_is_still_known(data):
    consent_page = data.bob.browser.get(
        "/oauth/authorize",
        client_id=data.secrets["app"],
        response_type="code",
        redirect_uri="http://localhost:9/callback",
        code_challenge=create_s256_code_challenge("v" * 50),
        code_challenge_method="S256",
    )
    assert consent_page.status_code == 200
    assert "Remote agent" in consent_page.text


def test_the_tenant_keeps_its_settings(data, upgraded):
    shown = operate(upgraded, "tenant", "show", "acme")
    assert "5.0 GB" in shown
    assert "36,500 days" in shown
    assert "acme.example" in data.ada.browser.get("/admin").text
