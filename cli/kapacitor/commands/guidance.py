"""`guide` and `completion`: help with using the CLI itself."""

import click
from click.shell_completion import get_completion_class

from kapacitor.commands.output import json_option, print_json, say

GUIDE = """\
Find
  kapacitor find why did we pick a queue     sessions in this repo; --all for every repo
  kapacitor turns '"dead letter"'            every matching turn
  kapacitor when outbox                      first, last, and by month
  Queries: "a phrase"  prefix*  -word  --all-terms  --exact
  Filters: --author --since 2w --until --speaker --provider --branch --file --results --thinking
Read
  kapacitor recap ID                         the summary and plan; --full, --chain, --repo
  kapacitor show ID --around 142             the turns around event 142
  kapacitor show ID retries --around 3       three turns each side of the best match
  kapacitor errors ID                        what failed
  kapacitor resume ID                        the command that reopens it in its agent
  kapacitor blame PATH:LINE | history PATH   who wrote a line, and why; who edited a file
  kapacitor context | review [PR]            where this branch stands; what lies behind it
  kapacitor memory list | search | add       the team's decisions, risks and handoffs
Share
  kapacitor share ID --with ada              or --group G, --org; undo with unshare or hide
Record
  kapacitor setup | import | doctor          wire up agents; upload the past; check it all
  kapacitor ignore PATH | disable [ID]       never record a folder; erase a session

An ID is a session's id or its first 8 characters. The footer of a search names all that it left out.
Add --json for scripts. Exit status: 0 found, 1 nothing found, 2 error."""


@click.command()
@json_option
def guide(as_json: bool) -> None:
    """The essentials, on one screen."""
    if as_json:
        print_json({"guide": GUIDE})
    else:
        say(GUIDE)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    eval "$(kapacitor completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "kapacitor", "_KAPACITOR_COMPLETE").source())
