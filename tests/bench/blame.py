"""`blame` of a real file of about 1,000 lines, beside `git blame` and one `find`."""

import json
import statistics
import subprocess

from kapacitor.local.checkout import inspect
from tests.bench.harness import fresh_server, in_turn, table
from tests.support.servers import BIN

_LINES = 1000
_FILES = 3
_ROUNDS = 21


def _git(clone, *arguments):
    return subprocess.run(["git", "-C", clone, *arguments], check=True, capture_output=True).stdout


def files_of_about(clone, lines):
    """The text files whose length is closest."""
    rows = [row.split("\0") for row in _git(clone, "grep", "-I", "-c", "-z", "").decode().splitlines()]
    return [path for path, count in sorted(rows, key=lambda row: abs(int(row[1]) - lines))[:_FILES]]


def measure(person, clone, path):
    actions = {
        "git": lambda _: _git(clone, "blame", "--", path),
        "find": lambda _: person.cli("find", "retry after a failed push", cwd=clone, expect=None),
        "blame": lambda _: person.cli("blame", path, cwd=clone, expect=None),
    }
    found = json.loads(person.cli("blame", path, "--json", cwd=clone, expect=None).stdout)
    git, find, blame = map(statistics.median, in_turn(actions, range(_ROUNDS)).values())
    traced = sum(session["lines"] for session in found["sessions"])
    return [path, found["total_lines"], traced, *(f"{time:.0f}" for time in (git, find, 2 * git + find, blame))]


def run(options):
    clone = options.clone.resolve()
    with fresh_server() as (operator, folder):
        ada = operator.team(folder).member("ada")
        repo = inspect(str(clone)).repo.slug
        command = ("import", "--all", "--yes", "--assign-repo", repo)
        subprocess.run(
            [BIN / "kapacitor", *command],
            env=ada.environment(CLAUDE_CONFIG_DIR=options.corpus.resolve()),
            stdout=subprocess.DEVNULL,
            check=True,
        )
        rows = [measure(ada, clone, path) for path in files_of_about(clone, _LINES)]
    header = ["File", "Lines", "Traced", "git blame", "find", "Limit: twice git blame and one find", "blame"]
    table("Blame, median ms", header, rows)
