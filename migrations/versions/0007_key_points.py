"""Keeps what a summary is chosen from and which rules made it, and when a state was reported."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    run_sql_beside(__file__)
