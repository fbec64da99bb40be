"""Logs what changes, and makes room for the packed index. The server builds that in the background."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    run_sql_beside(__file__)
