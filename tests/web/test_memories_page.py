from tests.memory.test_memories import SHOP, recalled, remember


def test_text_and_audience_are_saved_together_or_not_at_all(team, ada, bob):
    memory = remember(ada, "a rude draft")
    for content, audience, message in [
        ("polite", "group:gone", "gone"),
        ("x" * 4001, "org", "This text is 4,001 characters long"),
        (" ", "org", "cannot be empty"),
    ]:
        refused = ada.browser.post("/memories/save", id=memory, content=content, audience=audience)
        assert refused.is_client_error and message in refused.text
    assert recalled(ada) == ["a rude draft"] and recalled(bob) == []
    for _ in range(2):
        ada.browser.post("/memories/save", id=memory, content="polite\r\nwords", audience="org")
    assert recalled(bob) == ["polite\nwords"] and team.sql("SELECT content FROM memory_versions") == [("a rude draft",)]


def test_a_teammates_memory_offers_one_correction_then_leads_to_it(ada, bob):
    memory = remember(ada, "five attempts", audience="org")
    assert "Change it" in bob.browser.post("/memories/save", id=memory, content="five attempts").text
    for _ in range(2):
        bob.browser.post("/memories/save", id=memory, content="six attempts", audience="org")
    assert recalled(ada) == ["six attempts", "five attempts"]
    page = bob.browser.get("/memories", id=memory).text
    assert "Edit your correction" in page and "<textarea" not in page
    assert "only you can see it" in bob.browser.post("/memories/correct", id=memory, content="seven attempts").text
    assert recalled(ada) == ["six attempts", "five attempts"]


def test_only_an_admin_is_offered_archiving_and_the_author_learns_of_it(team, ada, bob):
    admin = team.member("root", role="admin")
    memory = remember(ada, "five attempts", audience="org")
    assert ["Archive for everyone" in each.browser.get("/memories").text for each in (admin, bob)] == [True, False]
    after = admin.browser.post(f"/memories/govern?id={memory}", id=memory, action="archive")
    assert after.is_success and "Archived." in after.text and "five attempts" not in after.text
    assert "An admin has archived 1 of your memories" in ada.browser.get("/memories").text
    assert "Archived by root" in ada.browser.get("/memories", archived="true").text


def test_a_line_break_counts_once_in_the_api(ada):
    def store(content):
        return ada.http.post("/api/memories", json={"content": content}, headers=SHOP)

    assert store("a\r\n" * 1999 + "🙂🙂").is_success and recalled(ada) == ["a\n" * 1999 + "🙂🙂"]
    assert "4,001 characters" in store("a\r\n" * 2000 + "b").text


def test_saving_in_a_browser_keeps_the_search_and_counts_as_the_server_does(chromium, ada, bob):
    remember(ada, "queue draft", kind="risk")
    page = chromium.new_page()
    page.goto(ada.signin_link())
    page.goto(f"{ada.url}/memories?q=queue&kind=risk")
    page.get_by_text("Correct or share").click()
    text = "queue\n" + "🙂🙂🙂🙂🙂🙂🙂🙂🙂\n" * 399 + "done"
    page.locator("textarea").fill(text + "!")
    assert "4,001 characters" in page.locator("textarea").evaluate("field => field.validationMessage")
    page.locator("textarea").fill(text)
    page.get_by_label("Who sees it").select_option(label="Organisation")
    page.get_by_role("button", name="Save").click()
    assert "Saved. The whole organisation can see it." in page.locator(".confirmed").inner_text()
    assert "q=queue&kind=risk" in page.url and recalled(bob) == [text]
