"""A session's commits and files, and a file's page."""

import html
import re

from kapacitor.code.changes import request_about
from kapacitor.code.diffs import read_commits
from tests.support.repos import Repo, editing, record, writing
from tests.support.transcripts import Tool, as_lines, claude_records

RETRY = "def retry_later(order):\n    schedule(order, backoff)\n"


def reading(path):
    return Tool("Read", {"file_path": f"/gone/shop/{path}"})


def section(person, session, name):
    page = person.browser.get(f"/sessions/{session}").text
    return page.partition(f'<section id="{name}">')[2].partition("</section>")[0]


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def links(markup):
    return [html.unescape(address) for address in re.findall('href="([^"]*)"', markup)]


def items(markup):
    return re.findall("<li>(.*?)</li>", markup, re.S)


def test_files_touched_lead_to_the_edit_and_say_what_happened(ada):
    session = record(
        ada,
        "go",
        writing("api/v1/main.py", "x"),
        reading("api/v1/main.py"),
        editing("api/v1/main.py", "y", "z", failed=True),
        reading("web/v1/main.py"),
        editing("stuck.py", "y", "z", failed=True),
        Tool("Write", {"file_path": "/home/ada/.claude/plans/plan.md", "content": "Steps"}),
        Tool("mcp__files__write_file", {"path": "/gone/shop/notes.txt", "content": "Text"}),
    )
    subagent = claude_records("help", writing("helped.py", "x"), isSidechain=True, agentId="a1")
    assert ada.send_lines(session, as_lines(subagent), agent_id="a1", repo="acme/shop").status_code == 200
    shown = {words(item).removesuffix(" · history"): links(item)[0] for item in items(section(ada, session, "files"))}
    assert {label: address.partition("?")[2] for label, address in shown.items()} == {
        "api/v1/main.py 1 edit": "event=1#e1",
        "web/v1/main.py read": "event=7#e7",
        "stuck.py failed edit": "event=9#e9",
        "plan.md 1 edit": "event=11#e11",
        "notes.txt 1 edit": "event=13#e13",
        "helped.py 1 edit": "agent_id=a1&event=1#e1",
    }


def test_odd_names_stay_text_and_lead_to_their_own_history(ada):
    names = ["a b#c?d=1&e.py", "<img src=x>.py", "über/日本語.py", "..x/100%25+.py"]
    session = record(ada, "go", *(writing(name, "<script>alert(1)</script>") for name in names))
    headings = {}
    for item in items(section(ada, session, "files")):
        edit, history = links(item)
        page = ada.browser.get(history).text
        assert "<img src=x>" not in item + page and "<script>alert" not in page
        headings[words(re.search("<h1>.*</h1>", page)[0])] = edit in links(page)
    assert headings == dict.fromkeys(names, True)


def test_a_files_page_leads_on_to_earlier_sessions_and_edits(ada):
    for _ in range(2):
        record(ada, "go", writing("a.py", "first = 1"), writing("a.py", "second = 2"))
    page = ada.browser.get("/files", repo="acme/shop", path="a.py", limit=1, each=1).text
    assert list(map(words, items(page))) == ["Edit +1 -0 second = 2"]
    for label, edits_shown in (("Show 1 earlier edit", 2), ("Show earlier sessions", 4)):
        (address,) = links(re.search(f"<a [^>]*>{label}</a>", page)[0])
        page = ada.browser.get(address).text
        assert len(items(page)) == edits_shown


def test_a_private_session_leaves_no_trace_on_a_files_page(ada, bob):
    def page(person):
        return person.browser.get("/files", repo="acme/shop", path="a.py").text

    before = page(bob)
    session = record(ada, "go", writing("a.py", RETRY), visibility="org")
    assert session in page(bob)
    ada.cli("hide", session)
    assert session in page(ada)
    assert page(bob) == before


def test_a_session_shows_each_commit_once(ada, tmp_path):
    repo = Repo(tmp_path / "shop")
    by_agent = repo.commit("Retry <later>", {"a.py": RETRY})
    by_hand = repo.commit("Cancel", {"b.py": "cancel_order(order)\nhandwritten = True\n"})
    commit = Tool("Bash", {"command": "git commit -am x"}, f"[main {by_agent[:7]}] Retry <later>")
    session = record(ada, "go", writing("a.py", RETRY), commit, writing("b.py", "cancel_order(order)"))
    assert list(map(words, items(section(ada, session, "commits")))) == [
        f"Retry <later> {by_agent[:7]} made by the agent"
    ]

    changes = [each.as_change("") for each in read_commits(str(repo.folder), "-2", "HEAD")]
    ada.api("POST", "/attribution", request_about(changes, may_store=True) | {"repo": "acme/shop"})
    shown = section(ada, session, "commits")
    assert sorted(map(words, items(shown))) == [
        f"Cancel {by_hand[:7]} 1 of 2 lines matched",
        f"Retry <later> {by_agent[:7]} made by the agent 2 of 2 lines matched",
    ]
    assert f"https://github.com/acme/shop/commit/{by_hand}" in links(shown)

    elsewhere = section(ada, record(ada, "go", commit, repo_host="git.example.com"), "commits")
    assert by_agent[:7] in elsewhere and "https://" not in elsewhere
