import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapacitor.contract.repos import repo_hash
from tests.support.transcripts import Thinking, Tool


def test_a_plain_question_finds_the_turn_and_marks_the_match(ada):
    ada.upload("tidy the queue metrics", "renamed two gauges")
    decided = ada.upload(
        "checkout is slow", "looking", "and?", "We picked a queue because outages must not block payment."
    )
    hit = ada.search("Why did we pick a queue here?")["hits"][0]
    assert (hit["session_id"], hit["hit_event_index"], hit["agent_id"], hit["owner"]) == (decided, 3, None, "ada")
    assert hit["snippet"].startswith("We **picked** a **queue** because")


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("see src/auth/token.py.", "token.py"),
        ("call validateRefreshToken now", "refresh"),
        ("call validate_refresh_token now", "validateRefreshToken"),
        ("the HTTPServer class", "server"),
        ("a List<String> field", "string"),
        ("ported to C++", "c++"),
        ("reverted 9fceb02d0ae598e95dc970b74767f19372d61af8", "9fceb02"),
        ("le café est fermé", "CAFE"),
        ("我们选择了消息队列因为更快", "队列"),
        ("выбрали очередь", "Очередь"),
    ],
)
def test_terms(ada, text, query):
    ada.upload("something else in c", "entirely")
    session = ada.upload("hm", text)
    (hit,) = ada.search(query)["hits"]
    assert hit["session_id"] == session and "**" in hit["snippet"]


def test_a_file_name_outranks_its_words_apart(ada):
    named = ada.upload("look at token.py please")
    ada.upload("token token py py")
    assert ada.found("token.py")[0] == named


def test_thinking_and_tool_output_are_left_out_but_failures_are_not(ada):
    session = ada.upload(
        "go", Thinking("okapi"), Tool("Bash", {"command": "run narwhal"}, "quokka"), Tool("Bash", {}, "ibex died", True)
    )
    assert [ada.found(word) for word in ("okapi", "quokka", "narwhal", "ibex")] == [[], [], [session], [session]]
    assert ada.search("okapi")["coverage"]["not_searched"] == ["thinking", "tool_output"]


def test_a_title_hit_has_no_event(ada):
    ada.upload("do the thing", title="Wombat migration")
    (hit,) = ada.search("wombat")["hits"]
    assert (hit["hit_event_index"], hit["agent_id"], hit["snippet"]) == (None, None, "**Wombat** migration")


def test_repo_scope(ada):
    shop, blog = ada.upload("lemur", repo="Acme/Shop"), ada.upload("lemur", repo="acme/blog")
    assert ada.found("lemur", repo="acme/shop") == ada.found("lemur", repo=repo_hash("acme/shop")) == [shop]
    assert set(ada.found("lemur", repo="all")) == {shop, blog}
    in_blog = {"Kapacitor-Repo": "acme/blog"}
    assert [hit["session_id"] for hit in ada.tool("search_sessions", in_blog, query="lemur", repo=" ")["hits"]] == [
        blog
    ]
    assert "no current repo" in ada.search("lemur")["coverage"]["notes"][0]


def test_authors(ada, bob):
    first = bob.upload("one", visibility="org", modified_at=1)
    ada.upload("one")
    for name in ("bob", "Martinez", "bob martines"):
        assert ada.found("one", author=name) == ada.found("", author=name) == [first]
    assert "bob (Bob Martínez)" in str(ada.search("", author="mart")["coverage"]["notes"])
    assert ada.search("one", author="bob", author_github_id=1815)["hits"][0]["owner"] == "ada"
    nobody = ada.search("one", author="zzz")
    assert nobody["hits"] == [] and "No member matched" in str(nobody["coverage"]["notes"])


def test_paging_neither_repeats_nor_skips(ada):
    sessions = {ada.upload("tapir " * (number % 7 + 1) + "filler " * (number % 5)) for number in range(95)}
    paged = [session for offset in range(0, 100, 7) for session in ada.found("tapir", limit=7, offset=offset)]
    assert len(paged) == 95 and set(paged) == sessions
    assert paged[:50] == ada.found("tapir", limit=50)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"q": "x", "limit": 51}, "between 1 and 50"),
        ({"q": "x", "offset": 501}, "between 0 and 500"),
        ({"q": "x" * 2001}, "2,000"),
        ({"q": " "}, "Give a query"),
        ({"q": "x", "repo": "nonsense"}, "owner/name"),
    ],
)
def test_bad_arguments_are_named(samples, arguments, message):
    response = samples.http.get("/api/sessions/search", params=arguments)
    assert response.status_code == 400 and message in response.json()["message"]


ANY_TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from("\0'\"\\:*&|!()<>-%_ .#+"), max_size=40)


def search(person, **arguments):
    return person.http.get("/api/sessions/search", params=arguments)


def is_blank(text):
    return not text.replace("\0", "").strip()


@given(ANY_TEXT)
def test_any_query_or_author_is_answered_unless_it_is_blank(samples, text):
    for response in (search(samples, q=text), search(samples, author=text)):
        if is_blank(text):
            assert response.status_code == 400 and "Give a query" in response.json()["message"]
        else:
            assert response.status_code == 200, response.text


@given(ANY_TEXT)
def test_any_text_beside_a_word_leaves_that_word_found(samples, text):
    expected = set(samples.found("outbox", limit=50))
    found = set(samples.found(f"outbox {text}", limit=50))
    # A phrase in quotes must be present, and a word after a minus must not be, so only those may narrow the search.
    may_narrow = bool(set(text) & set('"“”-'))
    assert expected and (may_narrow or expected <= found)


@given(ANY_TEXT)
def test_any_repo_is_searched_or_refused_by_name(samples, text):
    response = search(samples, q="outbox", repo=text)
    if is_blank(text):
        assert response.json()["hits"]
    elif response.status_code == 200:
        assert response.json()["coverage"]["repo"].lower() in text.replace("\0", "").lower()
    else:
        assert response.status_code == 400 and "owner/name" in response.json()["message"]
