"""One line on what an edit changed, and why. Pure."""

from collections import Counter

from kapacitor.contract.lines import NO_HASH, line_hash
from kapacitor_server.code.stored_edits import file_name
from kapacitor_server.sessions.surroundings import Said
from kapacitor_server.text.bold import without_bold
from kapacitor_server.text.clean import one_line
from kapacitor_server.transcripts.edits import FileEdit, Place, edits_in
from kapacitor_server.transcripts.model import Event

_CODE_CHARS = 60
_EXPLANATION_CHARS = 100


def gist_of(call: Event, place: Place, path: str, symbol: str, explanation: Said | None) -> str:
    """For example, "+2 -1 `delay = backoff(attempts)` · A backoff spares the warehouse."."""
    change = _change(_edits_of(call, place, path), symbol)
    reason = one_line(without_bold(explanation.text), _EXPLANATION_CHARS) if explanation else ""
    return " · ".join(filter(None, (change, reason)))


def _edits_of(call: Event, place: Place, path: str) -> list[FileEdit]:
    edits = edits_in(call, place)
    if of_the_path := [edit for edit in edits if edit.path == path]:
        return of_the_path
    # A command names its files from a folder of its own.
    return [edit for edit in edits if file_name(edit.path) == file_name(path)]


def _change(edits: list[FileEdit], symbol: str) -> str:
    # An edit repeats the lines around its change on both sides.
    new = Counter(line for edit in edits for line in edit.added)
    old = Counter(line for edit in edits for line in edit.removed)
    added, removed = new - old, old - new
    if not added and not removed:
        return ""
    counts = f"+{added.total()} -{removed.total()}"
    quoted = one_line(_most_telling([*added, *removed], symbol).strip(), _CODE_CHARS)
    return f"{counts} `{quoted}`" if quoted else counts


def _most_telling(lines: list[str], symbol: str) -> str:
    """The first that names the symbol, or else the first that is more than a brace or a keyword."""
    naming = (line for line in lines if symbol and symbol in line)
    telling = (line for line in lines if line_hash(line) != NO_HASH)
    filled = (line for line in lines if line.strip())
    return next(naming, "") or next(telling, "") or next(filled, "")
