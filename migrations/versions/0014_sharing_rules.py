"""Adds standing rules for sharing, and mends what deleted groups and sessions left behind."""

from alembic import op
from sqlalchemy import text

from kapacitor_server.db.migrate import run_sql_beside

revision = "0014"
down_revision = "0013"

_TENANTS = text("SELECT id FROM tenants")
_ACT_IN_TENANT = text("SELECT set_config('kapacitor.tenant', :tenant, true)")
# Earlier versions left two traces of making one session private: an audit entry, or a rule from before its upload.
_MARK_KEPT_PRIVATE = text(
    """UPDATE sessions s SET kept_private = true
       WHERE s.tenant_id = :tenant AND s.visibility = 'private' AND s.visibility_chosen AND (
           s.public_id IN (SELECT target FROM audit_log
                           WHERE tenant_id = :tenant AND action IN ('session.visibility', 'session.unshare'))
           OR (s.owner_id, s.agent_key) IN (SELECT owner_id, agent_key FROM upload_rules
                                            WHERE tenant_id = :tenant AND rule = 'private'))"""
)
_MAKE_UNSHARED_PRIVATE = text(
    """UPDATE sessions s SET visibility = 'private' WHERE s.tenant_id = :tenant AND s.visibility = 'shared'
       AND NOT EXISTS (SELECT FROM shares sh WHERE sh.tenant_id = :tenant AND sh.session_id = s.id)"""
)
# A fork is left for its next upload, which also counts the events that it copied.
_RELINK_CONTINUATIONS = text(
    """UPDATE sessions s SET predecessor_id = (
           SELECT earlier.id FROM sessions earlier
           WHERE earlier.tenant_id = :tenant AND earlier.owner_id = s.owner_id
             AND earlier.chain_slug = s.chain_slug AND earlier.started_at < s.started_at
           ORDER BY earlier.started_at DESC, earlier.id DESC LIMIT 1)
       WHERE s.tenant_id = :tenant AND s.predecessor_id IS NOT NULL AND s.chain_slug IS NOT NULL AND s.copied_events = 0
       AND NOT EXISTS (SELECT FROM sessions p WHERE p.tenant_id = :tenant AND p.id = s.predecessor_id)"""
)


def upgrade() -> None:
    run_sql_beside(__file__)
    connection = op.get_bind()
    for tenant in connection.scalars(_TENANTS).all():
        connection.execute(_ACT_IN_TENANT, {"tenant": str(tenant)})
        for statement in (_MARK_KEPT_PRIVATE, _MAKE_UNSHARED_PRIVATE, _RELINK_CONTINUATIONS):
            connection.execute(statement, {"tenant": tenant})
