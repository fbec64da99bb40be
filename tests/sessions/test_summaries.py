"""A derived summary keeps its structure, through the migration from Markdown too."""

import runpy
from pathlib import Path

import psycopg
from alembic.migration import MigrationContext
from alembic.operations import Operations

from kapacitor_server.db.migrate import transaction
from kapacitor_server.sessions.sections import Label, Section, as_markdown, as_searchable_text
from tests.support.people import Operator
from tests.support.servers import Server
from tests.support.transcripts import Tool

TURNS = (
    "Move the mailer onto a queue",
    Tool("Edit", {"file_path": "mailer.py", "old_string": "a", "new_string": "b"}),
    Tool("Bash", {"command": "git commit -m x"}, "[main 1a2b3c4] Queue the mail"),
    Tool("Bash", {"command": "pytest"}, "error: no broker", failed=True),
    "The mailer now uses the `outbox` table.",
    "Should retries back off exponentially?",
)
GIST = "The mailer now uses the outbox table."
UNANSWERED = "Left unanswered: Should retries back off exponentially?"
RELEASED_SUMMARY = """**Asked:** Move the mailer onto a queue

**Ended with:** The mailer now uses the `outbox` table.

**Left unanswered:** Should retries back off exponentially?"""


def loose_ends(person, session):
    return person.get("/context", session_id=session)["sessions"][0]["unfinished"]


def test_sections_render_as_markdown_and_as_text_without_our_own_words():
    sections = [
        Section(Label.ASKED, "3 tool calls hang"),
        Section(Label.THEN, items=["retry them"]),
        Section(Label.FAILED, "1 tool call", ["`make`: no rule"]),
    ]
    assert as_markdown(sections) == (
        "**Asked:** 3 tool calls hang\n\n**Then:**\n- retry them\n\n**Failed:** 1 tool call\n- `make`: no rule"
    )
    assert as_searchable_text(sections).split("\n\n") == ["3 tool calls hang", "\n- retry them", "\n- `make`: no rule"]


def test_text_that_looks_like_a_label_is_only_text(ada):
    session = ada.upload("Fix the report", Tool("Write", {"file_path": "**Left unanswered:** x"}), "All fixed.")
    assert [end for end in loose_ends(ada, session) if end.startswith("Left unanswered")] == []


def test_sections_that_an_older_server_left_behind_are_not_shown(team, ada):
    session = ada.upload(*TURNS)
    assert GIST in ada.browser.get("/").text and UNANSWERED in loose_ends(ada, session)
    team.sql("UPDATE session_texts SET summary = '**Asked:** Something else'")
    page = ada.browser.get("/").text
    assert "Asked: Something else" in page and GIST not in page and UNANSWERED not in loose_ends(ada, session)


def test_redact_drops_sections_that_an_older_server_left_behind(server, team, ada):
    ada.upload("Move the mailer onto a queue")
    team.sql("""UPDATE session_texts SET summary_sections = '[{"label": "Asked", "text": "use zebrafinch42"}]'""")
    assert server.command("redact", team.slug).returncode == 0 and "zebrafinch" not in team.everything_stored()


def test_the_migration_recovers_the_sections_of_every_tenants_summaries(stores, tmp_path):
    url = stores.new_database()
    with Server(tmp_path, database_url=url, redis_url=stores.redis_url) as server, Operator.of(server) as operator:
        teams = [operator.team(tmp_path) for _ in range(2)]
        people = [team.member("ada") for team in teams]
        sessions = [person.upload(*TURNS) for person in people]
        for team in teams:
            team.sql(f"UPDATE session_texts SET summary = '{RELEASED_SUMMARY}'")
    with psycopg.connect(url) as connection:
        connection.execute("ALTER TABLE session_texts DROP COLUMN summary_sections")
    with transaction(url) as connection, Operations.context(MigrationContext.configure(connection)):
        runpy.run_path(str(Path(__file__).parents[2] / "migrations/versions/0002_summary_sections.py"))["upgrade"]()
    with server:
        for person, session in zip(people, sessions, strict=True):
            page = person.browser.get("/").text
            assert f">{GIST}<" in page and UNANSWERED in loose_ends(person, session)
