"""A tenant's own secret patterns, and the hashes of the values that it has had removed."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    run_sql_beside(__file__)
