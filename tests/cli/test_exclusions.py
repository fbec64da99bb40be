"""Exclusions fail closed: for removed checkouts, without git, after a `cd`, and in the MCP proxy."""

import hashlib
import json
import shutil
import subprocess

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import ListRootsResult, Root

from kapacitor.agents.registry import RECORDED
from kapacitor.capture import gate
from kapacitor.capture.privacy import decide
from kapacitor.capture.selection import candidate_for
from kapacitor.capture.session_state import mark_unrecorded
from kapacitor.errors import CliError
from kapacitor.local.dashed_paths import dashed
from kapacitor.local.transcripts import LocalFile, LocalSession
from tests.cli.test_capture import fire, spooled
from tests.support.mcp_client import Connected, proxy
from tests.support.people import make_checkout
from tests.support.servers import BIN, wait_for
from tests.support.transcripts import Tool, as_lines, claude_records

EXCLUDED = "their repo is excluded"
IGNORED = "they ran in an ignored folder"


def git(folder, *arguments):
    identity = ["-c", "user.name=ada", "-c", "user.email=ada@example.com"]
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


def add_worktree(checkout, folder):
    git(checkout, "commit", "--allow-empty", "-m", "Start")
    git(checkout, "worktree", "add", "--detach", folder)
    return folder


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(line + b"\n" for line in as_lines(records)))
    return path


