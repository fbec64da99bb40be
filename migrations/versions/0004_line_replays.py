"""Tracks replays from Kurrent's client, and asks for one of each stored file whose numbers have gaps."""

from alembic import op
from sqlalchemy import text

from kapacitor_server.db.migrate import run_sql_beside

revision = "0004"
down_revision = "0003"

_TENANTS = text("SELECT id FROM tenants")
_ACT_IN_TENANT = text("SELECT set_config('kapacitor.tenant', :tenant, true)")
_ASK_FOR_REPLAYS = text("UPDATE line_cursors SET doubt = 'raised' WHERE tenant_id = :tenant AND lines <= last_number")


def upgrade() -> None:
    run_sql_beside(__file__)
    connection = op.get_bind()
    for tenant in connection.scalars(_TENANTS).all():
        connection.execute(_ACT_IN_TENANT, {"tenant": str(tenant)})
        connection.execute(_ASK_FOR_REPLAYS, {"tenant": tenant})
