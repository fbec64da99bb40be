"""How often `context --commit` and `context --pr` put the right session first, beside the latest release."""

import json
import time
from contextlib import contextmanager

from kapacitor.code import pulls
from kapacitor.code.context import Question, context_of
from kapacitor.code.git import git
from kapacitor.code.site import Site
from kapacitor.local.checkout import Checkout
from kapacitor.remote.client import Client
from tests.bench.harness import fresh_server, table
from tests.bench.team import REPO, timed_import
from tests.release.releases import RELEASES, build_release
from tests.support.servers import BIN


def labelled_pull_requests(clone, sessions_by_commit):
    """Each merged pull request that holds a labelled commit, with the sessions of all its commits."""
    labels = {}
    for line in git(clone, "log", "--merges", "--first-parent", "--format=%H %s", "HEAD").splitlines():
        merge, _, subject = line.partition(" ")
        commits = git(clone, "rev-list", f"{merge}^..{merge}").split()
        sessions = {session for commit in commits for session in sessions_by_commit.get(commit, ())}
        if sessions and (named := pulls.merged_by(subject)):
            labels[str(named.number)] = sessions
    return labels


@contextmanager
def _client_of_corpus(programs, corpus):
    with fresh_server(program=programs / "kapacitor-server") as (operator, folder):
        person = operator.team(folder).member("bench")
        timed_import(person, corpus, programs)
        yield Client(person.url, person.token)


def _ask_by_name(client, **question):
    return client.get("/api/context", repo=REPO, **question)


def _ask_in_clone(client, clone, **question):
    site = Site(Checkout(clone), client, [clone], None)
    return context_of(site, Question(repo=REPO, **question), lambda changed: _ask_by_name(client, **question | changed))


def _outcomes(ask, argument, labels):
    """For each question, whether the first session is right, or None if there is no answer."""
    outcomes = []
    for name, right_sessions in labels.items():
        sessions = ask(**{argument: name})["sessions"]
        outcomes.append(sessions[0]["session_id"] in right_sessions if sessions else None)
    return outcomes


def _share(part, whole):
    return f"{part} ({part / whole:.1%})" if whole else "0"


def _rows(system, ask, commits, pull_requests):
    started = time.perf_counter()
    of_commits = _outcomes(ask, "commit", commits)
    print(f"\n{system}: {(time.perf_counter() - started) / len(commits) * 1000:.0f} ms for each commit.")
    parts = {
        "Commits, the tuning half": of_commits[::2],
        "Commits, the other half": of_commits[1::2],
        "All commits": of_commits,
        "Pull requests": _outcomes(ask, "pull_request", pull_requests),
    }
    rows = []
    for part, outcomes in parts.items():
        asked, right = len(outcomes), outcomes.count(True)
        answered = asked - outcomes.count(None)
        rows.append([part, system, asked, _share(answered, asked), _share(right, asked), _share(right, answered)])
    return rows


def run(options):
    clone = str(options.clone.resolve())
    commits = {each["commit"]: each["sessions"] for each in json.loads(options.commits.read_text())}
    pull_requests = labelled_pull_requests(clone, commits)
    version, released = list(RELEASES.items())[-1]
    with _client_of_corpus(build_release(released).programs, options.corpus) as client:
        before = _rows(version, lambda **question: _ask_by_name(client, **question), commits, pull_requests)
    with _client_of_corpus(BIN, options.corpus) as client:
        now = _rows("Working tree", lambda **question: _ask_in_clone(client, clone, **question), commits, pull_requests)
    header = ["", "", "Asked", "Answered", "First is right, of all", "Of those answered"]
    table("The session behind a change", header, [row for pair in zip(before, now, strict=True) for row in pair])
