"""In Chromium: pages follow a growing session, and keep the reader's place, focus and time zone."""

import uuid
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.transcripts import Tool, claude_records

expect.set_options(timeout=15_000)


@pytest.fixture
def page(chromium):
    context = chromium.new_context(timezone_id="America/Los_Angeles")
    opened, errors = context.new_page(), []
    opened.on("pageerror", errors.append)
    yield opened
    context.close()
    assert errors == []


def sign_in(page, person, path):
    page.goto(f"{person.signin_link()}?next={path.replace('&', '%26')}")


def test_a_live_page_gets_all_that_is_new_even_after_a_failed_fetch(ada, page):
    failing, agent = Tool("Bash", {"command": "make"}, "no rule", failed=True), Tool("Agent", {"prompt": "look"})
    records, session = claude_records("go", failing, agent, "all done"), str(uuid.uuid4())
    records[4]["toolUseResult"] = {"agentId": "a1"}
    records[5]["message"] |= {"id": "m1", "usage": {"input_tokens": 700, "output_tokens": 30}}
    ada.upload(records=records[:2], session_id=session)
    sign_in(page, ada, f"/sessions/{session}")

    page.route("**/events?*", lambda route: route.abort())
    ada.upload(records=records[:3], session_id=session)
    expect(page.locator("#behind")).to_be_visible()
    page.unroute("**/events?*")
    expect(page.locator("#e1 > summary")).to_contain_text("Failed")
    expect(page.locator("#e1 #e2")).to_contain_text("no rule")
    expect(page.locator("#behind")).to_be_hidden()

    ada.upload(records=records, session_id=session)
    expect(page.locator("#transcript-head")).to_contain_text("6 events")
    expect(page.locator(".figures")).to_contain_text("700")
    helping = claude_records("look", "found a puffin")
    ada.upload(records=helping[:1], session_id=session, agent_id="a1")
    page.locator("#e3 + .subagent > summary").click()
    expect(page.locator("#a1-e0")).to_be_visible()
    ada.upload(records=helping, session_id=session, agent_id="a1")
    expect(page.locator(".subagent")).to_contain_text("found a puffin")
    expect(page.locator(".subagent > summary")).to_contain_text("2 events")
    expect(page.locator("aside")).to_contain_text("Subagents")


def test_a_hit_in_a_long_turn_is_in_view_and_back_returns_to_each_place(ada, page):
    long_turn = "Nothing yet.\n\n" * 150 + "The puffin burrows.\n\n" + "Nothing more.\n\n" * 50
    ada.upload("go", long_turn, *(f"turn {number}" for number in range(120)), Tool("Bash", {"command": "ls"}), "end")
    sign_in(page, ada, "/?q=puffins")
    page.locator("a.row").click()
    expect(page.locator("mark.hit")).to_be_in_viewport()

    page.locator("[data-when-seen]").scroll_into_view_if_needed()
    page.locator("#e122 > summary").click()
    page.goto(f"{ada.url}/settings")
    page.go_back()
    expect(page.locator("#e122 > pre")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("a.row")).to_be_focused()


def test_the_first_page_uses_the_local_day_and_focus_outlasts_new_results(ada, page):
    ada.upload(records=claude_records("evening puffin", start=datetime(2020, 3, 2, 3, tzinfo=UTC)))
    sign_in(page, ada, "/?since=2020-03-01&until=2020-03-01")
    expect(page.locator("a.row time")).to_have_text("1 Mar 2020")

    held = []
    page.route("**/?q=*", lambda route: held.append(route))
    with page.expect_request("**/?q=*"):
        page.get_by_label("Search sessions").fill("puffin")
    page.keyboard.press("ArrowDown")
    held[0].continue_()
    expect(page.locator("a.row:has(mark)")).to_be_focused()
    page.unroute("**/?q=*")

    page.get_by_role("link", name="Sessions", exact=True).click()
    expect(page.get_by_label("From")).to_have_value("")
    page.go_back()
    expect(page.get_by_label("Search sessions")).to_have_value("puffin")
    expect(page.get_by_label("From")).to_have_value("2020-03-01")
    expect(page.locator("mark")).to_have_text("puffin")
