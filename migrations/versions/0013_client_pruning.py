"""Gives each registered OAuth client a date until which it is kept."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    run_sql_beside(__file__)
