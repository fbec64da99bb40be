"""Fills a server with something of every kind that it stores, through its commands, routes and pages."""

import uuid
from dataclasses import dataclass, field

from tests.release.agent_files import copy_samples, import_everything
from tests.release.answers import visible_session_ids
from tests.release.installations import Machine, add_member, add_tenant_with_member, operate
from tests.support.browsers import Visitor
from tests.support.people import Person
from tests.support.transcripts import Thinking, Tool, as_lines, claude_records

IN_SHOP = {"Kapacitor-Repo": "acme/shop", "Kapacitor-Branch": "main"}
GITHUB_USER = {"id": 1815, "login": "countess", "orgs": []}
OIDC_USER = {"sub": "bob-at-work"}
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"

DECISION = "Customers were billed twice, so each payment now carries a key that is derived from the order number."
WRITTEN_SUMMARY = "Counted the herons, and found them all."


@dataclass
class StoredData:
    """What was stored, under the names by which the checks ask for it."""

    ada: Person
    """An admin of acme, who owns most sessions."""
    bob: Person
    """A member of acme and of its group."""
    stranger: Person
    """Another ada, in the tenant globex."""
    sessions: dict = field(default_factory=dict)
    memories: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)

    @property
    def people(self):
        return {"ada": self.ada, "bob": self.bob, "stranger": self.stranger}


def fill(server, programs, providers):
    operate(server, "tenant", "create", "acme", "--github-org", "acme", "--email-domain", "acme.example")
    operate(server, "tenant", "set", "acme", "--quota", "5GB", "--retention-days", 36500)
    data = StoredData(
        ada=add_member(server, "acme", "ada", "--role", "admin", "--name", "Ada Lovelace", "--github-id", 1815),
        bob=add_member(server, "acme", "bob", "--name", "Bob Martínez"),
        stranger=add_tenant_with_member(server, "globex", "ada"),
    )
    data.ada.api("PUT", "/groups/backend")
    data.ada.api("PUT", "/groups/backend/members/bob")
    _import_samples(data, programs)
    _add_sessions_of_each_visibility(data)
    _add_sessions_with_a_past(data)
    _add_a_removed_member(data, server)
    _add_memories(data)
    _add_tokens_and_links(data)
    _add_oauth_logins(data)
    _sign_in_through_providers(data, providers)
    return data


def _import_samples(data, programs):
    copy_samples(data.ada.home)
    import_everything(Machine.of(data.ada, programs))
    data.sessions |= {session_id: session_id for session_id in visible_session_ids(data.ada, "ada")}


def _add_sessions_of_each_visibility(data):
    ada = data.ada
    for name in ("private", "shared with bob", "shared with the group", "hidden"):
        data.sessions[name] = ada.upload(f"a heron that is {name}", "noted")
    ada.api("PUT", f"/sessions/{data.sessions['shared with bob']}/shares/users/bob")
    ada.api("PUT", f"/sessions/{data.sessions['shared with the group']}/shares/groups/backend")
    ada.api("PUT", f"/sessions/{data.sessions['hidden']}/shares/users/bob")
    ada.api("PUT", f"/sessions/{data.sessions['hidden']}/hidden", {"hidden": True})

    data.bob.api("PUT", "/me/default-visibility", {"default_visibility": "public"})
    data.sessions["public by default"] = data.bob.upload("a heron for everyone", DECISION)
    data.sessions["of another tenant"] = data.stranger.upload("a heron\twith \\N tabs\r\n\\.\nand 日本語")

    data.sessions["deleted"] = ada.upload("a heron that is deleted")
    ada.api("DELETE", f"/sessions/{data.sessions['deleted']}")

    data.sessions["hidden before its upload"] = str(uuid.uuid4())
    ada.http.put(f"/api/sessions/{data.sessions['hidden before its upload']}/hidden", json={"hidden": True})


