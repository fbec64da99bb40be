from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from kapacitor_server.transcripts.tool_calls import RECALL_STUB
from tests.support.transcripts import Tool, claude_records

MARCH = {"since": "2026-03-01"}
DECISION = "We decided to keep amounts in cents because floats lose pennies."
FORWARD = "Updating 1a..2b\nFast-forward\n a.py | 1 +"


def run(command, output="", failed=False):
    return Tool("Bash", {"command": command, "description": "Do it"}, output, failed)


def edit(name):
    return Tool("Edit", {"file_path": f"/gone/shop/{name}", "new_string": "x = 1"})


def commit(message):
    return run("git commit -am x", f"[tax 1a2b3c4] {message}")


def on(day, *turns, branch="tax"):
    return claude_records(*turns, start=datetime(2026, 3, day, 9, tzinfo=UTC), gitBranch=branch)


def texts(digest, section):
    return [entry["text"] for entry in digest[section]]


def test_a_digest_tells_what_was_done_decided_merged_and_left_blocked(ada):
    opened = run("gh pr create --fill", "https://github.com/acme/shop/pull/12")
    first = ada.upload(
        records=on(2, "Round the tax on each line", edit("tax.py"), commit("Round tax"), opened, DECISION)
    )
    ada.upload(records=on(3, "Land the rounding", commit("Round tax"), run("gh pr merge 12 --squash"), "It is in."))
    stuck = ada.upload(records=on(4, "Move refunds to the new gateway", "I have no key for it.", branch="refunds"))
    ada.api("PUT", f"/sessions/{stuck}/status", {"state": "blocked", "note": "Needs a sandbox key"})
    ada.upload(records=on(4, "Speed up the cart", edit("cart.py"), run("pytest", "1 failed", True), branch="cart"))
    ada.api("POST", "/memories", {"kind": "decision", "content": "Ship on Tuesdays", "repo": "acme/shop"})
    for step in ("Draft the mail", "Send the mail"):
        ada.api("POST", "/memories/handoffs", {"next_steps": step, "repo": "acme/shop"})

    digest = ada.get("/digest", **MARCH)
    tax = digest["done"][0]
    assert [entry["kind"] for entry in digest["done"]] == ["changes", "changes", "discussion"]
    assert (tax["turn"]["session_id"], tax["session_count"], tax["commit_count"]) == (first, 2, 1)
    assert texts(digest, "decided") == ["Ship on Tuesdays", DECISION]
    assert digest["decided"][1]["url"] == f"{ada.url}/sessions/{first}?event=7#e7"
    assert texts(digest, "merged") == ["Merged pull request #12"]
    assert texts(digest, "blocked") == [
        "Needs a sandbox key",
        "Next steps: Send the mail.",
        "The last test run failed: `pytest`",
    ]
    assert sum(day["sessions"] for day in digest["days"].values()) == digest["totals"]["sessions"] == 4

    printed = ada.cli("digest", "--all", "--since", "2026-03-01").stdout
    assert "opened [#12](https://github.com/acme/shop/pull/12)" in printed and "**Blocked:** Needs a" in printed
    small = ada.tool("work_digest", budget=500, **MARCH)
    assert small["totals"] == digest["totals"] and "Raise budget" in small["notes"][-1]


def test_merged_needs_evidence(ada):
    merged = {
        "Merged pull request #1": [run("gh pr merge -R acme/shop https://github.com/acme/shop/pull/1 -d")],
        "Merged pull request #2 (Tax)": [
            run("gh pr merge -d", "✓ Merged pull request acme/shop#2 (Tax)\nno branch", True)
        ],
        "Merged pull request #3": [Tool("mcp__github__merge_pull_request", {"pullNumber": 3})],
        "Merged `a` into `main` in a checkout": [run("git checkout main && git merge --no-ff -m 'Land it' a", FORWARD)],
        "Merged `b` into `main` in a checkout": [run("git switch main"), run("git merge b", FORWARD)],
    }
    not_merged = [
        run("gh pr merge 4", "Pull request #4 is not mergeable", True),
        run("gh pr merge 5 --auto"),
        run("gh pr merge 6 2>&1 | tail -1", "X the base branch policy prohibits the merge"),
        run("gh pr merge 7", "! Pull request #7 was already merged"),
        run("echo 'then run gh pr merge 8'"),
        run("git merge origin/main", FORWARD),
        run("git merge c", FORWARD),
        run("git checkout main && git merge origin/main", FORWARD),
        run("git merge d", "CONFLICT (content): Merge conflict in a.py", True),
        run("git merge e", "Already up to date."),
        run("git merge --squash f", f"{FORWARD}\nSquash commit -- not updating HEAD"),
        run("cd ../other && git merge g", FORWARD),
    ]
    for calls in (*merged.values(), not_merged):
        ada.upload(records=on(2, "Land it", *calls, "I merged everything.", branch="main"))
    assert sorted(texts(ada.get("/digest", **MARCH), "merged")) == sorted(merged)


