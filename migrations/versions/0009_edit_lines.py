"""Indexes the lines that each edit added and removed, and remembers the commits that were found to hold them."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run_sql_beside(__file__)
