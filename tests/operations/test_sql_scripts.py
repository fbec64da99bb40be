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


def test_only_on_citus_does_an_insert_read_its_tenant_from_a_table():
    insert = "INSERT INTO events (tenant_id, text) SELECT"
    one_row = "FROM (SELECT tenant_id AS its_id FROM members WHERE tenant_id = $2 LIMIT 1) this_tenant"

    def on_citus(sql):
        return " ".join(for_driver(sql, is_distributed=True)[0].split())

    assert for_driver(f"{insert} :tenant, :text", is_distributed=False) == (f"{insert} $1, $2", ("tenant", "text"))
    for ending, reworded in {
        "": " RETURNING NULL",
        "ON CONFLICT DO NOTHING": " ON CONFLICT DO NOTHING",
        "FROM numbers": ", numbers RETURNING NULL",
    }.items():
        assert on_citus(f"{insert} :tenant, :text {ending}") == f"{insert} this_tenant.its_id, $1 {one_row}{reworded}"
    assert on_citus(f"WITH added AS ({insert} 1, '') SELECT 1") == f"WITH added AS ({insert} 1, '') SELECT 1"
