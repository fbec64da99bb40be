"""Gives a written summary its topics, and counts the changes to a session's texts."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    run_sql_beside(__file__)
