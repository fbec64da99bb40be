"""A repo's identity: `owner/name` from a git remote, the same for every clone and worktree."""

import hashlib
import re
from itertools import product
from typing import NamedTuple

DEFAULT_HOST = "github.com"

_URL = re.compile(r"(?:https?|ssh|git|git\+ssh|ssh\+git)://(?:.*@)?(?P<host>[^/:@]+)(?::\d*)?/(?P<path>[^@]+)")
_SCP = re.compile(r"(?:[^/]*@)?(?P<host>[^/:@\\]{2,}):(?!//)(?P<path>[^@\\]+)")
_SLUG = re.compile(r"[\w.~%+-]+(?:/[\w.~%+-]+)+")
_MAX_LENGTH = 300

# Azure DevOps has several URLs for one repo. Its identity is that of the plain HTTPS one.
_AZURE_HOST = "dev.azure.com"
_AZURE_HOSTS = re.compile(r"(?:ssh\.)?dev\.azure\.com|(?P<organisation>[^.]+)\.visualstudio\.com")
_OLD_AZURE_SSH_USER = re.compile(r"ssh://(?P<organisation>[\w-]+)@", re.IGNORECASE)
_AZURE_NAME = r"(?:_optimized/|_full/)?(?P<name>[^/]+)"
_AZURE_SSH_PATH = re.compile(rf"v3/(?P<organisation>[^/]+)/(?P<project>(?!_git/)[^/]+)/{_AZURE_NAME}", re.IGNORECASE)
_AZURE_PROJECT_PATH = rf"(?:DefaultCollection/)?(?:(?P<project>[^/]+)/)?_(?:git|ssh)/{_AZURE_NAME}"
_AZURE_PATH_IN_ORGANISATION = re.compile(_AZURE_PROJECT_PATH, re.IGNORECASE)
_AZURE_WEB_PATH = re.compile(rf"(?!DefaultCollection/)(?P<organisation>[^/]+)/{_AZURE_PROJECT_PATH}", re.IGNORECASE)


class Repo(NamedTuple):
    host: str
    slug: str


class AzureRepo(NamedTuple):
    organisation: str
    project: str
    name: str

    @property
    def slug(self) -> str:
        return f"{self.organisation}/{self.project}/_git/{self.name}"


def is_slug(text: str) -> bool:
    return len(text) <= _MAX_LENGTH and bool(_SLUG.fullmatch(text)) and not text.startswith(("./", "../"))


def parse_remote(url: str) -> Repo | None:
    """The repo that a remote URL names, without credentials or port. None for a local path."""
    url = url.strip()[:2000]
    match = _URL.fullmatch(url) or _SCP.fullmatch(url)
    if not match:
        return None
    slug = match["path"].strip("/").removesuffix(".git")
    if not is_slug(slug):
        return None
    host = match["host"].lower()
    azure = _azure_remote(url, host, slug)
    return Repo(_AZURE_HOST, azure.slug) if azure else Repo(host, slug)


def _azure_remote(url: str, host: str, path: str) -> AzureRepo | None:
    known_host = _AZURE_HOSTS.fullmatch(host)
    if not known_host:
        return None
    organisation = known_host["organisation"]
    if not organisation or _AZURE_SSH_PATH.fullmatch(path):
        return azure_repo(path)
    if organisation == "vs-ssh":
        user = _OLD_AZURE_SSH_USER.match(url)
        return azure_repo(f"{user['organisation']}/{path}") if user else None
    return azure_repo(f"{organisation}/{path}")


def azure_repo(slug: str) -> AzureRepo | None:
    """None unless the slug is shaped like a path on Azure DevOps that starts with the organisation."""
    path = _AZURE_SSH_PATH.fullmatch(slug) or _AZURE_WEB_PATH.fullmatch(slug)
    if not path:
        return None
    # A URL may leave out a project that has its repo's name.
    return AzureRepo(path["organisation"], path["project"] or path["name"], path["name"])


def spellings(slug: str) -> list[str]:
    """The slug's canonical form, then each form that release 0.1.0 made of that repo's URLs.

    Only a repo on Azure DevOps has several. A slug from `ORG.visualstudio.com` lacks the organisation, so it leads
    only to the forms that lack it too.
    """
    found = []
    if azure := azure_repo(slug):
        in_organisation = _azure_paths(azure.project, azure.name)
        found += [f"{azure.organisation}/{path}" for path in in_organisation]
        found += [f"v3/{azure.organisation}/{azure.project}/{name}" for name in _azure_names(azure.name)]
        found += in_organisation
    if path := _AZURE_PATH_IN_ORGANISATION.fullmatch(slug):
        found += _azure_paths(path["project"] or path["name"], path["name"])
    return list(dict.fromkeys([*found, slug]))


def _azure_paths(project: str, name: str) -> list[str]:
    """What may follow the organisation in a URL, the usual form first."""
    projects = [f"{project}/", ""] if project.lower() == name.lower() else [f"{project}/"]
    parts = product(("", "DefaultCollection/"), projects, ("_git/", "_ssh/"), _azure_names(name))
    return list(map("".join, parts))


def _azure_names(name: str) -> list[str]:
    return [name, f"_optimized/{name}", f"_full/{name}"]


def is_same_repo(slug: str, other: str) -> bool:
    return _is_spelling_of(slug, other) or _is_spelling_of(other, slug)


def _is_spelling_of(spelling: str, slug: str) -> bool:
    return spelling.lower() in map(str.lower, spellings(slug))


def parse_repo(text: str) -> Repo | None:
    """A repo as a person types it: a remote URL, or `owner/name` on GitHub."""
    slug = text.strip().removesuffix(".git")
    return Repo(DEFAULT_HOST, slug) if is_slug(slug) else parse_remote(text)


def repo_hash(slug: str) -> str:
    return hashlib.sha256(slug.lower().encode()).hexdigest()[:16]
