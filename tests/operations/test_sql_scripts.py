"""The two places where SQL is adapted to Citus as text. `make test-citus` runs their results."""

from kapacitor_server.db.pool import for_driver
from kapacitor_server.db.scripts import statements_of


def test_a_script_is_split_only_between_statements():
    statements = [
        "-- it's; a comment\nSELECT 'a;''b', E'c\\';', \"d;\" /* e; */;",
        "DO $body$ BEGIN PERFORM $$;$$; END $body$;",
        "SELECT $1",
    ]
    assert statements_of("\n\n".join(statements) + "\n") == statements


def test_only_on_citus_does_an_insert_of_a_query_get_an_answer():
    insert = "INSERT INTO events (tenant_id, text) SELECT :tenant, unnest(:texts)"
    numbered = "INSERT INTO events (tenant_id, text) SELECT $1, unnest($2)"
    assert for_driver(insert, is_distributed=False) == (numbered, ("tenant", "texts"))
    assert for_driver(insert, is_distributed=True)[0] == f"{numbered} RETURNING NULL"
    assert not for_driver(f"WITH added AS ({insert}) SELECT 1", is_distributed=True)[0].endswith("NULL")
    for ending in (" ON CONFLICT DO NOTHING", " RETURNING index"):
        assert for_driver(insert + ending, is_distributed=True)[0] == numbered + ending
