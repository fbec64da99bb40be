"""Query syntax, filters, and the account that comes with an answer."""

import json
import random
from datetime import UTC, datetime

import pytest

from tests.support.transcripts import Thinking, Tool, claude_records


@pytest.fixture(scope="module")
def shelf(operator, tmp_path_factory):
    """A member, and a function from a search to the names of the sessions that it finds."""
    person = operator.team(tmp_path_factory.mktemp("shelf")).member("ada")
    april = datetime(2026, 4, 5, tzinfo=UTC)
    sessions = {
        "letter": claude_records("retry then use the dead letter table", "we chose Postgres for the migration"),
        "apart": claude_records(
            "a letter about dead code, retrying", "kafka handles authentication", gitBranch="feat/x"
        ),
        "flags": claude_records(
            "go", Tool("Bash", {"command": "git push --force a:b"}, "okapi"), Thinking("quokka"), start=april
        ),
        "file": claude_records(
            "to be or not to be", Tool("Edit", {"file_path": "/gone/shop/src/auth/token.py"}), "warehouse"
        ),
    }
    names = {person.upload(records=records): name for name, records in sessions.items()}
    names[person.upload("narwhal", repo="acme/blog")] = "blog"
    return person, lambda query, **arguments: sorted(names[found] for found in person.found(query, **arguments))


@pytest.mark.parametrize(
    ("query", "arguments", "expected"),
    [
        ("dead letter", {}, ["apart", "letter"]),
        ('"Dead-letter"', {}, ["letter"]),
        ('"dead letter" "chose postgres"', {}, ["letter"]),
        ('"dead letter" "kafka"', {}, []),
        ('"dead letter', {}, ["apart", "letter"]),
        ('"to be or not"', {}, ["file"]),
        ("wareh*", {}, ["file"]),
        ("migrati*", {}, ["letter"]),
        ("letter -kafka", {}, ["letter"]),
        ("letter", {"exclude": "kafka"}, ["letter"]),
        ('letter -"dead letter"', {}, ["apart"]),
        ("--force", {}, ["flags"]),
        ("a:b", {}, ["flags"]),
        ("letter kafka", {"all_terms": True}, ["apart"]),
        ("retrying", {}, ["apart", "letter"]),
        ("retrying", {"exact": True}, ["apart"]),
        ("auth", {}, ["apart", "file"]),
        ("auth", {"exact": True}, ["file"]),
        ("why did we choose", {}, ["letter"]),
        ("warehuose", {}, ["file"]),
        ("warehuose", {"exact": True}, []),
        ("kafka letter", {"speaker": "assistant"}, ["apart"]),
        ("letter", {"branch": "feat/x"}, ["apart"]),
        ("letter", {"provider": "codex"}, []),
        ("warehouse letter", {"file": "auth/token.py"}, ["file"]),
        ("warehouse letter", {"file": "src/"}, ["file"]),
        ("warehouse", {"file": "oken.py"}, []),
        ("push letter", {"since": "2026-04-01"}, ["flags"]),
        ("push warehouse", {"until": "2026-03-01"}, ["file"]),
        ("okapi", {"include": "tool_output"}, ["flags"]),
        ("quokka", {"include": "tool_output"}, []),
        ("quokka", {"speaker": "thinking"}, ["flags"]),
    ],
)
def test_what_a_search_finds(shelf, query, arguments, expected):
    assert shelf[1](query, **arguments) == expected


@pytest.mark.parametrize(
    ("query", "arguments", "field", "value"),
    [
        ("warehuose", {}, "corrected", {"warehuose": "warehouse"}),
        ("wraehuose", {}, "suggestions", {"wraehuose": "warehouse"}),
        ("letter zzzqqq", {}, "missing_terms", ["zzzqqq"]),
        ("narwhal", {"repo": "acme/shop"}, "more_in", {"other_repos": 1}),
        ("okapi", {}, "more_in", {"tool_output": 1}),
        ("letter -kafka", {"speaker": "user"}, "filters", {"speaker": "user", "excluded": "kafka"}),
        ("letter", {"limit": 1, "repo": "all"}, "notes", ["Results were cut at 1. Pass offset 1 for more."]),
    ],
)
def test_coverage_names_it(shelf, query, arguments, field, value):
    assert shelf[0].search(query, **arguments)["coverage"][field] == value


def test_the_callers_own_session_is_left_out_unless_asked_for(ada):
    own = ada.upload("okapi")
    inside = {"Kapacitor-Session": own}
    answer = ada.tool("search_sessions", inside, query="okapi")
    assert answer["hits"] == [] and "current_session" in answer["coverage"]["filters"]
    assert ada.tool("search_sessions", inside, query="okapi", include_current=True)["hits"]


