"""What a client says of some commits or uncommitted work: hashes of lines, and never source."""

import struct
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Self

from pydantic import AwareDatetime, Field, model_validator

from kapacitor.contract.lines import MAX_LINES
from kapacitor_server.arguments import Arguments, Name, Text, at_most

_Hashes = Annotated[str, Field(pattern=r"^(?:[0-9a-f]{8})*$")]
_Time = Annotated[AwareDatetime, Field(ge=datetime(1900, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))]


def unpacked(hashes: bytes) -> tuple[int, ...]:
    return struct.unpack(f">{len(hashes) // 4}I", hashes)


class FileChange(Arguments):
    paths: list[Annotated[Text, at_most(4096)]] = Field(
        min_length=1, max_length=20, description="From the repo's root: its name now, then any others that it had."
    )
    added: _Hashes = Field("", description="Eight hex digits for each line.")
    removed: _Hashes = ""

    @cached_property
    def added_hashes(self) -> tuple[int, ...]:
        return unpacked(bytes.fromhex(self.added))

    @cached_property
    def removed_hashes(self) -> tuple[int, ...]:
        return unpacked(bytes.fromhex(self.removed))


class Change(Arguments):
    files: list[FileChange]
    authored_at: _Time
    committed_at: _Time
    commit: str = Field("", pattern=r"^(?:[0-9a-f]{40}|[0-9a-f]{64})?$", description="Empty for uncommitted work.")
    subject: Name = ""
    branch: Name = ""
    is_whole: bool = Field(True, description="False if these are only some of the commit's lines.")


class ChangeArguments(Arguments):
    changes: list[Change] = Field(max_length=2000)
    repo: Name = ""
    remember: bool = Field(False, description="Show these commits on the pages of the sessions that they match.")
    only_org_visible: bool = Field(False, description="Leave out what the whole team may not see.")

    @model_validator(mode="after")
    def _within_the_limit(self) -> Self:
        files = [file for change in self.changes for file in change.files]
        if sum(len(file.added_hashes) + len(file.removed_hashes) for file in files) > MAX_LINES:
            raise ValueError(f"give at most {MAX_LINES:,} lines in one request")
        return self
