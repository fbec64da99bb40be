"""What holds for every form: it acts once, and a mistake is shown beside its field."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis
from playwright.sync_api import expect

from kapacitor_server import web
from kapacitor_server.identity import links, members
from tests.support.browsers import Visitor


def hidden_fields(page):
    return dict(re.findall(r'type="hidden" name="(_\w+)" value="([^"]*)"', page.text))


def token_in(page):
    return re.search(r"kap_\w+_[0-9a-f]{64}", page.text)[0]


def token_names(person):
    return [token["name"] for token in person.get("/tokens") if token["name"] == "laptop"]


def test_every_form_that_posts_carries_an_id():
    for template in (Path(web.__file__).parent / "templates").iterdir():
        for form in re.findall(r'<form[^>]*method="post".*?</form>', template.read_text(), re.DOTALL):
            assert "token()" in form or 'action="/signout"' in form, template.name


def test_a_form_sent_many_times_at_once_acts_once_and_all_get_its_answer(ada, stores):
    form = hidden_fields(ada.browser.get("/settings")) | {"name": "laptop"}
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: ada.browser.http.post("/settings/tokens", data=form), range(4)))
    (token,) = {token_in(answer) for answer in answers}
    assert token_names(ada) == ["laptop"]

    store = redis.Redis.from_url(stores.redis_url)
    kept = [store.get(key) or b"" for key in store.scan_iter("kapacitor:form:*")]
    assert kept and not any(token.encode() in value for value in kept)

    on_a_new_page = hidden_fields(ada.browser.get("/settings")) | {"name": "laptop"}
    assert token_in(ada.browser.http.post("/settings/tokens", data=on_a_new_page)) != token


def test_a_repeat_shows_nothing_to_another_login_or_one_that_has_ended(team, ada, bob):
    form = hidden_fields(ada.browser.get("/settings")) | {"name": "laptop"}
    token = token_in(ada.browser.http.post("/settings/tokens", data=form))
    assert token_in(ada.browser.http.post("/settings/tokens", data=form)) == token

    assert bob.browser.http.post("/settings/tokens", data=form).status_code == 403
    team.sql("DELETE FROM grants WHERE kind = 'browser'")
    assert token not in ada.browser.http.post("/settings/tokens", data=form).text


def test_a_joiner_whose_first_answer_was_lost_is_signed_in_by_the_repeat(team, server):
    invitation = team.do(links.create_invitation, "member")
    joiner = Visitor(server.url)
    form = hidden_fields(joiner.get("/signin")) | {"_csrf_token": joiner.csrf, "_form_id": "one", "username": "cleo"}
    before_joining = dict(joiner.http.cookies)
    first = joiner.http.post(invitation, data=form)

    reload = joiner.http.post(invitation, data=form)
    assert reload.headers["location"] == first.headers["location"] and "set-cookie" not in reload.headers

    second_click = Visitor(server.url)
    second_click.http.cookies.update(before_joining)
    second_click.http.post(invitation, data=form)
    assert second_click.signed_in_as == ("cleo", team.slug)
    assert [member.username for member in team.do(members.list_members)] == ["cleo"]


def test_a_refused_form_can_be_sent_again(team):
    admin = team.member("root", role="admin")
    form = hidden_fields(admin.browser.get("/admin")) | {"change": "join", "slug": "core", "username": "root"}
    assert admin.browser.http.post("/admin/groups", data=form).status_code == 404
    admin.api("PUT", "/groups/core")
    assert admin.browser.http.post("/admin/groups", data=form).status_code == 303


def test_a_line_break_counts_once(ada):
    memory = ada.api("POST", "/memories", {"content": "First"})["id"]
    ada.browser.post("/memories/correct", id=memory, content="One\r\nTwo")
    assert ada.get("/memories", id=memory)["memories"][0]["content"] == "One\nTwo"


def test_in_a_browser_a_double_click_and_a_reload_act_once_and_a_mistake_keeps_the_page(ada, chromium):
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(f"{ada.signin_link()}?next=/settings")
        form = page.locator('form[action="/settings/tokens"]')
        name = form.locator("[name=name]")

        name.evaluate("input => input.removeAttribute('maxlength')")
        name.fill("x" * 600)
        form.locator("button").click()
        expect(form.get_by_role("alert")).to_have_text(re.compile(r"^This is 600 characters long"))
        expect(name).to_be_focused()
        expect(name).to_have_value("x" * 600)
        expect(name).to_have_attribute("aria-invalid", "true")

        name.fill("laptop")
        form.locator("button").dblclick()
        expect(page.locator(".secret")).to_contain_text("kap_")
        page.reload()
        expect(page.locator("main")).to_contain_text("laptop")
        assert token_names(ada) == ["laptop"]


def test_a_memorys_form_that_was_left_open_does_not_publish_it_again(ada, bob):
    memory = ada.api("POST", "/memories", {"content": "First", "repo": "acme/shop", "audience": "org"})["id"]
    form = {"id": memory, "audience": "org", "shown_audience": "org"}
    assert 'name="shown_audience" value="org"' in ada.browser.post("/memories/save", content="Second", **form).text
    ada.api("PATCH", f"/memories/{memory}", {"audience": "private"})
    assert ada.browser.post("/memories/save", content="Third", **form).status_code == 409
    assert bob.get("/memories", repo="all")["memories"] == []
