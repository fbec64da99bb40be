"""Keeps GitHub's refresh tokens, and notes since when a membership could not be confirmed."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    run_sql_beside(__file__)
