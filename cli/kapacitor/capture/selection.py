"""Chooses which of this machine's sessions an import uploads, and says why it leaves others out."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kapacitor.capture.privacy import is_under, reason_to_withhold
from kapacitor.capture.session_state import checkout_seen
from kapacitor.contract.repos import Repo
from kapacitor.contract.uploads import id_key, is_id
from kapacitor.local.checkout import Checkout, inspect_past, repo_of_remote
from kapacitor.local.transcripts import LocalSession

CHECKOUT_GONE = "their checkout is gone, so their repo is unknown (see --assign-repo)"


@dataclass(frozen=True)
class Candidate:
    session: LocalSession
    checkout: Checkout
    repo_assigned: bool = False

    @property
    def checkout_is_gone(self) -> bool:
        return not self.checkout.repo and not os.path.isdir(self.session.cwd or "")

    @property
    def is_uploadable(self) -> bool:
        return not self.session.problem and _reason_to_skip(self, Scope()) is None

    @property
    def repo_label(self) -> str:
        return self.checkout.repo.slug if self.checkout.repo else "(no repo)"


@dataclass
class Scope:
    repo: Repo | None = None
    organisations: list[Repo] | None = None
    """Each as its host and its name."""
    session_ids: tuple[str, ...] = ()
    folder: Path | None = None
    since: float = 0


@dataclass
class Selection:
    chosen: list[Candidate] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)


def candidate_for(session: LocalSession, assign: Repo | None = None) -> Candidate:
    """Today's branch says nothing about a past session, so it is left out."""
    if seen := checkout_seen(session.id):
        return Candidate(session, seen)
    found = inspect_past(session.cwd) if session.cwd else Checkout()
    repo = (repo_of_remote(session.remote) if session.remote else None) or found.repo
    candidate = Candidate(session, Checkout(found.root, repo))
    return Candidate(session, Checkout(repo=assign), True) if assign and candidate.checkout_is_gone else candidate


def in_organisations(repo: Repo | None, organisations: list[Repo]) -> bool:
    return bool(
        repo and any(repo.host == host and repo.slug.lower().startswith(f"{name}/") for host, name in organisations)
    )


def select(candidates: Iterable[Candidate], scope: Scope) -> Selection:
    selection = Selection()
    for candidate in candidates:
        key = id_key(candidate.session.id)
        if scope.session_ids and not any(key.startswith(id_key(wanted)) for wanted in scope.session_ids):
            continue
        if reason := _reason_to_skip(candidate, scope):
            selection.skipped[reason] += 1
        else:
            selection.chosen.append(candidate)
    selection.chosen.sort(key=lambda candidate: (candidate.session.started_at, candidate.session.modified_at))
    return selection


def _reason_to_skip(candidate: Candidate, scope: Scope) -> str | None:
    session, repo = candidate.session, candidate.checkout.repo
    if scope.folder and not is_under(session.cwd, scope.folder):
        return "they ran outside --cwd"
    if (scope.repo or scope.organisations is not None) and candidate.checkout_is_gone:
        return CHECKOUT_GONE
    if scope.repo and not (repo and repo.slug.lower() == scope.repo.slug.lower()):
        return f"they are not in {scope.repo.slug}"
    if scope.organisations is not None and not in_organisations(repo, scope.organisations):
        return "they are not in an organisation's repo"
    if session.modified_at < scope.since:
        return "they were last active before --since"
    if not is_id(session.id):
        return "their file's name is not a session id"
    if not session.problem and not any(file.export or file.size for file in session.files):
        return "their file is empty"
    return reason_to_withhold(session, repo)
