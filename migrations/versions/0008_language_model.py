"""Keeps who allows the operator's language model, how much it is used, and which notes it wrote."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    run_sql_beside(__file__)
