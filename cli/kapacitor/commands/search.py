"""`find`, `turns` and `when`."""

import math
import sys
import textwrap
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import click

from kapacitor.agents.registry import RECORDED
from kapacitor.commands.common import client_here, named_repo
from kapacitor.commands.output import (
    alternatives,
    counted,
    listing_options,
    local_time,
    marked,
    print_listing,
    recall_notice,
    say,
    styled,
)
from kapacitor.contract.advice import (
    AS_FLAGS,
    MAX_ALTERNATIVES,
    advice_on_current_session,
    advice_on_more,
    advice_on_rewording,
)
from kapacitor.contract.times import parse_time
from kapacitor.errors import CliError

F = TypeVar("F", bound=Callable[..., Any])

# These settings make `--force` and `-word` part of the query, rather than unknown options.
QUERY_SETTINGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
_LONGEST_BAR = 30
_TIME_FILTERS = ("since", "until")
SPEAKERS = ["user", "assistant", "thinking", "tool_call", "tool_result", "system"]
# Parameters that a server of release 0.1.0 ignores. Each has its flag, and its name among the coverage's filters.
_NEWER_PARAMETERS = {
    "alternatives": ("--or", "alternatives"),
    "session_id": ("--session", "session"),
    "subagent": ("--subagent", "subagent"),
    "hits_per_session": ("--hits-per-session", "hits_per_session"),
}
_FILTERS = [
    click.argument("words", metavar="QUERY", nargs=-1),
    click.option("--all", "all_repos", is_flag=True, help="Search every repo, not only the current one."),
    click.option("--repo", metavar="OWNER/NAME", help="Search this repo."),
    click.option("--author", metavar="NAME", help="Only this person's sessions."),
    click.option("--session", "session_id", metavar="ID", help="Only this session."),
    click.option("--subagent", metavar="NAME", help="Only in subagents of this type, id or description."),
    click.option("--since", metavar="WHEN", help="A local date, or an age such as 2w."),
    click.option("--until", metavar="WHEN"),
    click.option("--speaker", type=click.Choice(SPEAKERS)),
    click.option("--provider", metavar="AGENT", help=f"{alternatives(RECORDED)}."),
    click.option("--branch"),
    click.option("--file", metavar="PATH", help="Only sessions that touched this file, or a folder if it ends in /."),
    click.option(
        "--not", "exclude", metavar="WORD", multiple=True, help="Leave out sessions that hold it, as -WORD does."
    ),
    click.option("--all-terms", is_flag=True, help="Require every word."),
    click.option("--exact", is_flag=True, help="No stems, corrections or synonyms."),
    click.option("--results", is_flag=True, help="Also search tool output."),
    click.option("--thinking", is_flag=True, help="Also search the agent's thinking."),
    click.option("--include", multiple=True, metavar="TIER", help="thinking or tool_output: the same as those two."),
    click.option("--include-current", is_flag=True, help="Also search the calling agent's own session."),
]
_PAGING = [
    click.option(
        "--or",
        "wordings",
        metavar="TEXT",
        multiple=True,
        help=f"Another wording, ranked with the query: technical terms, identifiers, error text. Up to {MAX_ALTERNATIVES}.",
    ),
    click.option(
        "--mode", type=click.Choice(["keyword", "meaning", "both"]), help="Default: both, where the server has meaning."
    ),
    click.option("--limit", type=int, default=10, show_default=True),
    click.option("--offset", type=int),
    listing_options,
]


