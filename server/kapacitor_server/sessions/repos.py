"""Which repo a request is about, and the number under which a repo is indexed."""

import re
from dataclasses import dataclass

from kapacitor.contract.repos import parse_repo, repo_hash
from kapacitor_server.context import Workplace
from kapacitor_server.problems import Invalid
from kapacitor_server.sessions.selection import Selection

ALL_REPOS = "all"
NO_REPO_KEY = 0

_IS_IN_REPO = "s.repo_key = :repo_key"


@dataclass(frozen=True)
class RepoChoice:
    name: str
    key: int | None
    """None for all repos."""

    def narrow(self, selection: Selection) -> Selection:
        return selection if self.key is None else selection.where(_IS_IN_REPO, repo_key=self.key)


def repo_key(repo: str | None) -> int:
    """The repo's hash as a number."""
    return key_of_hash(repo_hash(repo)) if repo else NO_REPO_KEY


def key_of_hash(hex_hash: str) -> int:
    return int.from_bytes(bytes.fromhex(hex_hash), signed=True)


def choose_repo(requested: str | None, place: Workplace) -> RepoChoice:
    name = requested or place.repo or ALL_REPOS
    if name.lower() == ALL_REPOS:
        return RepoChoice(ALL_REPOS, None)
    if re.fullmatch(r"[0-9a-fA-F]{16}", name):
        return RepoChoice(name.lower(), key_of_hash(name))
    if repo := parse_repo(name):
        return RepoChoice(repo.slug, repo_key(repo.slug))
    raise Invalid('repo must be "all", "owner/name" or a 16-digit hex hash.')
