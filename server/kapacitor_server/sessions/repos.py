"""Which repo a request is about, and the number under which a repo is indexed."""

import re
from dataclasses import dataclass, replace
from typing import LiteralString

from kapacitor.contract.repos import azure_repo, parse_repo, repo_hash, spellings
from kapacitor_server.context import Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.problems import Invalid
from kapacitor_server.sessions.selection import Selection

ALL_REPOS = "all"
NO_REPO_KEY = 0

_HASH = re.compile(r"[0-9a-fA-F]{16}")
_IS_IN_REPO = "s.repo_key = :repo_key"
_IS_IN_ANY_SPELLING = "s.repo_key = ANY(:repo_keys)"
# A slug from ORG.visualstudio.com names no organisation, so only the host tells two organisations' repos apart.
_NOT_IN_OTHER_ORGANISATION = """(coalesce(s.repo_host, '') NOT LIKE '%.visualstudio.com'
    OR split_part(s.repo_host, '.', 1) IN ('vs-ssh', :azure_organisation))"""
_MAY_BE_ON_AZURE = "(strpos(s.repo, '/_git/') > 0 OR starts_with(s.repo, 'v3/'))"


@dataclass(frozen=True)
class RepoChoice:
    name: str
    key: int | None
    """None for all repos."""
    other_keys: frozenset[int] = frozenset()
    """Those of the repo's other spellings, which release 0.1.0 stored and its clients still send."""
    azure_organisation: str | None = None

    @property
    def keys(self) -> list[int] | None:
        return None if self.key is None else sorted({self.key, *self.other_keys})

    def narrow(self, selection: Selection) -> Selection:
        if self.key is None:
            return selection
        if not self.other_keys:
            return selection.where(_IS_IN_REPO, repo_key=self.key)
        if self.azure_organisation:
            selection = selection.where(_NOT_IN_OTHER_ORGANISATION, azure_organisation=self.azure_organisation)
        return selection.where(_IS_IN_ANY_SPELLING, repo_keys=self.keys)


def repo_key(repo: str | None) -> int:
    """The repo's hash as a number."""
    return key_of_hash(repo_hash(repo)) if repo else NO_REPO_KEY


def key_of_hash(hex_hash: str) -> int:
    return int.from_bytes(bytes.fromhex(hex_hash), signed=True)


def choose_repo(requested: str | None, place: Workplace) -> RepoChoice:
    name = requested or place.repo or ALL_REPOS
    if name.lower() == ALL_REPOS:
        return RepoChoice(ALL_REPOS, None)
    if _HASH.fullmatch(name):
        return RepoChoice(name.lower(), key_of_hash(name))
    if repo := parse_repo(name):
        return _in_every_spelling(repo.slug)
    raise Invalid('repo must be "all", "owner/name" or a 16-digit hex hash.')


def _in_every_spelling(slug: str) -> RepoChoice:
    canonical, *others = spellings(slug)
    other_keys = frozenset(map(repo_key, others))
    # `PROJECT/_git/NAME` and `ORGANISATION/_git/NAME` look alike, so neither is renamed.
    azure = azure_repo(slug) if slug.count("/") > 2 else None
    if azure is None:
        return RepoChoice(slug, repo_key(canonical), other_keys)
    return RepoChoice(canonical, repo_key(canonical), other_keys, azure.organisation.lower())


def _stored_slugs_sql(selection: Selection) -> LiteralString:
    return f"SELECT DISTINCT s.repo FROM sessions s WHERE {selection.sql}"


async def find_repo(tx: Tx, requested: str | None, place: Workplace) -> RepoChoice:
    """As `choose_repo`, but also for a hash, or an Azure DevOps slug without its organisation.

    Their other spellings cannot be worked out, so they are taken from the sessions that the caller may see.
    """
    choice = choose_repo(requested, place)
    lacks_organisation = choice.other_keys and not choice.azure_organisation
    if not (lacks_organisation or _HASH.fullmatch(choice.name)):
        return choice
    on_azure = Selection().where(_MAY_BE_ON_AZURE)
    other_keys = set(choice.other_keys)
    for slug in await tx.column(_stored_slugs_sql(on_azure)):
        keys = set(map(repo_key, spellings(slug)))
        if choice.key in keys or repo_key(choice.name) in keys:
            other_keys |= keys
    return replace(choice, other_keys=frozenset(other_keys))
