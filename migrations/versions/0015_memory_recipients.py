"""Handoffs to a teammate, archiving by an admin, and the index that finds near-duplicate memories."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    run_sql_beside(__file__)
