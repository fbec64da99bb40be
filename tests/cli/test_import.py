import json
import os
import shutil
import subprocess

import pytest
import zstandard

from kapacitor.contract.repos import Repo, parse_remote, repo_hash
from kapacitor_server.identity import tenants
from tests.support.people import make_checkout
from tests.support.servers import BIN, SAMPLES
from tests.support.transcripts import as_lines, claude_records


def import_all(person, *options, **keywords):
    return person.cli("import", "--all", "--yes", *options, **keywords)


def test_it_needs_a_scope_and_a_confirmation(ada):
    ada.write_transcript(claude_records("kestrel"))
    assert "--all" in ada.cli("import", "--yes", expect=2).stderr
    asked = ada.cli("import", "--all", expect=2)
    assert "1 session, visible to only you" in asked.stdout and "--yes" in asked.stderr
    assert "nothing was uploaded" in import_all(ada, "--dry-run").stdout
    assert ada.found("kestrel") == []
    ada.cli("import", "--all", stdin="y\n")
    assert len(ada.found("kestrel")) == 1


def test_a_terminal_gets_a_picker_and_a_progress_bar(ada):
    path = ada.write_transcript(claude_records("kestrel", cwd=str(make_checkout(ada.home / "shop"))))
    ada.write_transcript(claude_records("kestrel"), "zzzzzzzz")
    terminal, child = os.openpty()
    process = subprocess.Popen(
        [BIN / "kapacitor", "import"], stdin=child, stdout=child, stderr=child, env=ada.environment(TERM="xterm")
    )
    os.write(terminal, b"1\ny\n")
    assert process.wait(60) == 0
    screen = os.read(terminal, 100_000).decode()
    assert "1  acme/shop: 1 session" in screen and "Uploading" in screen
    assert ada.found("kestrel") == [path.stem]


def test_scopes_and_filters(team, ada):
    team.do(tenants.add_organisation, tenants.parse_organisation("acme"))
    shop, toy = make_checkout(ada.home / "shop"), make_checkout(ada.home / "toy", "https://github.com/ada/toy")
    folders = {"shop": shop, "toy": toy, "gone": "/gone", "worktree": shop / ".worktrees" / "removed"}
    for name, folder in folders.items():
        path = ada.write_transcript(claude_records("kestrel", cwd=str(folder)), f"session-{name}")
    os.utime(path, (0, 0))

    def chosen(*options, **keywords):
        listing = ada.cli("import", "--dry-run", *options, **keywords).stdout
        return {name for name in folders if f"session-{name}" in listing}

    assert chosen("--org") == chosen("--repo", "ACME/shop") == {"shop", "worktree"}
    assert chosen("--repo", ".", cwd=toy) == chosen("--cwd", toy) == chosen("--session", "session-toy") == {"toy"}
    assert chosen("--all", "--since", "2w") == {"shop", "toy", "gone"}
    assert chosen("--repo", "ada/toy", "--assign-repo", "ada/toy") == {"toy", "gone"}
    assert chosen("--all", "--codex", expect=1) == set()
    assert "--assign-repo" in ada.cli("import", "--org", "--dry-run").stdout


def test_a_repo_can_be_assigned_later_and_again(ada):
    path = ada.write_transcript(claude_records("kestrel"))
    import_all(ada)
    for repo in ("acme/typo", "acme/shop"):
        import_all(ada, "--assign-repo", repo)
        assert ada.found("kestrel", repo=repo) == [path.stem]


def test_an_unfinished_last_line_waits_and_only_the_tail_is_new(ada):
    lines = as_lines(claude_records("one", "two", "three"))
    path = ada.write_transcript(lines[0] + b"\n" + lines[1][:30])
    import_all(ada)
    assert ada.texts(path.stem) == ["one"]
    path.write_bytes(b"\n".join(lines))
    assert "(1 updated): 2 new events" in import_all(ada).stdout
    assert "(1 unchanged)" in import_all(ada).stdout
    assert len(ada.get(f"/sessions/{path.stem}/generations")) == 1


@pytest.mark.parametrize("rewrite", ["same size and time", "rewound and regrown", "rewound and shorter"])
def test_a_rewritten_file_makes_a_new_generation(ada, rewrite):
    records = claude_records("one", "two", "old")
    path = ada.write_transcript(records)
    import_all(ada)
    before = path.stat()
    if rewrite == "same size and time":
        path.write_bytes(path.read_bytes().replace(b'"old"', b'"new"'))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    else:
        ada.write_transcript(records[:1] + claude_records(*["new"] * (5 if "regrown" in rewrite else 1)), path.stem)
    assert "(1 rewritten)" in import_all(ada).stdout
    assert ada.texts(path.stem)[-1] == "new" and "old" in ada.cli("show", path.stem, "--generation", 1).stdout