class Machine:
    """A home folder with an allowed checkout, an excluded one and an ignored folder, judged in this process."""

    def __init__(self, home):
        self.home = home
        self.shop = make_checkout(home / "shop")
        self.secret = make_checkout(home / "secret", "git@github.com:acme/secret.git")
        self.clients = home / "my clients"
        (self.clients / "bank").mkdir(parents=True)
        self.configure(excluded_repos=["acme/secret"], ignored_paths=[str(self.clients)])

    def configure(self, **config):
        write_lines(self.home / ".config/kapacitor/config.json", [config])

    def session(self, cwd, *later_records):
        path = write_lines(self.home / "session.jsonl", [*claude_records("hello", cwd=str(cwd)), *later_records])
        return LocalSession("claude", "one", [LocalFile(path)], cwd=str(cwd))

    def reason(self, cwd, *later_records):
        return candidate_for(self.session(cwd, *later_records)).reason_to_withhold()

    def reasons_of(self, agent):
        return {each.id: candidate_for(each).reason_to_withhold() for each in RECORDED[agent].sessions()}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable in ("KAPACITOR_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(variable, raising=False)
    return Machine(tmp_path)


def test_a_removed_worktree_keeps_the_repo_that_it_was_seen_with(machine):
    allowed = add_worktree(machine.shop, machine.home / "a")
    excluded = add_worktree(machine.secret, machine.home / "b")
    assert (machine.reason(allowed), machine.reason(excluded)) == (None, EXCLUDED)
    shutil.rmtree(allowed)
    shutil.rmtree(excluded)
    assert (machine.reason(allowed / "src"), machine.reason(excluded / "src")) == (None, EXCLUDED)
    assert candidate_for(machine.session(allowed)).checkout.repo.slug == "acme/shop"
    excluded.mkdir()
    assert machine.reason(excluded) == EXCLUDED


def test_a_removed_folder_that_was_never_seen_is_withheld_only_while_repos_are_excluded(machine):
    assert machine.reason(machine.shop / ".claude/worktrees/x") is None
    assert machine.reason(machine.secret / ".claude/worktrees/x") == machine.reason(machine.secret / "old") == EXCLUDED
    for folder in (machine.home / "gone", machine.shop / "maybe-a-clone", "C:\\src\\app", "/half/\ud83d"):
        assert "their repo is unknown" in machine.reason(folder)
    machine.configure(ignored_paths=[str(machine.clients)])
    assert machine.reason(machine.home / "gone") is None


def test_another_repo_at_the_same_path_does_not_clear_past_sessions(machine):
    assert machine.reason(machine.secret) == EXCLUDED
    shutil.rmtree(machine.secret)
    make_checkout(machine.secret)
    assert machine.reason(machine.secret) == EXCLUDED


def test_forks_clones_and_worktrees_hold_what_was_excluded(machine):
    fork = make_checkout(machine.home / "fork", "git@github.com:ada/renamed.git")
    assert machine.reason(fork) is None
    git(fork, "remote", "add", "upstream", "https://github.com/Acme/Secret")
    assert machine.reason(fork) == EXCLUDED
    git(machine.home, "clone", machine.secret, "copy")
    assert machine.reason(machine.home / "copy") == EXCLUDED
    bank = make_checkout(machine.clients / "bank")
    assert machine.reason(add_worktree(bank, machine.home / "outside")) == IGNORED


def test_a_checkout_inside_an_excluded_one_is_excluded_and_a_bare_clone_is_in_doubt(machine):
    assert machine.reason(make_checkout(machine.shop / "lib", "git@github.com:acme/lib.git")) is None
    assert machine.reason(make_checkout(machine.secret / "lib", "git@github.com:acme/lib.git")) == EXCLUDED
    git(machine.home, "clone", "--bare", machine.secret, "mirror")
    assert "their repo is unknown" in machine.reason(machine.home / "mirror")


def test_a_cursor_workspace_is_every_folder_that_its_name_fits(machine):
    make_checkout(machine.home / "api-v2")
    make_checkout(machine.home / "api_v2", "git@github.com:acme/secret.git")
    names = {"shop": dashed(machine.shop), "api": dashed(machine.home / "api-v2"), "none": "1769123456789"}
    for session, name in names.items():
        write_lines(machine.home / f".cursor/projects/{name}/agent-transcripts/{session}.jsonl", [{"role": "user"}])
    reasons = machine.reasons_of("cursor")
    assert (reasons["shop"], reasons["api"]) == (None, EXCLUDED) and "their folder is unknown" in reasons["none"]


def test_a_fork_of_an_unrecorded_session_stays_here_too(machine):
    mark_unrecorded("quiet")
    assert machine.reason(machine.shop, {"requestSessionId": "loud"}) is None
    for copied in ({"requestSessionId": "quiet"}, {"payload": {"forked_from_id": "quiet"}}):
        assert "forks of one that ran with" in machine.reason(machine.shop, copied)


def test_an_emptied_config_fails_closed_only_if_it_held_exclusions(machine):
    config = machine.home / ".config/kapacitor/config.json"
    whole = config.read_text()
    config.write_text("")
    assert decide(machine.session(machine.secret)) is None
    config.write_text(whole)
    assert machine.reason(machine.secret) == EXCLUDED
    config.write_text("")
    with pytest.raises(CliError, match="drops any exclusions"):
        decide(machine.session(machine.secret))


def test_memory_add_and_ignore_respect_an_ignored_folder(ada):
    (bank := ada.home / "clients/bank").mkdir(parents=True)
    ada.cli("ignore", bank.parent)
    assert "still ignored" in ada.cli("ignore", bank, "--remove", expect=2).stderr
    assert "Nothing was stored" in ada.cli("memory", "add", "Giraffes graze", cwd=bank, expect=2).stderr
    ada.cli("memory", "add", "Terns nest")
    assert [memory["content"] for memory in ada.get("/memories")["memories"]] == ["Terns nest"]


@pytest.mark.parametrize("entry", ["ACME/secret", "https://github.com/acme/sec*", "github.com/acme/*", "*/secret.git"])
def test_an_exclusion_holds_as_people_paste_it(machine, entry):
    machine.configure(excluded_repos=[entry])
    assert machine.reason(machine.secret) == EXCLUDED
    assert machine.reason(make_checkout(machine.home / "other", "git@github.com:ada/shop.git")) is None


@pytest.mark.parametrize("entry", ["v3/acme/pay/vault", "v3/acme/pay/v*", "pay/_git/vault", "acme/pay/_git/vault"])
def test_an_azure_exclusion_holds_in_any_spelling(machine, entry):
    machine.configure(excluded_repos=[entry])
    for name in ("shop", "vault"):
        context = {"cwd": "/gone", "repository": f"acme/pay/{name}", "hostType": "ado"}
        write_lines(machine.home / f".copilot/session-state/{name}/events.jsonl", [{"data": {"context": context}}])
    assert machine.reasons_of("copilot") == {"shop": None, "vault": EXCLUDED}
    assert machine.reason(make_checkout(machine.home / "vault", "git@ssh.dev.azure.com:v3/acme/pay/vault")) == EXCLUDED


def codex_call(arguments):
    return {"type": "response_item", "payload": {"type": "function_call", "arguments": json.dumps(arguments)}}


WAYS_TO_MOVE = {
    "Claude's cwd": lambda folder: claude_records("later", cwd=folder),
    "two records on one line": lambda folder: [b"".join(as_lines(claude_records("a", "b", cwd=folder)))],
    "Codex's turn": lambda folder: [{"type": "turn_context", "payload": {"cwd": folder}}],
    "Codex's workdir": lambda folder: [codex_call({"cmd": "ls", "workdir": folder})],
    "Codex's script": lambda folder: [{"payload": {"input": f'tools.exec({{cmd: "ls", workdir: "{folder}"}})'}}],
    "Codex's shell": lambda folder: [codex_call({"command": ["bash", "-lc", f"cd '{folder}' && ls"]})],
    "Copilot's context": lambda folder: [{"type": "session.context_changed", "data": {"cwd": folder}}],
    "Gemini's tool": lambda folder: [{"toolCalls": [{"args": {"command": "ls", "dir_path": folder}}]}],
    "OpenCode's move": lambda folder: [{"type": "session", "directory": folder}],
    "git -C": lambda folder: [{"input": {"command": f'ls; git -C "{folder}" log'}}],
}


@pytest.mark.parametrize("way", WAYS_TO_MOVE)
def test_every_folder_of_a_session_counts(machine, way):
    def after_moving_to(folder):
        return machine.reason(machine.shop, *WAYS_TO_MOVE[way](str(folder)))

    assert after_moving_to(machine.home) is None and after_moving_to(machine.shop / "removed") is None
    assert after_moving_to(machine.clients / "bank") == IGNORED
    assert after_moving_to(machine.secret) == EXCLUDED


def test_a_cd_counts_however_it_is_spelled_but_a_mention_does_not(machine):
    def after(*turns):
        return machine.reason(machine.shop, *claude_records(*turns, cwd=str(machine.shop)))

    for command in ("cd ../my\\ clients", "(cd ~/'my clients'; ls)", 'cd "$HOME" && cd "my clients/bank"'):
        assert after(Tool("Bash", {"command": command})) == IGNORED
    for command in (
        "git --no-pager -C ../secret log",
        "timeout 60 make -j4 -C../secret",
        "if cd ../secret; then ls; fi",
        "pushd ../secret>/dev/null",
        "cd && cd secret",
        "cd ../secr*",
        "(cd web); (cd ../secret)",
        "git clone -q https://github.com/acme/secret.git t && cat t/a && rm -r t",
    ):
        assert after(Tool("Bash", {"command": command})) == EXCLUDED, command
    assert after(Tool("Shell", {"command": "cd .."}), Tool("Shell", {"command": "cd secret"})) == EXCLUDED
    assert after("<bash-input>cd ../secret</bash-input>") == EXCLUDED
    assert after("never cd ../secret", Tool("Bash", {"command": "cd /nowhere; cat x"}, "cd ../secret")) is None


def test_lines_appended_after_the_decision_are_not_sent(machine, monkeypatch):
    session = machine.session(machine.shop)
    sent = []

    def connect_while_the_agent_moves_on():
        with session.files[0].path.open("ab") as file:
            file.write(as_lines(claude_records("later", cwd=str(machine.secret)))[0] + b"\n")

    monkeypatch.setattr(gate.Uploader, "run", lambda uploader: sent.extend(uploader._session.files[0].lines()))
    gate.upload_if_allowed(candidate_for(session), connect_while_the_agent_moves_on)
    assert len(sent) == 1 and b"hello" in sent[0]


def test_the_repo_that_a_transcript_names_decides(machine):
    for number, name in enumerate(["shop", "secret"]):
        context = {"cwd": "/gone", "repository": f"acme/{name}"}
        start = {"type": "session.start", "data": {"context": context}}
        write_lines(machine.home / f".copilot/session-state/{name}/events.jsonl", [start])
        header = {"id": name, "cwd": "/gone", "git": {"repository_url": f"git@github.com:acme/{name}.git"}}
        rollout = f".codex/sessions/rollout-0000000{number}-0000-4000-8000-000000000000.jsonl"
        write_lines(machine.home / rollout, [{"type": "session_meta", "payload": header}])
    assert machine.reasons_of("copilot") == machine.reasons_of("codex") == {"shop": None, "secret": EXCLUDED}


def test_geminis_hashed_folders_are_resolved_or_withheld(machine):
    write_lines(machine.home / ".gemini/projects.json", [{"projects": {str(machine.shop): "shop"}}])
    for name, folder in {"shop": machine.shop, "clients": machine.clients, "bank": machine.clients / "bank"}.items():
        digest = hashlib.sha256(str(folder).encode()).hexdigest()
        chat = {"sessionId": name, "messages": [{"type": "user", "content": "hello"}]}
        write_lines(machine.home / f".gemini/tmp/{digest}/chats/session-{name}.json", [chat])
    reasons = machine.reasons_of("gemini")
    assert (reasons["shop"], reasons["clients"]) == (None, IGNORED) and "their folder is unknown" in reasons["bank"]


def test_a_damaged_memory_of_checkouts_fails_closed_and_is_rebuilt(machine):
    folder = make_checkout(machine.home / "brief")
    assert machine.reason(folder) is None
    shutil.rmtree(folder)
    checkouts = machine.home / ".config/kapacitor/checkouts.json"
    checkouts.write_text('{"/x": 1')
    assert "their repo is unknown" in machine.reason(folder)
    assert machine.reason(machine.shop) is None and str(machine.shop) in json.loads(checkouts.read_text())


def test_a_hook_without_git_keeps_its_session_until_git_can_be_asked(team, ada):
    ada.cli("config", "set", "excluded_repos", "acme/secret")
    for name in ("shop", "secret"):
        folder = make_checkout(ada.home / name, f"git@github.com:acme/{name}.git")
        fire(ada, ada.write_transcript(claude_records(f"terns of {name}", cwd=str(folder))), folder, PATH="/nowhere")
    wait_for(lambda: sum("--allow-unknown" in (job["error"] or "") for job in spooled(ada)) == 2)
    assert ada.found("terns") == []
    ada.cli("sync", "--allow-unknown")
    assert ada.found("terns", repo="acme/shop") and "terns of secret" not in team.everything_stored()


def test_the_person_decides_on_unknown_repos_but_cannot_overrule_a_known_one(team, ada):
    secret = make_checkout(ada.home / "secret", "git@github.com:acme/secret.git")
    ada.write_transcript(claude_records("giraffe", cwd=str(secret)))
    first, second = (ada.write_transcript(claude_records("terns", cwd=f"/gone/{name}")).stem for name in "ab")
    ada.cli("config", "set", "excluded_repos", "acme/secret")
    assert "--allow-unknown" in ada.cli("import", "--all", "--yes", expect=1).stdout
    shutil.rmtree(secret)
    ada.cli("import", "--session", first, "--assign-repo", "acme/shop", "--yes")
    assert ada.found("terns") == [first]
    ada.cli("import", "--all", "--allow-unknown", "--assign-repo", "acme/shop", "--yes")
    assert set(ada.found("terns")) == {first, second} and "giraffe" not in team.everything_stored()


def test_no_scan_or_import_undoes_no_record(ada):
    ada.cli("integrations", "add", "claude")
    recorded, unrecorded = (ada.write_transcript(claude_records("terns")) for _ in range(2))
    fire(ada, unrecorded, ada.home, "SessionStart", KAPACITOR_NO_RECORD="1")
    ada.cli("sync")
    assert "they ran with KAPACITOR_NO_RECORD set" in ada.cli("import", "--all", "--yes").stdout
    assert ada.found("terns") == [recorded.stem]


@pytest.mark.parametrize("damage", [b"", b'{"folders": "abc"}', b'{"checkout": 3}'])
def test_a_sessions_damaged_state_holds_it_back(machine, damage):
    state = machine.home / ".config/kapacitor/sessions/one.json"
    state.parent.mkdir()
    state.write_bytes(damage)
    with pytest.raises(CliError, match=r"one\.json"):
        decide(machine.session(machine.shop))
    state.unlink()
    assert decide(machine.session(machine.shop)) is None


@pytest.fixture
def workspaces(ada):
    ada.cli("config", "set", "excluded_repos", "acme/secret")
    return [make_checkout(ada.home / name, f"git@github.com:acme/{name}.git") for name in ("shop", "secret")]


def test_cursors_entry_passes_the_workspace_to_a_proxy_in_the_home_folder(ada, workspaces):
    shop, secret = workspaces
    ada.cli("integrations", "add", "cursor")
    entry = json.loads((ada.home / ".cursor/mcp.json").read_text())["mcpServers"]["kapacitor-memory"]
    assert entry["env"] == {"KAPACITOR_WORKSPACE": "${workspaceFolder}"}
    for workspace in (shop, secret, "${workspaceFolder}"):
        with proxy(ada.environment(KAPACITOR_WORKSPACE=str(workspace)), ada.home, "memory") as agent:
            assert agent.result("memory_memorize", content=f"Terns nest in {workspace}").is_error == (workspace != shop)
    assert [memory["repo"] for memory in ada.get("/memories", repo="all")["memories"]] == ["acme/shop"]


@pytest.mark.filterwarnings("ignore:The roots capability is deprecated")
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_proxy_follows_mcp_roots(ada, workspaces, mode):
    shop, secret = workspaces
    roots = [shop]

    async def list_roots(context):
        return ListRootsResult(roots=[Root(uri=root.as_uri()) for root in roots])

    command = str(BIN / "kapacitor")
    transport = StdioServerParameters(command=command, args=["mcp", "memory"], env=ada.environment(), cwd=ada.home)
    client = Client(transport, list_roots_callback=list_roots, mode=mode)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        agent = Connected(portal, client)
        agent.call("memory_memorize", content="Terns nest here")
        roots.append(secret)
        if mode == "legacy":
            portal.call(client.send_roots_list_changed)
        assert "Nothing was stored" in agent.result("memory_memorize", content="Giraffes graze there").content[0].text
    assert [memory["repo"] for memory in ada.get("/memories", repo="all")["memories"]] == ["acme/shop"]
