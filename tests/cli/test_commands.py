import json
import stat

from tests.support.people import make_checkout
from tests.support.transcripts import Tool, claude_records


def test_login_stores_a_private_token_that_only_its_server_gets(ada):
    assert (
        "does not accept"
        in ada.cli("login", "--token", "--server-url", ada.url, stdin="kap_1_no", logged_in=False, expect=2).stderr
    )
    ada.cli("login", "--token", "--server-url", ada.url, stdin=f"{ada.token}\n", logged_in=False)
    assert stat.S_IMODE((ada.home / ".config/kapacitor/tokens.json").stat().st_mode) == 0o600
    assert ada.cli("whoami", logged_in=False).stdout.startswith("ada (Ada Lovelace)")
    same_server_by_another_name = ada.url.replace("127.0.0.1", "localhost")
    assert (
        "Not logged in"
        in ada.cli("whoami", logged_in=False, KAPACITOR_URL=same_server_by_another_name, expect=2).stderr
    )


def test_find_uses_the_current_repo_and_its_exit_status_says_whether_it_found(ada):
    session = ada.upload("why the osprey?", repo="acme/blog")
    shop = make_checkout(ada.home / "shop")
    ada.cli("find", "osprey", cwd=shop, expect=1)
    assert session in ada.cli("find", "osprey", "--all", cwd=shop).stdout
    assert json.loads(ada.cli("find", "osprey", "--repo", "acme/blog", "--json").stdout) == ada.search(
        "osprey", repo="acme/blog"
    )
    assert "between 1 and 50" in ada.cli("find", "osprey", "--limit", 99, expect=2).stderr


def test_recap_and_errors_default_to_the_calling_agents_session(ada):
    earlier = ada.upload(records=claude_records("design the osprey cache", slug="s", timestamp="2026-01-01T00:00:00Z"))
    session = ada.upload(
        records=claude_records(
            "build the cache", Tool("Bash", {"command": "make"}, "no rule", True), "halfway", "go on", "built", slug="s"
        )
    )
    inside = {"CLAUDE_CODE_SESSION_ID": session}
    assert ada.get(f"/sessions/{session}/summary")["summary_text"] in ada.cli("recap", **inside).stdout
    assert "halfway" in ada.cli("recap", "--full", **inside).stdout
    assert "osprey" in ada.cli("recap", "--chain", **inside).stdout
    assert earlier in ada.cli("recap", "--repo", cwd=make_checkout(ada.home / "shop")).stdout
    assert "no rule" in ada.cli("errors", CODEX_THREAD_ID=session).stdout
    assert "Give a session id" in ada.cli("recap", expect=2).stderr


def test_sharing_commands(ada, bob):
    session = ada.upload("osprey")
    steps = [
        ("share", "--with", "bob"),
        ("hide",),
        ("unhide",),
        ("unshare", "--with", "bob"),
        ("share", "--org"),
        ("unshare",),
    ]
    visible = []
    for command, *options in steps:
        ada.cli(command, session[:8], *options)
        visible.append(session in bob.found("osprey"))
    assert visible == [True, False, True, False, True, False]
    assert "no member 'eve'" in ada.cli("share", session, "--with", "eve", expect=1).stderr


def test_control_characters_never_reach_the_terminal(ada):
    session = ada.upload("osprey \x1b]0;owned\x07 \x1b[2J \x9b \r over", Tool("Bash", {}, "\x1b[31mred", True))
    for command in (
        ["find", "osprey"],
        ["show", session],
        ["show", session, "--json"],
        ["recap", session, "--full"],
        ["errors", session],
    ):
        printed = ada.cli(*command).stdout
        assert ("red" if command[0] == "errors" else "owned") in printed
        assert not set(printed) & set("\x1b\x07\x9b\r")


def test_status_and_config(ada):
    ada.upload("osprey")
    ada.cli("config", "set", "default_visibility", "public")
    assert "default_visibility = public" in ada.cli("config").stdout
    assert "1 session of yours" in ada.cli("status").stdout
    assert "must be one of" in ada.cli("config", "set", "default_visibility", "all", expect=2).stderr
