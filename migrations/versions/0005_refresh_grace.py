"""Notes when each login was last refreshed, to tell whether the tokens that it then got have been used."""

from kapacitor_server.db.migrate import run_sql_beside

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    run_sql_beside(__file__)
