"""What one tenant redacts beyond the built-in rules: its own patterns, and values that leaked."""

from dataclasses import dataclass

from kapacitor.contract.redaction import REDACTED, Redactor
from kapacitor.contract.redaction.lines import clean_line
from kapacitor.contract.redaction.records import Cleaner
from kapacitor.contract.redaction.text import compiled
from kapacitor_server.problems import Invalid
from kapacitor_server.text.leak_hashes import LeakFinder, LeakHash

MAX_PATTERN_CHARS = 500

_MAX_PROGRAM_SIZE = 2000
_ORDINARY_TEXTS = (
    "Please fix the failing test in src/main.py, then run it again 2 or 3 times.",
    "<user_query> <system-reminder> tool_use tool_result text Bash Edit command file_path",
    REDACTED,
)


@dataclass(frozen=True)
class TenantRules:
    patterns: tuple[str, ...] = ()
    leaks: tuple[LeakHash, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.patterns or self.leaks)

    def redactor(self) -> Redactor:
        """It applies the built-in rules too."""
        return Redactor(self.patterns, [LeakFinder(self.leaks)] if self.leaks else [])


def redact_lines(rules: TenantRules, lines: list[bytes]) -> list[bytes]:
    cleaner = Cleaner(rules.redactor())
    return [clean_line(line, cleaner) for line in lines]


def check_pattern(pattern: str) -> None:
    """What a pattern removes is gone for good, so one that is plainly too wide is refused."""
    if not 0 < len(pattern) <= MAX_PATTERN_CHARS or not pattern.isprintable():
        raise Invalid(rf"A pattern is 1 to {MAX_PATTERN_CHARS} printable characters. Write a line break as \n.")
    try:
        regex = compiled(pattern)
    except ValueError as error:
        raise Invalid(f"That is not an RE2 pattern ({error}). RE2 has no lookaround or backreferences.") from None
    if regex.programsize > _MAX_PROGRAM_SIZE:
        raise Invalid("That pattern is too large to run on every upload. Use smaller counts, such as {20,}.")
    if regex.search(b"") or any(regex.search(text.encode()) for text in _ORDINARY_TEXTS):
        raise Invalid("That pattern matches empty or ordinary text. Narrow it, for example with the secret's prefix.")
