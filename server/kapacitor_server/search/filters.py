"""The filters on sessions that search and the dashboard's list share, each named as it is applied."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from kapacitor.contract.times import parse_time
from kapacitor_server.access.sessions import SHARED_WITH_ME
from kapacitor_server.arguments import Arguments, Name, between
from kapacitor_server.context import Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.search.scope import Filter, RepoChoice, choose_repo, matching_authors
from kapacitor_server.transcripts import READERS

_IS_FILE = "a.file_name = :file_name AND right('/' || a.subject, length(:path) + 1) IN ('/' || :path, :path)"
"""For `activities a`. The end of a path will do."""
_IN_FOLDER = "a.file_name IS NOT NULL AND starts_with(a.subject, :path)"


class SessionFilters(Arguments):
    repo: Name = Field("", description='"all", "owner/name" or a repo hash. Default: the current repo.')
    author: Name = Field("", description="Username or display name, fuzzy.")
    author_github_id: Annotated[int, between(0, 2**53)] | None = Field(None, description="Wins over author.")
    whose: Literal["mine", "shared"] | None = None
    provider: Name = Field("", description="claude, codex, …")
    branch: Name = ""
    file: Name = Field("", description="Sessions that touched this path.")
    since: Name = Field("", description="A date, or an age such as 2w.")
    until: Name = ""

    @field_validator("since", "until")
    @classmethod
    def _is_time(cls, text: str, info: ValidationInfo) -> str:
        if text:
            parse_time(text, end_of_day=info.field_name == "until")
        return text

    @property
    def names_author(self) -> bool:
        return bool(self.author) or self.author_github_id is not None


@dataclass
class Narrowing:
    repo: RepoChoice
    sessions: Filter = field(default_factory=Filter)
    """Every condition but the repo's."""
    applied: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, shown: str, condition: str, **values: object) -> None:
        self.applied[name] = shown
        self.sessions.add(condition, **values)

    @property
    def in_repo(self) -> Filter:
        sessions = Filter(list(self.sessions.conditions), dict(self.sessions.values))
        self.repo.narrow(sessions)
        return sessions


def _minute(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%MZ")


async def narrow(tx: Tx, filters: SessionFilters, place: Workplace) -> Narrowing:
    narrowing = Narrowing(choose_repo(filters.repo, place))
    if narrowing.repo.key is None and not filters.repo:
        narrowing.notes.append("There is no current repo, so all repos were searched.")
    if filters.names_author:
        authors = await matching_authors(tx, filters.author, filters.author_github_id)
        names = ", ".join(f"{author['username']} ({author['display_name']})" for author in authors)
        narrowing.add(
            "author", names or "nobody", "s.owner_id = ANY(:authors)", authors=[author["id"] for author in authors]
        )
        narrowing.notes.append(f"Only sessions by {names}." if authors else "No member matched that author.")
    if filters.whose:
        mine = filters.whose == "mine"
        narrowing.add(
            "whose", filters.whose, "s.owner_id = :member" if mine else f"s.owner_id <> :member AND {SHARED_WITH_ME}"
        )
    if provider := filters.provider.lower():
        if provider not in READERS:
            raise Invalid(f"provider must be one of {', '.join(READERS)}.")
        narrowing.add("provider", provider, "s.provider = :provider", provider=provider)
    if filters.branch:
        narrowing.add("branch", filters.branch, "s.branch = :branch", branch=filters.branch)
    if path := filters.file.removeprefix("./"):
        touched = _IN_FOLDER if path.endswith("/") else _IS_FILE
        sql = f"""s.id IN (SELECT st.session_id FROM activities a
                           JOIN streams st ON st.tenant_id = a.tenant_id AND st.id = a.stream_id
                           WHERE a.tenant_id = :tenant AND st.live AND {touched})"""
        narrowing.add("file", path, sql, path=path, file_name=path.rpartition("/")[2])
    if filters.since:
        since = parse_time(filters.since)
        narrowing.add("since", _minute(since), "s.ended_at >= :since", since=since)
    if filters.until:
        until = parse_time(filters.until, end_of_day=True)
        narrowing.add("until", _minute(until), "s.started_at <= :until", until=until)
    return narrowing