def test_a_shorter_copy_changes_nothing_even_when_reread(ada):
    records = claude_records("one", "two", "three")
    path = ada.write_transcript(records)
    import_all(ada)
    assert "(1 rewritten)" in import_all(ada, "--reread").stdout
    ada.write_transcript(records[:1], path.stem)
    import_all(ada)
    import_all(ada, "--reread")
    assert ada.texts(path.stem) == ["one", "two", "three"]


def test_two_processes_import_a_file_of_several_batches_at_once(ada):
    path = ada.write_transcript(claude_records(*(f"turn {number}" for number in range(90)), padding="x" * 100_000))
    racers = [
        subprocess.Popen([BIN / "kapacitor", "import", "--all", "--yes"], env=ada.environment()) for _ in range(2)
    ]
    assert [racer.wait(120) for racer in racers] == [0, 0]
    assert ada.texts(path.stem) == [f"turn {number}" for number in range(90)]


def test_crlf_a_byte_order_mark_and_blank_lines_are_no_change(ada):
    lines = as_lines(claude_records("one", "two"))
    path = ada.write_transcript(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines) + b"\r\n")
    import_all(ada)
    ada.write_transcript(lines, path.stem)
    assert "(1 unchanged)" in import_all(ada).stdout and ada.texts(path.stem) == ["one", "two"]


def test_damage_is_reported_and_the_rest_is_stored(ada):
    first, last = as_lines(claude_records("one", "two"))
    path = ada.write_transcript([first, b"\0" * 4096, b'{"x":"' + b"y" * (64 * 1024 * 1024) + b'"}', last])
    ada.write_transcript(b"")
    report = import_all(ada).stdout
    assert ada.texts(path.stem) == ["one", "two"]
    assert "1 record damaged" in report and "64 MB" in report and "Skipped 1 session: their file is empty" in report


def test_a_compressed_rollout_is_the_same_session_and_a_broken_one_fails_the_import(ada):
    shutil.copytree(SAMPLES / "codex", ada.home / ".codex")
    import_all(ada)
    for path in (ada.home / ".codex" / "sessions").rglob("*.jsonl"):
        path.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(path.read_bytes()))
        path.unlink()
    assert "(5 unchanged)" in import_all(ada).stdout
    path.with_suffix(".jsonl.zst").write_bytes(b"not zstd")
    assert "Cannot read" in import_all(ada, expect=2).stderr


def test_private_narrows_and_deleted_stays_deleted(ada, bob):
    path = ada.write_transcript(claude_records("kestrel"))
    assert "everyone in" in import_all(ada, "--visibility", "org").stdout and bob.found("kestrel")
    import_all(ada, "--private")
    assert bob.found("kestrel") == [] and ada.found("kestrel") == [path.stem]
    ada.cli("delete", path.stem, "--yes")
    assert "deleted from the server" in import_all(ada).stdout and ada.found("kestrel") == []


def test_hide_before_import_holds(ada, bob):
    path = ada.write_transcript(claude_records("kestrel"))
    assert "when it arrives" in ada.cli("hide", path.stem).stdout
    import_all(ada, "--visibility", "org")
    assert ada.found("kestrel") == [path.stem]
    assert bob.found("kestrel") == [] and json.loads(ada.cli("share", path.stem, "--json").stdout)["hidden"]


@pytest.mark.parametrize(
    ("url", "repo"),
    [
        ("git@github.com:Acme/Widgets.git", Repo("github.com", "Acme/Widgets")),
        ("work:acme/widgets", Repo("work", "acme/widgets")),
        ("ssh://deploy@git.example:2222/group/sub/widgets.git/", Repo("git.example", "group/sub/widgets")),
        ("https://user:p@ss@GitHub.com/acme/widgets", Repo("github.com", "acme/widgets")),
        ("/srv/git/widgets.git", None),
        ("file:///srv/git/widgets", None),
        ("C:/src/acme/widgets", None),
    ],
)
def test_remotes(url, repo):
    assert parse_remote(url) == repo


def test_the_repo_hash():
    assert repo_hash("Acme/Widgets") == "d782c874402305a0"


def test_a_session_whose_folder_cannot_be_read_is_withheld_while_any_folder_is_ignored(team, ada):
    in_utf_16 = b"\n".join(as_lines(claude_records("giraffe", "ok", cwd="/secret"))).decode().encode("utf-16")
    ada.write_transcript(in_utf_16)
    ada.cli("ignore", "/secret")
    assert "their folder is unknown" in ada.cli("import", "--all", "--yes", expect=1).stdout
    assert "giraffe" not in team.everything_stored()
    ada.cli("ignore", "/secret", "--remove")
    assert "damaged, kept aside" in ada.cli("import", "--all", "--yes").stdout
