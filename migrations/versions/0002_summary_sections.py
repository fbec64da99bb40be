"""Keeps the structure of derived summaries, and recovers it for those that were stored only as Markdown."""

import json
import re

from alembic import op
from sqlalchemy import text

from kapacitor_server.db.migrate import run_sql_beside

revision = "0002"
down_revision = "0001"

_HEADING = re.compile(
    r"\*\*(Asked|Then|Along the way|Ended with|Left unanswered|Files changed|Commits|Pull requests|Failed):\*\* ?(.*)"
)
_TENANTS = text("SELECT id FROM tenants")
_ACT_IN_TENANT = text("SELECT set_config('kapacitor.tenant', :tenant, true)")
_SUMMARIES = text("SELECT session_id, summary FROM session_texts WHERE tenant_id = :tenant")
_SAVE = text(
    """UPDATE session_texts SET summary_sections = CAST(:sections AS jsonb)
       WHERE tenant_id = :tenant AND session_id = :session"""
)


def upgrade() -> None:
    run_sql_beside(__file__)
    connection = op.get_bind()
    for tenant in connection.scalars(_TENANTS).all():
        connection.execute(_ACT_IN_TENANT, {"tenant": str(tenant)})
        updates = [
            {"tenant": tenant, "session": session, "sections": json.dumps(_sections_of(summary))}
            for session, summary in connection.execute(_SUMMARIES, {"tenant": tenant})
        ]
        if updates:
            connection.execute(_SAVE, updates)


def _sections_of(markdown: str) -> list[dict[str, object]]:
    """Each section was one paragraph: a line with its label and its text, then a line for each item."""
    sections: list[dict[str, object]] = []
    for paragraph in markdown.split("\n\n"):
        first_line, *bullets = paragraph.split("\n")
        if heading := _HEADING.fullmatch(first_line):
            items = [bullet[len("- ") :] for bullet in bullets]
            sections.append({"label": heading[1], "text": heading[2], "items": items})
    return sections
