"""The share popover and the page for selecting many, in Chromium."""

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=15_000)


@pytest.fixture
def page(chromium, ada):
    complaints = []
    with chromium.new_context(base_url=ada.url) as context:
        opened = context.new_page()
        opened.on("pageerror", complaints.append)
        opened.goto(f"{ada.signin_link()}?next=/sharing/rules")
        yield opened
    assert complaints == []


def test_the_popover_is_fresh_and_a_second_click_removes_nobody(team, ada, bob, page):
    team.member("cy")
    session = ada.upload("the heron plan")
    page.goto(f"/sessions/{session}")
    for username in ("bob", "cy"):
        ada.api("PUT", f"/sessions/{session}/shares/users/{username}")
    page.get_by_role("button", name="Share").click()
    expect(page.locator("#visibility")).to_have_text("Shared")

    box = page.get_by_label("Remove bob").bounding_box()
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(*spot)
    expect(page.locator("#share .removed")).to_contain_text("bob")
    page.mouse.click(*spot)  # too slow to count as a double click

    page.get_by_role("button", name="Hide").click()
    page.get_by_role("button", name="Unhide").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("#share")).to_have_attribute("aria-busy", "false")
    sharing = ada.get(f"/sessions/{session}/shares")
    assert (sharing["users"], sharing["hidden"]) == (["cy"], True)

    page.get_by_role("button", name="Unhide").click()
    field = page.get_by_label("Add a member or group")
    field.fill("nobody")
    field.press("Enter")
    expect(page.locator("#share form:has([list]) .problem")).to_contain_text("no member")
    expect(field).to_have_value("nobody")
    page.get_by_role("button", name="Add organisation").click()
    expect(page.locator("#visibility")).to_have_text("Organisation")
    page.get_by_label("Remove the organisation").click()
    expect(page.locator("#visibility")).to_have_text("Shared")


def test_selecting_many_previews_and_then_changes_them(ada, bob, page):
    heron, egret = ada.upload("wading heron"), ada.upload("wading egret")
    ada.upload("wading stork", repo="acme/other")
    page.goto("/sharing?repo=acme/shop")
    page.get_by_label("Select all 2 that match").check()
    page.get_by_label("With whom").select_option("bob")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("h1")).to_have_text("Share 2 sessions with bob?")
    assert bob.found("wading", repo="all") == []
    page.get_by_role("button", name="Share 2 sessions").click()
    expect(page.locator("h1")).to_have_text("Shared 2 sessions with bob")
    assert set(bob.found("wading", repo="all")) == {heron, egret}

    page.get_by_role("link", name="Back to your sessions").click()
    page.get_by_label("Select all 2 that match").check()
    page.get_by_label("Select Wading egret").uncheck()
    page.get_by_label("What to do").select_option("hide")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("link", name="Cancel").click()
    expect(page.locator("[data-selected]")).to_have_text("1 selected")
    expect(page.get_by_label("Select all 2 that match")).to_be_checked()
    page.go_forward()
    page.get_by_role("button", name="Hide 1 session").click()
    expect(page.locator("h1")).to_have_text("Hid 1 session")
    assert bob.found("wading", repo="all") == [egret]
