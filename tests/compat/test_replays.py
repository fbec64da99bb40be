import psycopg
import pytest

from kapacitor_server.db import migrate
from tests.compat.test_kurrent_routes import ID, hook, last_line
from tests.support.transcripts import as_lines, claude_records

TURNS = [f"turn{number}" for number in range(12)]
LINES = [line.decode() for line in as_lines(claude_records(*TURNS))]
BATCHES = [[0, 1], [2, 3, 4], [5, 6], [7, 8, 9], [10, 11]]


def send(person, numbers, lines=LINES, **fields):
    return hook(person, "transcript", lines=[lines[number] for number in numbers], line_numbers=numbers, **fields)


def run_import(person, batches, lines=LINES, **fields):
    hook(person, "session-start", hook_event_name="session_start")
    for numbers in batches:
        assert send(person, numbers, lines, **fields).status_code in (204, 409)
    hook(person, "session-end")


def without(lost):
    return [numbers for index, numbers in enumerate(BATCHES) if index != lost]


def turns_of(batches):
    return [TURNS[number] for numbers in batches for number in numbers]


@pytest.mark.parametrize("lost", [0, 1, 2])
@pytest.mark.parametrize("replay", [BATCHES, [list(range(12))], [numbers for numbers in BATCHES for _ in range(2)]])
def test_a_replay_repairs_a_short_lost_batch(ada, lost, replay):
    run_import(ada, without(lost))
    hook(ada, "session-title", title="Twelve turns")
    assert last_line(ada) == 404 and ada.texts(ID) == turns_of(without(lost))
    run_import(ada, replay)
    assert last_line(ada) == 11 and ada.texts(ID) == TURNS
    (hit,) = ada.search(TURNS[BATCHES[lost][0]], exact=True)["hits"]
    assert hit["title"] == "Twelve turns"


def test_a_replay_that_is_cut_short_or_loses_another_batch_takes_nothing_away(ada):
    run_import(ada, without(1))
    for replay in (BATCHES[:3], without(2)):
        run_import(ada, replay)
        assert last_line(ada) == 404 and ada.texts(ID) == turns_of(without(1))
    run_import(ada, BATCHES)
    assert last_line(ada) == 11 and ada.texts(ID) == TURNS


def test_a_replay_may_bring_new_lines_too(ada):
    run_import(ada, [[0, 1], [5, 6]])
    run_import(ada, [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]])
    assert last_line(ada) == 11 and ada.texts(ID) == TURNS


def test_blank_lines_are_confirmed_by_a_replay_and_leave_one_generation(team, ada):
    spaced = {2 * number: line for number, line in enumerate(LINES)}
    batches = [[2 * number for number in numbers] for numbers in BATCHES]
    for answer in (404, 22, 22):
        run_import(ada, batches, spaced)
        assert last_line(ada) == answer and ada.texts(ID) == TURNS
    assert team.sql("SELECT generation, state FROM sources") == [(1, "live")]


def test_a_late_batch_is_refused_and_a_repeated_one_settles_nothing(ada):
    run_import(ada, [[2, 3, 4], [2, 3, 4], [7, 8, 9]])
    assert send(ada, [5, 6]).status_code == 409 and last_line(ada) == 404


def test_a_subagents_file_is_repaired_too(ada):
    run_import(ada, BATCHES)
    run_import(ada, without(2), agent_id="a-1")
    assert last_line(ada) == 404
    run_import(ada, BATCHES, agent_id="a-1")
    assert last_line(ada) == 11 and ada.texts(ID, agent_id="a-1") == ada.texts(ID) == TURNS


def test_a_file_whose_gaps_were_never_recorded_is_repaired(team, ada):
    run_import(ada, without(1))
    team.sql("UPDATE line_cursors SET gaps = DEFAULT")
    run_import(ada, without(2))
    assert ada.texts(ID) == turns_of(without(1))
    run_import(ada, BATCHES)
    assert last_line(ada) == 11 and ada.texts(ID) == TURNS


def test_the_migration_asks_for_a_replay_only_where_numbers_are_missing(stores):
    url = stores.new_database()
    with migrate.transaction(url) as connection:
        migrate.upgrade(connection, "0002")
    with psycopg.connect(stores.as_superuser(url)) as database:
        database.execute("SET session_replication_role = replica")  # so that the cursors need no sessions
        database.execute("INSERT INTO tenants (id, slug) VALUES (1, 'one')")
        database.execute(
            """INSERT INTO line_cursors (tenant_id, session_id, file_key, last_number, lines)
               VALUES (1, 1, '', 9, 10), (1, 2, '', 9, 8), (1, 3, '', -1, 0)"""
        )
    migrate.migrate(url)
    with psycopg.connect(stores.as_superuser(url)) as database:
        doubts = database.execute("SELECT doubt FROM line_cursors ORDER BY session_id").fetchall()
    assert doubts == [("none",), ("raised",), ("none",)]
