"""A stored session."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Visibility = Literal["private", "shared", "org"]

WITH_OWNER = "sessions s JOIN members o ON o.tenant_id = s.tenant_id AND o.id = s.owner_id"
SESSION_COLUMNS = """
    s.id, s.public_id, s.agent_key, s.provider, s.title, s.owner_id, o.username AS owner, o.display_name AS owner_name,
    s.repo, s.repo_host, s.repo_key, s.repo_assigned, s.branch, s.visibility, s.visibility_chosen, s.hidden,
    s.used_recall, s.started_at, s.ended_at, s.created_at, s.event_count, s.main_stream_id,
    s.predecessor_id, s.copied_events, s.parent_key, s.origin, s.chain_slug"""
"""What to select from `WITH_OWNER` to get a `Session`."""


class Session(Struct, frozen=True):
    id: int
    """Never leaves the server."""
    public_id: str
    """The agent's own id, unless another member uploaded that id first."""
    agent_key: str
    """The agent's own id, dashless and in lower case. It is unique among one owner's sessions."""
    provider: str
    title: str
    owner_id: int
    owner: str
    owner_name: str

    repo: str | None
    repo_host: str | None
    repo_key: int
    repo_assigned: bool
    """A person named the repo, because git could not."""
    branch: str | None

    visibility: Visibility
    visibility_chosen: bool
    """The owner set it. Otherwise it came from their default, and a private parent may still narrow it."""
    hidden: bool
    used_recall: bool

    started_at: datetime
    ended_at: datetime
    created_at: datetime | None
    """When the agent says that it made the session. A fork's `started_at` is that of its copied history."""
    event_count: int
    main_stream_id: int | None

    predecessor_id: int | None
    copied_events: int
    """How many of the main stream's first events repeat the predecessor's."""
    parent_key: str | None
    """The `agent_key` of the session that the transcript says it was forked from."""
    origin: str | None
    """Identifies the first message, which a fork shares with its parent."""
    chain_slug: str | None
    """Claude Code's name for a run of sessions that continue each other."""

    @property
    def shown_visibility(self) -> str:
        return "hidden" if self.hidden else self.visibility
