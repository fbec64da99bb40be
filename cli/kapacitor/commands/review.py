"""`kapacitor review`."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from kapacitor.code import review_words as words
from kapacitor.code.review import ask_about, review
from kapacitor.code.review_markdown import as_comment
from kapacitor.code.revisions import Work, resolve
from kapacitor.code.site import Site
from kapacitor.commands.common import site_here
from kapacitor.commands.output import local_time, print_json, recall_notice, say, warn

_MOST_TESTS = 5
_MOST_FILES = 40


@click.command("review")
@click.argument("target", metavar="[PR | BRANCH | RANGE]", required=False)
@click.option("--markdown", is_flag=True, help="Print a pull-request comment, from org-visible sessions only.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole review as JSON.")
def review_command(target: str | None, markdown: bool, as_json: bool) -> int:
    """Show the sessions behind a change, and the hunks that none explains.

    The default is the current branch. Only hashes of lines are sent, never source.

    \b
    kapacitor review 412
    kapacitor review main..HEAD
    kapacitor review --markdown | gh pr comment --body-file -
    """
    if markdown and as_json:
        raise click.UsageError("Give only one of --markdown and --json.")
    site = site_here()
    work = resolve(site, target)
    found = review(site, work, only_org_visible=markdown).as_json()
    if markdown:
        _warn_of_unshared(site, work, found)
        say(as_comment(found))
    elif as_json:
        print_json(found)
    else:
        _print_review(found)
    # A comment that names no session is still a whole comment, and a script should go on to post it.
    return 0 if found["sessions"] or markdown else 1


def _warn_of_unshared(site: Site, work: Work, public: dict[str, Any]) -> None:
    shown = {session["session_id"] for session in public["sessions"]}
    visible = ask_about(site, work.changes())["origins"]["sessions"]
    if left_out := [session["session_id"] for session in visible if session["session_id"] not in shown]:
        warn(
            f"The comment leaves out {words.counted(len(left_out), 'session')} that the whole team cannot see: "
            f"{', '.join(left_out)}. It would explain more if the owner ran 'kapacitor share ID --org', "
            "and 'kapacitor unhide ID' for a hidden one."
        )


def _print_review(found: dict[str, Any]) -> None:
    recall_notice()
    say(f"Review of {found['about']}: {words.size_of(found)}", bold=True)
    say(words.coverage_of(found))
    if found["edited_after_last_test"]:
        say(words.STALE_TESTS)
    for session in found["sessions"]:
        say(f"\n{session['session_id']}  {words.clipped(session['title'], 120)}", bold=True)
        for line in _story(session):
            say(f"  {words.clipped(line, 600)}")
    unexplained = [f"{file['path']}: {words.places_in(file)}" for file in words.by_file(found["unexplained"])]
    _print_files("No recorded session wrote", unexplained)
    _print_files("Not checked", [f"{part['path']}: {words.why_unchecked(part)}" for part in found["unchecked"]])
    for note in found["notes"]:
        say(f"\n{note}")


def _print_files(heading: str, lines: Sequence[str]) -> None:
    if lines:
        say(f"\n{heading}:", bold=True)
    for line in lines[:_MOST_FILES]:
        say(f"  {words.clipped(line, 600)}")
    if len(lines) > _MOST_FILES:
        say(f"  And {words.counted(len(lines) - _MOST_FILES, 'more file')}, which --json lists.")


def _story(session: dict[str, Any]) -> Iterator[str]:
    yield " · ".join(filter(None, [session["owner"], session["branch"], local_time(session["started_at"])]))
    yield words.part_of(session)
    if session["asked"]:
        yield f"Asked: {session['asked']}"
    for prompt in session["prompts"]:
        yield f"Then: {prompt['text']} {_place(prompt)}"
    if session["plan"]:
        yield f"Plan: {words.clipped(words.outline_of(session['plan']), 500)}"
    for point in [*session["decisions"], *session["dropped"]]:
        yield f"{words.LABELS[point['kind']]}: {point['text']} {_place(point)}"
    for run in session["tests"][:_MOST_TESTS]:
        failure = f" gave: {run['failure']}" if run["failure"] else ""
        yield f"{words.result_of(run)}: {run['command']}{failure} {_place(run)}"
    if session["total_tests"] > _MOST_TESTS:
        yield f"And {words.counted(session['total_tests'] - _MOST_TESTS, 'earlier test command')}."
    if not session["tests"]:
        yield words.NO_TESTS


def _place(event: dict[str, Any]) -> str:
    subagent = f" of subagent {event['agent_id']}" if event.get("agent_id") else ""
    return f"(event {event['event_index']}{subagent})"
