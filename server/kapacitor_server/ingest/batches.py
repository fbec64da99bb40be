"""An upload's header and lines, and the pure steps that turn them into events."""

import zlib
from collections.abc import Mapping
from io import BytesIO
from typing import Annotated, Literal

import msgspec
import zstandard
from pydantic import Field, field_validator

from kapacitor.contract.redaction import Redactor
from kapacitor.contract.repos import is_slug
from kapacitor.contract.uploads import HEADER_TEXTS, MAX_UPLOAD_BYTES, extend_prefix, is_id, tidy_line
from kapacitor_server.arguments import Arguments, Text, WholeNumber, at_most
from kapacitor_server.problems import Invalid, TooLarge
from kapacitor_server.transcripts import READERS

MAX_UPLOAD_LINES = 500_000
_MAX_HEADER_BYTES = 1_000_000

Field4k = Annotated[Text, at_most(4000)]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class UploadHeader(Arguments):
    """The first line of an upload's body."""

    provider: str
    agent_id: str = Field("", description="Set for a subagent's file.")
    offset: WholeNumber = Field(0, description="How many non-blank lines of the file come before these.")
    prefix_hash: str = Field("0" * 16, pattern="^[0-9a-f]{16}$", description="The hash of those lines.")
    replaces: WholeNumber | None = Field(None, description="The generation that this file is a rewrite of.")
    final: bool = Field(True, description="False while more batches of a rewrite follow.")
    repo: Field4k | None = None
    repo_host: Field4k | None = None
    repo_assigned: bool = Field(False, description="A person named the repo; git did not.")
    branch: Field4k | None = None
    cwd: Field4k | None = None
    root: Field4k | None = Field(None, description="The checkout's root, from which paths are counted.")
    title: Field4k | None = None
    agent_type: Field4k | None = None
    description: Field4k | None = None
    modified_at: float | None = Field(None, description="The file's time, for a transcript that has none.")
    previous_session_id: Field4k | None = None
    visibility: Literal["private", "org"] | None = None
    original_origins: dict[Digest, Digest] = Field(
        default_factory=dict,
        description="For each opening message that the client changed: from its digest to the one that it had before.",
    )
    original_hashes: dict[int, Digest] = Field(
        default_factory=dict,
        description="For each line that the client changed, by its place in the batch: the file's hash up to that line.",
    )

    @field_validator("provider")
    @classmethod
    def _known_provider(cls, provider: str) -> str:
        if provider not in READERS:
            raise ValueError(f"must be one of {', '.join(READERS)}")
        return provider

    @field_validator("agent_id", "previous_session_id")
    @classmethod
    def _well_formed_id(cls, value: str) -> str:
        if value and not is_id(value):
            raise ValueError("must be up to 128 letters, digits, dots, dashes or underscores")
        return value

    @field_validator("repo")
    @classmethod
    def _well_formed_repo(cls, repo: str) -> str:
        if not is_slug(repo):
            raise ValueError("must be owner/name")
        return repo


def redacted_header(header: UploadHeader, redactor: Redactor) -> UploadHeader:
    return header.model_copy(
        update={name: redactor(text) for name in HEADER_TEXTS if (text := getattr(header, name))},
    )


def too_large() -> TooLarge:
    return TooLarge("The upload is over the limit of 128 MB, decompressed. Send smaller batches.")


def decompress(body: bytes, encoding: str, limit: int = MAX_UPLOAD_BYTES) -> bytes | None:
    """None if the result would pass `limit`. No more than that is ever inflated."""
    try:
        if encoding in ("", "identity"):
            data = body
        elif encoding == "gzip":
            inflater = zlib.decompressobj(wbits=31)
            data = inflater.decompress(body, limit + 1)
            if len(data) <= limit and (not inflater.eof or inflater.unused_data):
                raise Invalid("The body must be one whole gzip stream. Send it again.")
        elif encoding == "zstd":
            data = zstandard.ZstdDecompressor(max_window_size=1 << 24).stream_reader(BytesIO(body)).read(limit + 1)
            if len(data) <= limit and zstandard.frame_content_size(body) != len(data):
                raise Invalid("The body must be one whole zstd frame that states its size. Send it again.")
        else:
            raise Invalid("Content-Encoding must be gzip or zstd, or be left out.")
    except (zlib.error, zstandard.ZstdError):
        raise Invalid(f"The body is not valid {encoding} data. Send it again.") from None
    return data if len(data) <= limit else None


def split_upload(data: bytes) -> tuple[UploadHeader, list[bytes]]:
    first, *lines = data.split(b"\n", MAX_UPLOAD_LINES + 1)
    if len(lines) > MAX_UPLOAD_LINES:
        raise TooLarge(f"The upload is over the limit of {MAX_UPLOAD_LINES:,} lines. Send smaller batches.")
    try:
        fields = msgspec.json.decode(first[:_MAX_HEADER_BYTES], type=dict[str, object])
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise Invalid('The first line must be a JSON header such as {"provider": "claude"}.') from None
    header = UploadHeader.parse(fields)
    lines = [line for line in map(tidy_line, lines) if line]
    if not all(0 <= number < len(lines) for number in header.original_hashes):
        raise Invalid("original_hashes names a line that is not in this batch. Count its non-blank lines from 0.")
    return header, lines


def line_hashes(prefix_hash: bytes, lines: list[bytes], original_hashes: Mapping[int, str] | None = None) -> bytes:
    """For each line, the hash of the client's file up to it, as it was before any redaction."""
    hashes = []
    for number, line in enumerate(lines):
        original = original_hashes.get(number) if original_hashes else None
        prefix_hash = bytes.fromhex(original) if original else extend_prefix(prefix_hash, line)
        hashes.append(prefix_hash)
    return b"".join(hashes)
