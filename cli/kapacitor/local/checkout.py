"""The repo and branch of a folder."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

from kapacitor.contract.repos import Repo, parse_remote
from kapacitor.local.programs import ask_git, outputs


class Checkout(NamedTuple):
    root: str | None = None
    repo: Repo | None = None
    branch: str | None = None


def from_git(answers: list[str]) -> Checkout:
    root, url, branch = answers
    return Checkout(root or None, repo_of_remote(url), branch or None)


def inspect(folder: str = ".") -> Checkout:
    return from_git(ask_git(folder))


@functools.cache
def inspect_past(folder: str) -> Checkout:
    """For a session's folder, which may be gone. A removed worktree belongs to the checkout that held it."""
    if os.path.isdir(folder):
        return inspect(folder)
    holder = next((path.parent for path in Path(folder).parents if path.name in (".worktrees", "worktrees")), None)
    return Checkout(repo=inspect(str(holder)).repo) if holder else Checkout()


@functools.cache
def repo_of_remote(url: str) -> Repo | None:
    """With an SSH alias resolved, as an organisation is tied to its host."""
    repo = parse_remote(url)
    if repo and not url.startswith(("http", "git:")) and not repo.host.startswith("-"):
        settings = dict(line.partition(" ")[::2] for line in outputs(["ssh", "-G", repo.host])[0].splitlines())
        host = settings.get("hostname", repo.host).lower()
        return Repo({"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}.get(host, host), repo.slug)
    return repo