def test_a_session_across_the_edge_gives_only_what_happened_inside(ada):
    before = on(2, "Round the tax", edit("old.py"), commit("Early"), run("gh pr merge 1"), DECISION)
    after = on(9, "Now the receipts", edit("new.py"), commit("Late"), "Added the rounded tax to every printed receipt.")
    session = ada.upload(records=before + after)
    ada.api("PUT", f"/sessions/{session}/status", {"state": "blocked", "note": "Reported much later"})

    late = ada.get("/digest", since="2026-03-08", until="2026-03-10")
    (work,) = late["done"]
    assert ([each["message"] for each in work["commits"]], work["files_changed"]) == (["Late"], 1)
    assert late["decided"] == late["merged"] == late["blocked"] == []
    early = ada.get("/digest", until="2026-03-03")
    assert texts(early, "decided") == [DECISION] and "receipt" not in str(early)
    idle = ada.get("/digest", since="2026-03-04", until="2026-03-06")
    assert idle["totals"]["sessions"] == 0 and "The latest was on 2026-03-09" in idle["notes"][0]


def test_only_visible_work_is_told_and_a_forks_copy_once(ada, bob):
    history = on(2, "Round the tax", commit("Round tax"), run("gh pr merge 12"), DECISION)
    parent = ada.upload(records=history)
    fork = ada.upload(records=history + on(3, "Try another way", commit("Truncate tax"), "Done.", branch="other"))
    ada.api("PUT", f"/sessions/{parent}/status", {"state": "blocked", "note": "secret"})
    ada.api("POST", "/memories", {"kind": "decision", "content": "secret", "repo": "acme/shop", "audience": "private"})

    def counts(person, **query):
        totals = person.get("/digest", **MARCH, **query)["totals"]
        assert person.tool("work_digest", **MARCH, **query)["totals"] == totals
        return [totals[name] for name in ("sessions", "commits", "merged", "blocked")]

    assert (counts(ada), counts(bob), counts(ada, author="bob")) == ([2, 2, 1, 1], [0] * 4, [0] * 4)
    ada.api("PUT", f"/sessions/{fork}/visibility", {"visibility": "org"})
    assert counts(bob) == [1, 2, 1, 0]
    assert "secret" in ada.browser.get("/insights/digest", **MARCH).text
    assert "secret" not in bob.browser.get("/insights/digest", **MARCH).text


def test_peoples_text_stays_text(ada):
    hostile = "# <img src=x> ![a](https://x.example) __init__.py ``b` <i>`"
    session = ada.upload(records=on(2, "Start", commit(hostile)))
    ada.api("PUT", f"/sessions/{session}/title", {"title": "a](https://x.example) <b>"})
    rendered = MarkdownIt().render(ada.get("/digest", markdown=True, **MARCH)["markdown"])
    assert "Commits: # &lt;img src=x&gt; ![a](https://x.example) __init__.py" in rendered
    assert not any(markup in rendered for markup in ("<img", "<b>", "<i>", 'href="https://x'))
    assert "<img src=x" not in ada.browser.get("/insights/digest", **MARCH).text


def test_the_pages_dates_are_days_in_the_browsers_zone(ada):
    ada.upload(records=on(2, "Round the tax"))
    ada.browser.http.cookies.set("kapacitor_zone", "Pacific/Honolulu")
    assert "Round the tax" in ada.browser.get("/insights/digest", since="2026-03-01", until="2026-03-01").text
    for path in ("/insights/digest", "/insights/errors"):
        assert ada.browser.get(path, since="0001-01-02", until="9999-12-30").status_code == 200
        backwards = ada.browser.get(path, since="2026-03-05", until="2026-03-01").text
        assert "ends before it starts" in backwards and 'value="2026-03-05"' in backwards


@pytest.mark.parametrize("path", ["/api/digest", "/api/errors/recurring"])
def test_a_bad_period_is_explained(ada, path):
    assert "such as 2026-03-01" in ada.http.get(path, params={"since": "lately"}).json()["message"]
    assert "ends before it starts" in ada.http.get(path, params={"since": "1d", "until": "1w"}).json()["message"]


def test_reports_are_not_stored_again(ada):
    calls = [run(f"kapacitor {name} --json", "told") for name in ("digest", "usage", "errors --recurring")]
    calls += [Tool(f"mcp__team__{name}", {}, "told") for name in ("work_digest", "recurring_errors")]
    assert ada.texts(ada.upload("What happened?", *calls))[2::2] == [RECALL_STUB] * 5


def test_of_a_decision_and_its_correction_the_later_is_told(ada, bob):
    decision = {"kind": "decision", "content": "Deploy on Fridays", "repo": "acme/shop", "audience": "org"}
    original = ada.api("POST", "/memories", decision)["id"]
    bob.api("POST", f"/memories/{original}/corrections", {"content": "Deploy on Mondays"})

    def decided():
        return [(entry["text"], entry.get("restricted", False)) for entry in bob.get("/digest")["decided"]]

    assert decided() == [("Deploy on Mondays", True)]
    ada.api("POST", f"/memories/{original}/corrections", {"content": "Deploy on Wednesdays"})
    assert decided() == [("Deploy on Wednesdays", False)]
