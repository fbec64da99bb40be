"""Adds passwords, and remembers how a browser signed in and which invitations were used."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    run_sql_beside(__file__)
