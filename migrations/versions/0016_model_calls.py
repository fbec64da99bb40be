"""Keeps the tokens of each request to a model."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    run_sql_beside(__file__)
