"""The command group, and how its failures reach the operator."""

import sys

import click

from kapacitor import __version__
from kapacitor_server.commands import identities, patterns, people, serve, tenants, upkeep
from kapacitor_server.problems import Problem, SetupError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Run and manage a Kapacitor server. Settings are KAPACITOR_* variables."""


for _command in (
    *serve.COMMANDS,
    *tenants.COMMANDS,
    *people.COMMANDS,
    *identities.COMMANDS,
    *upkeep.COMMANDS,
    *patterns.COMMANDS,
):
    cli.add_command(_command)


def run() -> None:
    try:
        cli(prog_name="kapacitor-server")
    except (Problem, SetupError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
