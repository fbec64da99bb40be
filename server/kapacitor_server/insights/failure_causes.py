"""Finds the line of a failed call's output that names the cause, and what it has in common with others. Pure."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kapacitor_server.insights.calls import is_shell
from kapacitor_server.text.clean import one_line
from kapacitor_server.transcripts.shell import Unreadable, simple_commands
from kapacitor_server.transcripts.tool_calls import RECALL_STUB

_LINE_CHARS = 300
_CAUSE_CHARS = 140

_NEVER_RAN = re.compile(
    r"(?i)the user (?:doesn't want|rejected|denied|declined|dismissed)|sibling tool call errored|\[request interrupted"
    r"|permission (?:for this tool use was|to use .{1,300} (?:has been|was)) (?:auto-)?denied|permission to use \w+ with"
    r"|.{0,60}\b(?:rejected|aborted|cancell?ed|denied|declined|interrupted) by (?:the )?user"
    r"|(?:error: )?(?:the )?user (?:rejected|denied|cancell?ed|declined|did not allow)|\[operation cancelled\]"
    r"|cancelled: parallel tool call|.{0,40}requested permissions to .{1,300} haven't granted"
)
_TAG = re.compile(r"</?(?:tool_use_error|error|stdout|stderr)>")
# Task runners put the task's name before each line, as in `[lint:go] …`.
_TASK_PREFIX = re.compile(r"^\[(?!ERROR|FATAL|Errno)[\w:.-]{1,30}\] ")
_NOISE = re.compile(
    r"(?i)exit code:? -?\d+|(?:error: )?(?:process|command) (?:exited|failed) with .*|<.*with exit code -?\d+>"
    r"|exit status \d+|traceback .*|(?:output|error|stdout|stderr): ?(?:\((?:empty|none)\))?|\(no (?:output|content)\)"
    r"|(?:wall time|chunk id|original token count|process group pgid|signal|directory|command):.*"
    r"|error task failed|finished in .*|\$ .*|g?make(?:\[\d+\])?: \*\*\* \[.*|npm (?:err!|error) (?:code|a complete log).*"
    r"|ok\s.*|\?\s.*\[no test files\]|=== (?:run|pause|cont|name) .*|--- (?:pass|skip).*|pass|hint: .*|\W*"
    # A verdict on a whole run says that it failed, but not why.
    r"|fail(?:\s+\S+\s+(?:[\d.]+s|\[\w+ failed\]))?|[= ]*\d+ (?:failed|errors?|issues?)(?:[,:.]| in |$).*"
)

# `file:line:column: message`, as compilers and linters write it, or `file(line,column): message`.
_DIAGNOSTIC = re.compile(
    r"(?:vet: )?\S+\.\w{1,6}(?::\d+(?::\d+)?:|\(\d+,\d+\):|:\d+:\d+ -) "
    r"(?!: #|note:|\w*[Ww]arning:|in \S+$|\w+$)(?P<message>\S.*)"
)
_LINT_RULE = re.compile(r" \((?P<rule>[a-z][a-z0-9_-]{2,30})\)$|  \[(?P<code>[a-z-]{3,30})\]$")
_EXCEPTION = re.compile(
    r"(?:E +|Uncaught |(?:FAILED|ERROR) \S+ - )?(?P<named>(?:[\w.]+\.)?\w*(?:[a-z]|OS|IO)(?:Error|Exception)(?: \[\w+\])?: .+)"
)
_PYTHON_EXCEPTION = re.compile(r"(?:E +)?(?P<named>[A-Za-z_][\w.]*(?::.*)?)")
_FAILED_TEST = re.compile(
    r"\s*--- FAIL: \S+|FAILED \S+::\S+|(?:FAIL|ERROR): test\w+|test \S+ \.\.\. FAILED|\s*● \S.* › .*"
)
_PLAIN_ASSERTION = re.compile(r"AssertionError\b")
_STATED_ERRORS = (
    re.compile(r"panic: .*|thread '.*' panicked.*"),
    re.compile(r"CONFLICT \(.*"),
    re.compile(r"(?i)(?:\S{1,40}: )?(?:fatal(?: error)?|error(?:\[\w+\])?): \S.*|npm (?:ERR!|error) .*"),
)
_COMPLAINT = re.compile(
    r"(?i)\b(?:not found|no such|denied|refused|timed out|cannot|can't|could not|couldn't|unable to|unknown|invalid"
    r"|unrecognized|not permitted|no matches found|does not exist|(?-i:E[A-Z]{4,12}:))(?!\w)"
)
_VAGUE_COMPLAINT = re.compile(r"(?i)(?<!\b0 )(?<!\bno )\b(?:errors?|fail(?:s|ed|ure|ing)?|usage:)(?![\w.(])")
# These answer a question with their exit status: 1 means "no match" or "they differ".
_ASKING_PROGRAMS = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "pgrep", "diff", "cmp", "test", "[", "[[", "which"})
_OWN_COMPLAINT = re.compile(r"(?:\(eval\)|[\w/.-]{1,30})(?::\w+)*: (?:line \d+: )?\S.*")

_VARYING = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in (
        (r"\b[a-z][a-z+]{1,12}://[^\s'\"`)]+", "<url>"),
        (r"\b\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d(?::\d\d)?(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)?", "<time>"),
        (r"(?<![\w@+~.\\/-])(?:[A-Za-z]:)?[\w@+~.-]*(?:[/\\][\w@+~.*-]+)+[/\\]?(?::\d+)*", "<path>"),
        (r"(?<![\w.-])[\w-]+(?:\.[\w-]+)*\.(?:go|py|[jt]sx?|rs|rb|java|md|json|ya?ml|toml|txt|sh|lock)\b(?::\d+)*", "<path>"),
        (r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-f]+\b|\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,}\b", "<id>"),
        (r"\b(?:[a-z]{2,8}_)?(?=(?:[A-Za-z]*\d){3})(?=\d*[A-Za-z])[A-Za-z0-9]{10,}\b", "<id>"),
        # An HTTP status or an errno says what went wrong, so it stays.
        (r"(?<![\w.])(?<!HTTP )(?<!status )(?<!code )(?<!Errno )\d+(?:[.,:]\d+)*(?:[a-zA-Zµ]{1,2}\b)?", "<n>"),
    )
]  # fmt: skip
# To a compiler, the same mistake with another name is the same mistake.
_NAMES_IN_CODE = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in (
        (r"`[^`]*`|\"[^\"]*\"|(?<!\w)'[^']*'", "<name>"),
        (r"(?<=\w)\([^()]*\)|\[[^][]*\]| \([^()]*(?:\([^()]*\)[^()]*)*\)", ""),
        (r"[*&]?\b(?:\w+(?:\.\w+)+|[A-Za-z]*[a-z][A-Z_]\w*)", "<name>"),
        (r"(?<=: )\w+$", "<name>"),
        (r"^cannot use .* as .*", "cannot use <name> as <type>"),
    )
]


class FailedCall(NamedTuple):
    tool: str
    command: str
    output: str


class Cause(NamedTuple):
    shared: str
    """What every failure with this cause says. Stand-ins such as `<path>` take the place of the rest."""
    line: str
    """As this one said it."""


def causes_of(calls: Sequence[FailedCall]) -> list[Cause | None]:
    return [cause_of(call) for call in calls]


def cause_of(call: FailedCall) -> Cause | None:
    """None if nothing went wrong, as when the person refused the call, or if the output does not say what did."""
    lines = _lines_of(call.output)
    if not lines or call.output == RECALL_STUB or _NEVER_RAN.match(lines[0]):
        return None
    if not is_shell(call.tool):
        # Whatever follows a tool's first sentence is advice, or quotes the arguments.
        first_sentence = re.split(r"(?<=[a-z)])\. (?=[A-Z])", lines[0])[0]
        return _stated_cause(lines) if call.tool.startswith("exec") else _cause(first_sentence, lines[0])
    if _only_asks(call.command):
        # What it printed is what it found, however alarming that reads.
        lines = [line for line in lines if _OWN_COMPLAINT.fullmatch(line) and not re.match(r"\S*\.\w+:", line)]
        return _first_with(_COMPLAINT, lines)
    return (
        _stated_cause(lines) or _first_with(_COMPLAINT, lines) or _first_with(_VAGUE_COMPLAINT, lines) or _brief(lines)
    )


def shows_failure(output: str) -> bool:
    """For a command whose exit status a pipe has hidden."""
    lines = _lines_of(output)
    has_failed_verdict = re.search(
        r"(?m)^(?:\[\S+\] )?(?:FAIL|ERROR)\b|\b[1-9]\d* (?:failed|failing|errors?|issues?)\b", output
    )
    return bool(has_failed_verdict or _stated_cause(lines) or _first_with(_COMPLAINT, lines))


def _lines_of(output: str) -> list[str]:
    lines = (_TASK_PREFIX.sub("", _both_ends(line)).rstrip() for line in _TAG.sub("", output).splitlines())
    return [line for line in lines if not _NOISE.fullmatch(line.lstrip())]


def _both_ends(line: str) -> str:
    """A linter names its rule last, however long the line."""
    return line if len(line) <= _LINE_CHARS else f"{line[: _LINE_CHARS - 60]} … {line[-50:]}"


def _only_asks(command: str) -> bool:
    """Whether its exit status is that of a search or a comparison, and not of a test run that was piped into one."""
    try:
        commands = [each for each in simple_commands(command) if each.arguments and not each.depth]
    except Unreadable:
        return False
    if not commands:
        return False
    last = commands[-1]
    words = last.arguments[1:] if last.arguments[0] in ("git", "xargs") else last.arguments
    filters_a_run = last.is_piped and re.search(r"\b(?:test|pytest|build|lint)\b", " ".join(commands[-2].arguments[:3]))
    return bool(words) and words[0].rpartition("/")[2] in _ASKING_PROGRAMS and not filters_a_run


def _stated_cause(lines: list[str]) -> Cause | None:
    """In the forms that programs use for errors. Code that does not compile comes first, as all else follows from it."""
    return _diagnostic(lines) or _exception(lines) or _failed_test(lines) or _stated_error(lines)


def _diagnostic(lines: list[str]) -> Cause | None:
    for position, line in enumerate(lines):
        if found := _DIAGNOSTIC.fullmatch(line):
            message = found["message"].removesuffix(" (typecheck)")
            # A message that quotes several lines of code ends where the quote does.
            ending = next((later for later in lines[position + 1 :] if "`" in later), "") if line.count("`") % 2 else ""
            if rule := _LINT_RULE.search(message) or _LINT_RULE.search(ending):
                return Cause(f"Breaks the rule {rule['rule'] or rule['code']}", one_line(line, _LINE_CHARS))
            for pattern, stand_in in _NAMES_IN_CODE:
                message = pattern.sub(stand_in, message)
            return _cause(message, line)
    return None


def _exception(lines: list[str]) -> Cause | None:
    """Python names the error after its frames, and the last of a chain is the one that got out."""
    frames = [position for position, line in enumerate(lines) if line.startswith('  File "')]
    after_frames = map(_PYTHON_EXCEPTION.fullmatch, lines[frames[-1] :] if frames else [])
    found = next(filter(None, after_frames), None) or next(filter(None, map(_EXCEPTION.fullmatch, lines)), None)
    if found is None:
        return None
    # Two assertions that fail have little in common, so the test's name says more.
    by_test = _failed_test(lines) if _PLAIN_ASSERTION.match(found["named"]) else None
    return by_test or _cause(found["named"], found["named"])


def _failed_test(lines: list[str]) -> Cause | None:
    for line in lines:
        if found := _FAILED_TEST.match(line):
            return Cause(one_line(found.group().strip("- "), _CAUSE_CHARS), one_line(line, _LINE_CHARS))
    return None


def _stated_error(lines: list[str]) -> Cause | None:
    stated = (line for pattern in _STATED_ERRORS for line in lines if pattern.fullmatch(line))
    return next((_cause(line, line) for line in stated), None)


def _first_with(words: re.Pattern[str], lines: list[str]) -> Cause | None:
    """An indented line is quoted code, or a log within a test."""
    return next((_cause(line, line) for line in lines if not line[0].isspace() and words.search(line)), None)


def _brief(lines: list[str]) -> Cause | None:
    """A program that fails and prints a line or two is giving its reason."""
    return _cause(lines[0], lines[0]) if len(lines) <= 2 else None


def _cause(message: str, line: str) -> Cause:
    message = re.sub(
        r"^(?:\(eval\)|(?:/usr)?(?:/bin/)?(?:ba|z|da)?sh)(?::\w+)*: (?:(?:line )?\d+: )?", "", message.strip()
    )
    for pattern, stand_in in _VARYING:
        message = pattern.sub(stand_in, message)
    return Cause(one_line(message, _CAUSE_CHARS).rstrip(".: "), one_line(line, _LINE_CHARS))
