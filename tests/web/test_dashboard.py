"""The dashboard in Chromium."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.support.browsers import Visitor
from tests.support.mcp_client import proxy
from tests.support.servers import Server, wait_for
from tests.support.transcripts import Thinking, Tool, claude_records

expect.set_options(timeout=15_000)


@pytest.fixture
def open_as(chromium):
    """Fails the test on any script error or breach of the content security policy."""
    contexts, complaints = [], []

    def open_page(person, path):
        contexts.append(chromium.new_context())
        page = contexts[-1].new_page()
        page.on("pageerror", complaints.append)
        page.on(
            "console", lambda message: "Content Security Policy" in message.text and complaints.append(message.text)
        )
        page.goto(f"{person.signin_link()}?next={path}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def test_sharing_and_hiding_reach_a_running_proxy_on_its_next_call(ada, bob, open_as):
    session = ada.upload("the puffin migration", Tool("mcp__kapacitor__search_sessions", {}))
    with proxy(bob.environment(), bob.home) as agent:

        def found():
            return [hit["session_id"] for hit in agent.call("search_sessions", query="puffin")["hits"]]

        assert found() == []
        page = open_as(ada, f"/sessions/{session}")
        page.get_by_role("button", name="Share").click()
        expect(page.locator("#share")).to_contain_text("used recall")
        expect(page.locator("#recipients option")).to_have_attribute("value", "bob")
        for name, outcome in (("nobody", "no member"), ("bob", "Bob Martínez bob")):
            page.get_by_label("Add a member or group").fill(name)
            page.keyboard.press("Enter")
            expect(page.locator("#share")).to_contain_text(outcome)
        assert found() == [session]
        page.get_by_role("button", name="Hide").click()
        expect(page.locator("#visibility")).to_have_text("Hidden")
        assert found() == []


def test_search_as_you_type_leads_to_the_exact_event_by_keyboard(ada, open_as):
    ada.upload(*(f"turn {number}" for number in range(300)), Tool("Bash", {"command": "grep puffin"}))
    page = open_as(ada, "/")
    page.keyboard.press("/")
    page.keyboard.type("puffins")
    expect(page.locator("mark")).to_have_text("puffin")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#e300 > pre")).to_be_in_viewport()
    page.get_by_text("290 earlier events").click()
    expect(page.locator("#e289")).to_contain_text("turn 289")


def test_a_long_session_loads_as_needed_and_subagents_nest(ada, open_as):
    records = claude_records(
        "go", Thinking("musing"), Tool("Agent", {"prompt": "look"}), *(f"turn {n}" for n in range(10_000))
    )
    records[3]["toolUseResult"] = {"agentId": "a1"}
    session = ada.upload(records=records)
    ada.upload("look", "found a puffin", session_id=session, agent_id="a1")
    page = open_as(ada, f"/sessions/{session}")
    assert page.locator("article").count() < 100
    expect(page.locator("#e1 .prose")).to_be_hidden()
    page.locator("#e2 + .subagent > summary").click()
    expect(page.locator(".subagent article")).to_contain_text("found a puffin")
    page.locator("#e79").scroll_into_view_if_needed()
    expect(page.locator("#e150")).to_be_attached()


def test_live_updates_cross_replicas_and_stop_when_access_ends(server, ada, bob, open_as, tmp_path):
    records, session = claude_records("start", "a fresh reply"), str(uuid.uuid4())
    ada.upload(records=records[:1], session_id=session, visibility="org")
    page = open_as(bob, f"/sessions/{session}")
    with Server(tmp_path, **server.settings) as replica:
        ada.http.base_url = replica.url
        ada.upload(records=records, session_id=session)
        expect(page.locator("#e1")).to_contain_text("a fresh reply")
        ada.api("PUT", f"/sessions/{session}/hidden", {"hidden": True})
        expect(page.locator("main")).to_have_text(re.compile("^You no longer have access"))


def test_hostile_text_stays_text(ada, open_as):
    hostile = (
        '<script>document.title="owned"</script> <img src=x onerror=alert(1)> ![a](http://127.0.0.1:9/a.png) '
        "[b](javascript:alert(1)) [c](JaVa&#x73;cript:alert(1)) <data:text/html,x> [d](/signout)\n\n"
        '```"><script>x\n</code><script>x</script>\n```\n\n| a |\n|--:|\n| b |\n\n```python\nimport os\n```'
    )
    edit = Tool(hostile, {"file_path": hostile, "old_string": hostile}, hostile, True)
    session = ada.upload(hostile, hostile, edit, Tool("ExitPlanMode", {"plan": hostile}), title=hostile, branch=hostile)
    for path in ("/", "/?q=script", f"/sessions/{session}"):
        page = open_as(ada, path)
        assert (
            page.locator("main :is(script, img, iframe, [onerror], a[href^='javascript' i], a[href^='data'])").count()
            == 0
        )
        expect(page.locator("main")).to_contain_text("<script>")
    expect(page.locator("#e1 pre .kn")).to_have_text("import")
    assert "default-src 'none'; script-src 'self';" in ada.browser.get("/").headers["content-security-policy"]


def test_rename_export_and_a_delete_that_asks_first(ada, open_as):
    session = ada.upload("go", Tool("Bash", {"command": "cat README"}, "```\nfenced\n```"))
    page = open_as(ada, f"/sessions/{session}")
    page.get_by_role("button", name="More").click()
    page.get_by_role("button", name="Rename").click()
    page.get_by_label("Title").fill("Puffin notes")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Puffin notes")
    exported = ada.browser.get(f"/sessions/{session}/export.md").text
    assert exported.startswith("# Puffin notes") and "````\n```\nfenced\n```\n````" in exported
    page.get_by_role("button", name="More").click()
    page.get_by_role("button", name="Delete").click()  # with no listener, the question is dismissed
    assert ada.found("puffin") == [session]
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("main")).to_contain_text("No sessions yet")


def test_filters(ada, bob):
    ada.upload("mine alone", repo="acme/blog")
    bob.upload("for the team", visibility="org")
    bob.api("PUT", f"/sessions/{bob.upload('just for ada')}/shares/users/ada")

    def titles(**query):
        page = ada.browser.get("/", **query).raise_for_status()
        return set(re.findall(r'class="title">([^<]+)', page.text))

    assert titles(whose="mine") == titles(repo="acme/blog") == {"Mine alone"}
    assert titles(whose="shared") == {"Just for ada"} < titles(author="bob")
    assert titles(since="2026-03-01", until="2026-03-01") == titles() and len(titles()) == 3
    assert titles(provider="codex") == titles(since="2026-03-02") == set()
    bobs_page = bob.browser.get("/").text
    assert "acme/shop" in bobs_page and "acme/blog" not in bobs_page


def test_settings_create_and_revoke_a_token(ada):
    page = ada.browser.post("/settings/tokens", name="ci")
    headers = {"Authorization": "Bearer " + re.search(r'class="secret">([^<]+)', page.text)[1]}
    assert ada.http.get("/api/me", headers=headers).is_success
    ada.browser.post(re.search(r"/settings/tokens/\d+/revoke", page.text)[0])
    assert ada.http.get("/api/me", headers=headers).status_code == 401
    ada.browser.post("/settings/visibility", default_visibility="public")
    assert ada.get("/me")["default_visibility"] == "public"


def test_the_demo_is_labelled_and_leaves_the_cli_alone(tmp_path):
    with Server(tmp_path, "--demo", database_url="postgresql://not-to-be-touched@/x") as demo:
        link = wait_for(lambda: re.search(r"http\S+/signin/link/\S+", demo.log.read_text()))[0]
        home = Visitor(demo.url).get(link).text
    assert "invented sample data" in home and "Stop double charges" in home
    assert not (tmp_path / ".config").exists()
