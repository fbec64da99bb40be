"""A commit or uncommitted work as hashes of lines, which is how the server is asked who wrote it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kapacitor.contract.lines import as_hex


@dataclass(frozen=True)
class FileChange:
    paths: Sequence[str]
    """From the checkout's root: its name after the change, then any other names that it had."""
    added: Sequence[int]
    removed: Sequence[int] = ()


@dataclass(frozen=True)
class Change:
    files: Sequence[FileChange]
    authored_at: datetime
    committed_at: datetime
    """Later than the other after an amend, a squash or a rebase. Both are now for uncommitted work."""
    commit: str = ""
    subject: str = ""
    branch: str = ""
    is_whole: bool = True
    """False for some of a commit's lines, such as those that `git blame` still finds in one file."""

    def as_json(self, *, with_subject: bool) -> dict[str, Any]:
        return {
            "commit": self.commit,
            "subject": _redacted(self.subject) if with_subject else "",
            "branch": self.branch,
            "authored_at": self.authored_at.isoformat(),
            "committed_at": self.committed_at.isoformat(),
            "is_whole": self.is_whole,
            "files": [
                {"paths": list(file.paths), "added": as_hex(file.added), "removed": as_hex(file.removed)}
                for file in self.files
            ],
        }


def _redacted(subject: str) -> str:
    from kapacitor.contract.redaction import redact  # slow to import, and blame sends no subject

    return redact(subject[:2000])[:200]


def request_about(changes: Sequence[Change], *, may_store: bool) -> dict[str, Any]:
    """The fields that every route about changes takes. They must hold at most `MAX_LINES` hashes."""
    return {"changes": [change.as_json(with_subject=may_store) for change in changes], "remember": may_store}