def _with(options: list[Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _with_offset(typed: str, end_of_day: bool) -> str:
    """People mean their own zone, in which times are printed too. The server would read a bare date as UTC."""
    try:
        datetime.fromisoformat(typed.strip())
        return parse_time(typed, end_of_day=end_of_day, local=True).isoformat()
    except ValueError:
        return typed  # An age is counted on the server's clock, and the server explains what it cannot read.


def too_old_for(flag: str) -> CliError:
    return CliError(f"This server is too old for {flag}. Leave it out, or ask its operator to upgrade.")


def _query_and_alternatives(words: tuple[str, ...], wordings: tuple[str, ...]) -> tuple[str, list[str]]:
    """With no words, the first wording is the query."""
    others = [wording for wording in wordings if wording.strip()]
    if len(others) > MAX_ALTERNATIVES:
        raise CliError(f"Give --or at most {MAX_ALTERNATIVES} times, not {len(others)}. Keep the likeliest wordings.")
    query = " ".join(words)
    if others and not query.strip():
        query = others.pop(0)
    return query, others


def _require_applied(sent: dict[str, Any], answer: dict[str, Any]) -> None:
    applied = answer["coverage"].get("filters", {})
    for parameter, (flag, name) in _NEWER_PARAMETERS.items():
        value = sent.get(parameter)
        changes_nothing = not value or value == 1 or str(value).isspace()
        if not changes_nothing and name not in applied:
            raise too_old_for(flag)


def _ask(
    route: str,
    output: str | None,
    words: tuple[str, ...],
    all_repos: bool,
    repo: str | None,
    results: bool,
    thinking: bool,
    include: tuple[str, ...],
    wordings: tuple[str, ...] = (),
    **rest: Any,
) -> Any:
    if all_repos:
        repo = "all"
    elif repo == ".":
        repo = named_repo(repo).slug
    tiers = list(include)
    if results:
        tiers.append("tool_output")
    if thinking:
        tiers.append("thinking")
    given = {name: value for name, value in rest.items() if value is not False}
    for name in _TIME_FILTERS:
        if given[name]:
            given[name] = _with_offset(given[name], end_of_day=name == "until")
    if output != "json":
        given["advice"] = False  # the footer gives it, with flags in place of the tools' arguments
    query, given["alternatives"] = _query_and_alternatives(words, wordings)
    answer = client_here().get(f"/api/sessions/{route}", q=query, repo=repo, include=tiers, **given)
    _require_applied(given, answer)
    return answer


def _print_hit(hit: dict[str, Any], *, is_first_of_session: bool = True) -> None:
    click.echo(f"{styled(hit['session_id'], fg='yellow')}  {styled(hit['title'], bold=True)}")
    facts = [hit["owner"], hit["repo"], hit["provider"], local_time(hit.get("timestamp") or hit["started_at"])]
    if hit["hit_event_index"] is not None:
        stream = f"--agent {hit['agent_id']} " if hit["agent_id"] else ""
        facts.append(f"{hit['speaker']}: {stream}--around {hit['hit_event_index']}")
    say("  " + " · ".join(filter(None, facts)), dim=True)
    click.echo(textwrap.indent(marked(hit["snippet"], fg="red"), "  "))
    if is_first_of_session and hit.get("gist") and not _repeats_snippet(hit):
        name = "Model-written gist" if hit.get("model_written") else "Gist"
        say(f"  {name}: {hit['gist']}", dim=True)
    say()


def _repeats_snippet(hit: dict[str, Any]) -> bool:
    return bool(hit["gist"].rstrip("…") in hit["snippet"].replace("**", ""))


def _footer(answer: dict[str, Any]) -> str:
    coverage = answer["coverage"]
    place = "all repos" if coverage["repo"] == "all" else coverage["repo"]
    way = "keyword and meaning" if coverage["mode"] == "both" else coverage["mode"]
    searched = f"Searched {counted(coverage['sessions_searched'], 'session')} in {place} by {way}"
    if coverage["not_searched"]:
        searched += ", without " + " or ".join(coverage["not_searched"]).replace("_", " ")
    lines = [f"{searched}."]

    filters = dict(coverage.get("filters", {}))
    filters.pop("author", None)  # a note names the authors
    for name in _TIME_FILTERS:
        if name in filters:
            filters[name] = local_time(filters[name])
    if "current_session" in filters:
        filters["current_session"] = advice_on_current_session(AS_FLAGS)
    lines += [f"{name.replace('_', ' ').capitalize()}: {value}." for name, value in filters.items()]
    lines += [f"“{word}” also matched {', '.join(others)}." for word, others in coverage.get("synonyms", {}).items()]
    lines += coverage["notes"]
    if coverage.get("weak"):
        lines.append(f"The best hit is weak. {advice_on_rewording(AS_FLAGS)}")
    lines += advice_on_more(coverage.get("more_in", {}), answer.get("next_offset"), AS_FLAGS)
    return "\n".join(lines)


def _no_match(answer: dict[str, Any]) -> str:
    return "Nothing was found in time. " if answer["coverage"].get("cut_short") else "Nothing matches. "


def _list_hits(route: str, output: str, options: dict[str, Any]) -> None:
    result = _ask(route, output, **options)
    if not print_listing(output, result, result["hits"], "session_id", _footer(result)):
        recall_notice()
        if result["hits"] and result["coverage"].get("weak"):
            say("No strong match. These are only the nearest.\n", fg="yellow")
        if result["hits"] and result["coverage"].get("cut_short"):
            say("The search stopped early. Better matches may be missing.\n", fg="yellow")
        printed = set()
        for hit in result["hits"]:
            _print_hit(hit, is_first_of_session=hit["session_id"] not in printed)
            printed.add(hit["session_id"])
        verdict = "" if result["hits"] else _no_match(result)
        say(verdict + _footer(result), dim=True)
    sys.exit(0 if result["hits"] else 1)


@click.command(context_settings=QUERY_SETTINGS)
@click.option("--hits-per-session", type=int, metavar="N", help="Show up to N hits of each session, not one.")
@_with(_FILTERS + _PAGING)
def find(output: str, **options: Any) -> None:
    """Search sessions: the best hit of each. With no query, list the newest.

    \b
    kapacitor find why did we pick a queue
    kapacitor find '"dead letter" retr* -kafka' --all --since 2w
    kapacitor find checkout hangs --or 'warehouse timeout' --or TimeoutError
    kapacitor find --since 3d --branch main
    """
    _list_hits("search", output, options)


@click.command(context_settings=QUERY_SETTINGS)
@_with(_FILTERS + _PAGING)
def turns(output: str, **options: Any) -> None:
    """Search single turns, across sessions."""
    _list_hits("turns", output, options)


def _print_months(months: list[dict[str, Any]], is_estimated: bool) -> None:
    about = "about " if is_estimated else ""
    peak = max((month["events"] for month in months), default=1)
    for month in months:
        bar = "█" * math.ceil(_LONGEST_BAR * month["events"] / peak)
        counts = f"{counted(month['events'], 'turn')} in {counted(month['sessions'], 'session')}"
        say(f"{month['month']}  {bar} {about}{counts}")


def _utc_offsets() -> list[int]:
    """This machine's minutes east of UTC as each month starts, January first. Summer time makes them differ."""
    year = datetime.now(UTC).year
    offsets = [datetime(year, month, 1).astimezone().utcoffset() or timedelta() for month in range(1, 13)]
    return [offset // timedelta(minutes=1) for offset in offsets]


@click.command(context_settings=QUERY_SETTINGS)
@_with([*_FILTERS, listing_options])
@click.option("--or", "wordings", multiple=True, hidden=True)  # or else it would be searched for as a word
def when(output: str, **options: Any) -> None:
    """When something first and last came up, and how often each month."""
    if options["wordings"]:
        raise CliError("'when' counts the turns that hold all the words, and has no --or. Run it for each wording.")
    timeline = _ask("when", output, utc_offsets=_utc_offsets(), **options)
    if not print_listing(output, timeline, timeline["months"], "month", _footer(timeline)):
        recall_notice()
        if timeline["first"]:
            say("First:", bold=True)
            _print_hit(timeline["first"])
            say("Last:", bold=True)
            _print_hit(timeline["last"])
        _print_months(timeline["months"], timeline["coverage"].get("estimated", False))
        lead_in = "\n" if timeline["first"] else _no_match(timeline)
        say(lead_in + _footer(timeline), dim=True)
    sys.exit(0 if timeline["first"] else 1)
