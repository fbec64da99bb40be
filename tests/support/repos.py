"""Git checkouts with a history, and sessions that edited them."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

from tests.support.people import make_checkout
from tests.support.transcripts import Tool, claude_records

SESSION_START = datetime(2026, 3, 1, 9, tzinfo=UTC)
AN_HOUR_LATER = SESSION_START + timedelta(hours=1)


class Repo:
    """A clone of acme/shop."""

    def __init__(self, folder):
        self.folder = make_checkout(folder)

    def git(self, *arguments, at=AN_HOUR_LATER):
        person = {f"GIT_{role}_{field}": value for role in ("AUTHOR", "COMMITTER") for field, value in
                  (("NAME", "Ada"), ("EMAIL", "ada@example.com"), ("DATE", at.isoformat()))}  # fmt: skip
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **person}
        command = ["git", "-C", self.folder, *arguments]
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout.strip()

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def commit(self, message, files=None, at=AN_HOUR_LATER):
        for path, text in (files or {}).items():
            self.write(path, text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message, at=at)
        return self.git("rev-parse", "HEAD")


def writing(path, text):
    return Tool("Write", {"file_path": f"/gone/shop/{path}", "content": text})


def editing(path, old, new, failed=False):
    return Tool("Edit", {"file_path": f"/gone/shop/{path}", "old_string": old, "new_string": new}, "ok", failed)


def record(person, *turns, start=SESSION_START, branch="main", **header):
    """Uploads a Claude Code session of acme/shop."""
    return person.upload(records=claude_records(*turns, start=start, gitBranch=branch), **header)
