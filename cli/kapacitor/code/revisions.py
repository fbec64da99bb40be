"""Turns what a person names (a commit, a range, a branch or a pull request) into its commits."""

import json
import re
from dataclasses import dataclass, replace

from kapacitor.code import pulls
from kapacitor.code.branches import Span, Trunk, find_branch, find_trunk, span_of
from kapacitor.code.changes import Change
from kapacitor.code.diffs import Commit, FileDiff, read_commits
from kapacitor.code.git import commit_of, empty_tree, git, is_shallow, merge_base, shallow_ends
from kapacitor.code.site import Site
from kapacitor.contract.lines import MAX_LINES
from kapacitor.errors import CliError

MAX_COMMITS = 300

_MAX_BYTES_OF_PATHS = 250_000
"""With the hashes and the commits' subjects, a request then stays under 1 MB."""
_BYTES_AROUND_A_PATH = 50
_RANGE = re.compile(r"(?P<start>.*?)\.{2,3}(?P<end>.*)")
_UNSHALLOW = "'git fetch --unshallow' gets the rest."


class NotHere(CliError):
    """The clone does not have what was named."""


@dataclass(frozen=True)
class Work:
    name: str
    base: str
    """The merge base, or the empty tree."""
    head: str
    branch: str
    commits: list[Commit]
    """Newest first, without merges."""
    is_merged: bool
    notes: list[str]
    pull_request: int | None = None
    is_in_clone: bool = True
    """If not, git knows neither `base` nor `head`. The first commit then has no hash, and holds the whole diff."""

    def changes(self) -> list[Change]:
        """One for each commit, without the files that would make the request too large."""
        left_out = {id(file) for file in _too_large(self.commits)}
        return [
            replace(commit, files=[file for file in commit.files if id(file) not in left_out]).as_change(self.branch)
            for commit in self.commits
        ]


def resolve(site: Site, target: str | None) -> Work:
    """With no target, the current branch. The default branch stands for its last commit."""
    root = site.root
    target = target or site.checkout.branch or "HEAD"
    if branch := find_branch(root, target):
        return _branch(site, *branch)
    is_hash_of_digits = len(target) >= 7 and target.isdigit() and commit_of(root, target)
    if pulls.named_by(target) and not is_hash_of_digits:
        return resolve_pull_request(site, target)
    return resolve_commit(site, target)


def resolve_commit(site: Site, revision: str) -> Work:
    """A merge stands for what it merged. A range is taken too."""
    root = site.root
    if (ends := _RANGE.fullmatch(revision)) and not commit_of(root, revision):
        tip = _commit_or_fail(root, ends["end"] or "HEAD")
        start = merge_base(root, tip, _commit_or_fail(root, ends["start"] or "HEAD"))
        branch, _ = find_branch(root, ends["end"] or site.checkout.branch or "HEAD") or ("", "")
        return _work(root, f"range {revision}", Span(start, find_trunk(root).holds(root, tip)), tip, branch)
    sha = _commit_or_fail(root, revision)
    trunk = find_trunk(root)
    hashes, _, message = git(root, "log", "-1", "--format=%P%n%B", sha, "--").partition("\n")
    parents = hashes.split()
    merged = pulls.merged_by(message)
    span = Span(parents[0] if parents else None, trunk.holds(root, sha))
    branch = merged.branch if merged else ""
    if not (branch or span.is_merged) and merge_base(root, sha, "HEAD") == sha:
        branch = site.checkout.branch or ""
    work = _work(root, f"commit {sha[:12]}", span, sha, branch)
    return replace(work, pull_request=merged.number) if merged else work


def resolve_pull_request(site: Site, number_or_url: str | int) -> Work:
    root = site.root
    named = pulls.named_by(str(number_or_url))
    if not named:
        raise CliError("Give a pull request's number or its URL.")
    repo = site.checkout.repo
    if named.repo and repo and named.repo.lower().rpartition("/")[2] != repo.slug.lower().rpartition("/")[2]:
        raise NotHere(f"That pull request is of {named.repo}, and this is a checkout of {repo.slug}.")
    work = _pull_request(site, find_trunk(root), named.number)
    return replace(work, name=f"pull request {named.number}", pull_request=named.number)


