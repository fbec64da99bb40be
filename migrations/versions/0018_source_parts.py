"""Lets a long file grow, and a quota be checked, at a constant cost. Stored rows stay as they are."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    run_sql_beside(__file__)
