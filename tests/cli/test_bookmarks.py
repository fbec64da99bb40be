"""A later turn parses only what is new, and still notices every change to what is old."""

import json
import os

import pytest

from kapacitor.capture import gate, trail
from kapacitor.capture.shell_trail import without_repeats
from kapacitor.capture.uploader import Uploader, UploadOptions
from kapacitor.local.state import state_dir
from kapacitor.local.transcripts import LocalFile, LocalSession
from kapacitor.remote.client import Client
from tests.support.transcripts import Tool, as_lines, claude_records

PADDING = {"type": "system", "note": "plain words " * 12_000}


class CountingClient(Client):
    def send(self, method, *arguments):
        self.methods.append(method)
        return super().send(method, *arguments)


def append(path, records):
    with path.open("ab") as file:
        file.writelines(line + b"\n" for line in as_lines(records))


def rewrite_unseen(path, old, new):
    """In place, at the same size and time."""
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setenv("KAPACITOR_CONFIG_DIR", str(tmp_path / "state"))
    files = [LocalFile(tmp_path / "main.jsonl"), LocalFile(tmp_path / "agent.jsonl", "a1")]
    append(files[0].path, [*claude_records("heron", cwd="/w/shop"), PADDING])
    append(files[1].path, claude_records("egret", cwd="/w/shop"))
    return LocalSession("claude", "bookmarked", files, cwd="/w/shop")


def upload(person, session):
    """The outcome, and how many batches were sent."""
    client = CountingClient(person.url, person.token)
    client.methods = []
    return Uploader(client, session, UploadOptions()).run(), client.methods.count("POST")


def test_only_changed_files_are_posted_and_any_rewrite_is_noticed(ada, session):
    main, subagent = (file.path for file in session.files)
    assert [upload(ada, session)[1] for _ in range(2)] == [2, 1]
    assert list(state_dir().glob("bookmarks/*"))
    append(subagent, claude_records("ibis"))
    outcome, posts = upload(ada, session)
    assert (outcome.new_events, outcome.rewritten, posts) == (1, False, 2)

    rewrite_unseen(main, b"heron", b"stork")
    rewrite_unseen(subagent, b"egret", b"crane")
    stored = upload(ada, session)[0].session_id
    assert ada.texts(stored) == ["stork"] and ada.texts(stored, agent_id="a1") == ["crane", "ibis"]


def test_a_server_that_has_less_than_the_bookmark_gets_the_rest(ada, bob, session):
    main = session.files[0]
    upload(bob, session)
    append(main.path, claude_records("ibis"))
    upload(ada, session)
    upload(ada, session)
    outcome, _ = upload(bob, session)
    assert not outcome.rewritten and bob.texts(outcome.session_id) == ["heron", "ibis"]


def test_a_trail_goes_on_from_its_bookmark(session, monkeypatch):
    main = session.files[0].path
    append(main, claude_records(Tool("Bash", {"command": "cd ../clients"}), cwd="/w/shop"))
    assert trail.trail_of(session).command_folders == {"/w/shop", "/w/clients"}

    parsed, parse = [], trail._records
    monkeypatch.setattr(trail, "_records", lambda line: parsed.append(line) or parse(line))
    append(main, [{"input": {"command": "cd bank"}}])
    assert {"/w/clients", "/w/clients/bank"} <= trail.trail_of(session).command_folders
    assert len(parsed) == 1


def test_a_trail_believes_no_bookmark_that_is_stale_or_damaged(session):
    assert trail.trail_of(session).folders == {"/w/shop"}
    rewrite_unseen(session.files[1].path, b"/w/shop", b"/w/bank")
    assert trail.trail_of(session).folders == {"/w/shop", "/w/bank"}

    (bookmarks,) = state_dir().glob("bookmarks/*")
    sound = bookmarks.read_text()
    for damaged in (sound.replace("bank", "shop"), sound[:50], "[]", json.dumps({"a1": [1, None]})):
        bookmarks.write_text(damaged)
        assert trail.trail_of(session).folders == {"/w/shop", "/w/bank"}


def test_a_line_that_was_half_written_is_read_once_it_is_whole(session):
    with session.files[0].path.open("ab", buffering=0) as file:
        file.write(b'{"cwd": "/w/ba')
        as_decided = gate._as_it_is_now(session.files[0])
        assert trail.trail_of(session).folders == {"/w/shop"}
        file.write(b'nk"}\n')
    assert trail.trail_of(session).folders == {"/w/shop", "/w/bank"}
    assert b"bank" not in b"".join(as_decided.lines())


def test_steps_are_not_merged_across_a_relative_move():
    shop, bank, up = ("folder", "/shop"), ("move", "/bank"), ("move", "..")
    assert without_repeats([shop, bank, shop, up, up, shop, shop]) == [bank, shop, up, up, shop]