WORDS = ["queue", "retry", "cache", "token", "shard", "index", "the", "of", "lease", "batch", "worker", "drain"]


def prose(rng, turns):
    return [" ".join(rng.choices(WORDS, k=rng.randint(3, 25))) for _ in range(turns)]


def test_sessions_that_the_caller_cannot_see_change_nothing(operator, ada, bob, tmp_path):
    rng = random.Random(1)
    for _ in range(20):
        ada.upload(*prose(rng, rng.randint(1, 50)))
    queries = [
        "queue retry",
        '"the cache"',
        "sha*",
        "tokn",
        "pelicn",
        "plicn",
        "pelican",
        "lease -drain",
        "db",
        "leasf",
    ]

    def answers():
        return [
            ada.get(f"/sessions/{route}", q=query, repo="acme/shop")
            for query in queries
            for route in ("search", "turns", "when")
        ]

    before = answers()
    assert all(ada.found(query) for query in ("queue retry", '"the cache"', "sha*", "tokn"))
    for person in (bob, operator.team(tmp_path).member("ada")):
        for repo in ("acme/shop", "acme/blog") * 4:
            person.upload(
                *prose(rng, 20), "pelican tokn leash database queue queue", Tool("Bash", {}, "pelican"), repo=repo
            )
    assert answers() == before


def test_a_planted_phrase_is_always_found_and_turns_page_in_step(ada):
    rng, planted = random.Random(2), {}
    for _ in range(40):
        turns = prose(rng, 70)
        turns[place := rng.randrange(70)] += " " + (phrase := " ".join(rng.choices(WORDS, k=8)))
        planted[phrase] = (ada.upload(*turns), place)
    for phrase, place in planted.items():
        assert [(hit["session_id"], hit["hit_event_index"]) for hit in ada.search(f'"{phrase}"')["hits"]] == [place]
    pages = [ada.get("/sessions/turns", q="queue", limit=50, offset=offset)["hits"] for offset in range(0, 500, 50)]
    assert len({(hit["session_id"], hit["hit_event_index"]) for page in pages for hit in page}) == 500


def test_answers_fit_their_budget_by_shortening_text_first(ada):
    session = [ada.upload(*["lorem ipsum " * 200 + "okapi"] * 30) for _ in range(12)][-1]
    for budget in (1100, 4000):
        window = ada.tool("get_session_transcript", session_id=session, around_event=10, budget=budget)
        found = ada.tool("search_sessions", query="okapi", budget=budget)
        assert (
            max(len(json.dumps(answer, separators=(",", ":"), ensure_ascii=False)) for answer in (window, found))
            <= budget * 4
        )
        assert len(window["events"]) == 21 and "budget" in window["note"]
        assert len(found["hits"]) == 10 and all("**okapi**" in hit["snippet"] for hit in found["hits"])
    assert window["events"][5]["text"].endswith("okapi")
    tight = ada.tool("get_session_transcript", session_id=session, around_event=10, budget=300)
    assert (
        10 in [event["index"] for event in tight["events"]] and tight["next_offset"] == tight["events"][-1]["index"] + 1
    )


def test_commands(ada):
    early = ada.upload(records=claude_records("okapi one", "no", "okapi --force", cwd="/tmp/it's $(x)"))
    late = ada.upload(records=claude_records("okapi two", start=datetime(2026, 5, 1, tzinfo=UTC)))
    assert (
        ada.cli("find", "okapi", "-two", "--ids").stdout == ada.cli("find", "--force", "--ids").stdout == f"{early}\n"
    )
    assert len([json.loads(line) for line in ada.cli("turns", "okapi", "--format", "jsonl").stdout.splitlines()]) == 3
    timeline = json.loads(ada.cli("when", "okapi", "--json").stdout)
    assert (timeline["first"]["session_id"], timeline["last"]["session_id"]) == (early, late)
    assert [month["events"] for month in timeline["months"]] == [2, 0, 1] and "2026-05" in ada.cli(
        "when", "okapi"
    ).stdout
    assert ada.cli("show", early, "force", "--around", 1, "--ids").stdout == "1\n2\n"
    assert ada.cli("resume", early).stdout == f"""cd -- '/tmp/it'"'"'s $(x)' && claude --resume {early}\n"""
    assert "Since: " in ada.cli("find", "okapi", "--since", "2026-04-01").stdout
    assert len(ada.cli("guide").stdout.splitlines()) <= 24
    assert "_KAPACITOR_COMPLETE" in ada.cli("completion", "zsh").stdout
    assert "turns" in ada.cli(_KAPACITOR_COMPLETE="bash_complete", COMP_WORDS="kapacitor tu", COMP_CWORD=1).stdout