def _pull_request(site: Site, trunk: Trunk, number: int) -> Work:
    root = site.root
    if merge := pulls.merging_commit(root, number, trunk.tips):
        return resolve_commit(site, merge)
    if on_forge := pulls.ask_forge(root, number):
        return _from_forge(root, trunk, number, on_forge)
    if tip := pulls.fetched_head(root, number):
        return _work(root, "", span_of(root, trunk, tip), tip, "")
    if merge := pulls.merging_commit(root, number, ["--branches", "--remotes"]):  # into another branch
        return replace(resolve_commit(site, merge), is_merged=True)
    advice = f"Fetch it, as with 'git fetch origin pull/{number}/head:pr/{number}', or log in with 'gh'."
    shallow = f" This clone is shallow: {_UNSHALLOW}" if is_shallow(root) else ""
    raise NotHere(f"This clone has no merge commit or branch of pull request {number}. {advice}{shallow}")


def _from_forge(root: str, trunk: Trunk, number: int, found: pulls.OnForge) -> Work:
    if commit_of(root, found.head):
        start = merge_base(root, found.head, found.base) if commit_of(root, found.base) else None
        start = start or span_of(root, trunk, found.head).start
        return _work(root, "", Span(start, found.is_merged), found.head, found.branch)
    files = pulls.diff_on_forge(root, number)
    whole = replace(found.commits[0], sha="", subject=f"Pull request {number}", files=files or [])
    commits = [whole, *found.commits[:MAX_COMMITS]]
    source = "gh could not give its diff" if files is None else "its diff came from gh"
    notes = [f"Its commits are not in this clone, and {source}.", *_notes_on_size(commits)]
    return Work("", found.base, found.head, found.branch, commits, found.is_merged, notes, is_in_clone=False)


def _branch(site: Site, branch: str, tip: str) -> Work:
    root = site.root
    trunk = find_trunk(root)
    if branch == trunk.name or not trunk.tips:
        return resolve_commit(site, tip)
    work = _work(root, f"branch {branch}", span_of(root, trunk, tip, branch), tip, branch)
    if not work.commits:
        work.notes.append(f"Git knows of no commits that {branch} added to {trunk.name}. Name a range, such as A..B.")
    return work


def _commit_or_fail(root: str, revision: str) -> str:
    if sha := commit_of(root, revision):
        return sha
    if not git(root, "rev-list", "--max-count=1", "--all"):
        raise NotHere("This checkout has no commits yet.")
    advice = f"It is shallow: {_UNSHALLOW}" if is_shallow(root) else "Check the spelling, or fetch it."
    raise NotHere(f"'{revision}' names no commit in this clone. {advice}")


def _work(root: str, name: str, span: Span, tip: str, branch: str) -> Work:
    selection = [tip, f"^{span.start}"] if span.start else [tip]
    commits = read_commits(root, "--no-merges", f"--max-count={MAX_COMMITS + 1}", *selection)
    notes = [f"Only the newest {MAX_COMMITS} commits were matched."] if len(commits) > MAX_COMMITS else []
    cut_off = shallow_ends(root) & {commit.sha for commit in commits}
    if cut_off:
        notes.append(f"This clone is shallow, so git cannot tell what {min(cut_off)[:12]} changed. {_UNSHALLOW}")
    commits = [replace(commit, files=[]) if commit.sha in cut_off else commit for commit in commits[:MAX_COMMITS]]
    base = merge_base(root, tip, span.start) if span.start else min(cut_off, default=None)
    return Work(name, base or empty_tree(root), tip, branch, commits, span.is_merged, notes + _notes_on_size(commits))


def _size(file: FileDiff) -> int:
    return sum(hunk.size for hunk in file.hunks)


def _too_large(commits: list[Commit]) -> list[FileDiff]:
    """The largest files, the very largest last. They are the likeliest to be generated."""
    files = sorted((file for commit in commits for file in commit.files if file.hunks), key=_size)
    lines = path_bytes = 0
    for position, file in enumerate(files):
        lines += _size(file)
        path_bytes += len(json.dumps(list({file.path, file.old_path}))) + _BYTES_AROUND_A_PATH
        if lines > MAX_LINES or path_bytes > _MAX_BYTES_OF_PATHS:
            return files[position:]
    return []


def _notes_on_size(commits: list[Commit]) -> list[str]:
    paths = list(dict.fromkeys(file.path or file.old_path for file in reversed(_too_large(commits))))
    if not paths:
        return []
    others = f" and {len(paths) - 3:,} more" if len(paths) > 3 else ""
    return [f"The change is too large to match whole. Left out: {', '.join(paths[:3])}{others}."]