def _add_sessions_with_a_past(data):
    ada = data.ada
    rewritten = data.sessions["rewritten"] = ada.upload("a heron before the rewrite", "noted")
    ada.upload("an egret after the rewrite", Thinking("a plover"), session_id=rewritten, replaces=1)
    ada.upload("look for pelicans", "two pelicans", session_id=rewritten, agent_id="a1", agent_type="Explore")

    work = claude_records(
        "cap the retry delay",
        Tool("ExitPlanMode", {"plan": "Cap it at 30 seconds"}),
        Tool("Edit", {"file_path": "/gone/shop/lib/retry.py", "new_string": "def retry_later(): ..."}),
        Tool("Bash", {"command": "pytest"}, "1 failed", failed=True),
        Tool("Bash", {"command": "git commit -am x"}, "[main 1a2b3c4] Cap the delay"),
        Tool("Bash", {"command": "gh pr create"}, "https://github.com/acme/shop/pull/7"),
        "The delay is capped.",
    )
    data.sessions["work"] = ada.upload(records=[*work, {"type": "novel"}, b"a damaged line"], visibility="org")
    ada.api("PUT", f"/sessions/{data.sessions['work']}/title", {"title": "Wombat migration"})
    ada.api("PUT", f"/sessions/{data.sessions['work']}/status", {"state": "blocked", "note": "needs a key"})

    summarised = data.sessions["summarised"] = ada.upload("count them", "done")
    ada.api("PUT", f"/sessions/{summarised}/summary", {"title": "Census", "summary_text": WRITTEN_SUMMARY})

    from_kurrent = data.sessions["from Kurrent's client"] = uuid.uuid4().hex
    lines = [line.decode() for line in as_lines(claude_records("a heron by another client", "noted"))]
    ada.http.post("/hooks/session-start", json={"session_id": from_kurrent}).raise_for_status()
    batch = {"session_id": from_kurrent, "lines": lines, "line_numbers": [0, 1]}
    ada.http.post("/hooks/transcript", json=batch).raise_for_status()


def _add_a_removed_member(data, server):
    leaver = add_member(server, "acme", "leaver")
    data.sessions["of a removed member"] = leaver.upload("a heron left behind", visibility="org")
    data.ada.api("DELETE", "/members/leaver")
    data.secrets["removed member's token"] = leaver.token


def _add_memories(data):
    def remember(name, content, headers=IN_SHOP, **arguments):
        data.memories[name] = data.ada.tool("memory_memorize", headers, content=content, **arguments)["id"]

    remember("corrected", "Retries stop after five attempts", kind="decision", audience="org")
    remember("cited", "The delay is capped", audience="group:backend", session_id=data.sessions["work"], event_index=1)
    remember("everywhere", "Indent with tabs", kind="preference", everywhere=True)
    remember("personal", "Water the ferns", headers={})
    remember("archived", "The relay throttles", kind="risk")
    data.ada.tool("memory_govern", id=data.memories["archived"], action="archive")
    data.ada.tool("memory_correct", id=data.memories["corrected"], content="Retries stop after nine attempts")
    objection = data.bob.tool("memory_correct", id=data.memories["corrected"], content="Retries never stop")
    data.memories["objection"] = objection["id"]
    data.memories["handoff"] = data.ada.tool("memory_handoff", IN_SHOP, done="the cap", next_steps="the tests")["id"]


def _add_tokens_and_links(data):
    ada = data.ada
    data.secrets["upload token"] = ada.api("POST", "/tokens", {"name": "ci", "scope": "upload"})["token"]
    revoked = ada.api("POST", "/tokens", {"name": "lost laptop"})
    ada.api("DELETE", f"/tokens/{revoked['id']}")
    data.secrets["revoked token"] = revoked["token"]
    data.secrets["sign-in link"] = data.bob.signin_link()
    page = ada.browser.post("/admin/invitations", role="member").text
    data.secrets["invitation"] = page.partition('class="secret">')[2].partition("<")[0]


def _add_oauth_logins(data):
    """A registered app with one finished login, and one that is approved but not yet collected."""
    http = Visitor(data.bob.url).http
    app = {
        "client_name": "Remote agent",
        "redirect_uris": ["http://localhost:9/callback"],
        "token_endpoint_auth_method": "none",
    }
    data.secrets["app"] = http.post("/oauth/register", json=app).json()["client_id"]

    def approved_device_code():
        device = http.post("/oauth/device", data={"client_id": "kapacitor-cli"}).json()
        page = data.bob.browser.get("/device", user_code=device["user_code"])
        data.bob.browser.submit(page, decision="approve").raise_for_status()
        return device["device_code"]

    tokens = request_tokens(data.bob.url, DEVICE_GRANT, device_code=approved_device_code())
    data.secrets["access token"] = tokens["access_token"]
    data.secrets["refresh token"] = tokens["refresh_token"]
    data.secrets["device code"] = approved_device_code()


def request_tokens(url, grant_type, **fields):
    form = {"client_id": "kapacitor-cli", "grant_type": grant_type} | fields
    return Visitor(url).http.post("/oauth/token", data=form).raise_for_status().json()


def _sign_in_through_providers(data, providers):
    providers.user = GITHUB_USER
    Visitor(data.ada.url).get("/signin/github/start").raise_for_status()
    providers.user = OIDC_USER
    data.bob.browser.post("/signin/oidc/connect").raise_for_status()
