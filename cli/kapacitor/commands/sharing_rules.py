"""`rules`: standing rules that share a repo's new sessions."""

from typing import Any
from urllib.parse import quote

import click

from kapacitor.commands.common import named_repo
from kapacitor.commands.output import json_option, local_time, print_json, say
from kapacitor.contract.repos import DEFAULT_HOST, parse_remote
from kapacitor.errors import CliError, Refused
from kapacitor.remote.client import Client

_Rule = dict[str, Any]

_RULES = "/api/me/sharing/rules"


def _repo(rule: _Rule) -> str:
    return str(rule["repo"]) if rule["repo_host"] == DEFAULT_HOST else f"https://{rule['repo_host']}/{rule['repo']}"


def _audience(rule: _Rule) -> str:
    return f"the group {rule['group']}" if rule["group"] else "the organisation"


def _audience_option(rule: _Rule) -> str:
    return f"--group {rule['group']}" if rule["group"] else "--org"


def _described(rule: _Rule) -> str:
    since = local_time(rule["created_at"])
    return f"your sessions in {_repo(rule)} that begin after {since} are shared with {_audience(rule)}"


def _own_rules(client: Client) -> list[_Rule]:
    """A server that is too old for rules has none."""
    try:
        return list(client.get(_RULES))
    except Refused as refusal:
        if refusal.status in (403, 404):  # an upload-only token may not ask
            return []
        raise


def say_rules(client: Client) -> None:
    """For a preview of who will see sessions that are about to be uploaded."""
    for rule in _own_rules(client):
        say(f"But by your rule {rule['id']}, {_described(rule)}.")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def rules(ctx: click.Context, as_json: bool) -> None:
    """Share a repo's new sessions automatically."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_rules, as_json=as_json)


@rules.command("list")
@json_option
def list_rules(as_json: bool) -> None:
    """Show your standing rules."""
    found = Client().get(_RULES)
    if as_json:
        print_json(found)
        return
    for rule in found:
        say(f"Rule {rule['id']}: {_described(rule)}.")
    if not found:
        say("You have no rules. To add one: kapacitor rules add --repo owner/name --group NAME")


@rules.command("add")
@click.option("--repo", metavar="REPO", required=True, help="owner/name, a remote URL, or . for the current repo.")
@click.option("--group", metavar="G", help="The group to share with.")
@click.option("--org", is_flag=True, help="The organisation: everyone in your tenant.")
@json_option
def add_rule(repo: str, group: str | None, org: bool, as_json: bool) -> None:
    """Share the sessions that you begin in a repo from now on.

    \b
    kapacitor rules add --repo acme/shop --group backend
    """
    if bool(group) == org:
        raise CliError("Give either --group G or --org.")
    named = named_repo(repo)
    names_host = repo == "." or parse_remote(repo)
    address = f"https://{named.host}/{named.slug}" if names_host else named.slug
    rule = Client().request("POST", _RULES, {"repo": address, "group": group, "org": org})
    if as_json:
        print_json(rule)
        return
    say(f"Rule {rule['id']}: {_described(rule)}.")
    say("It leaves alone older sessions, even if you import them later, and those that you hide or make private.")
    say(f"To share the older ones: kapacitor share --repo {_repo(rule)} {_audience_option(rule)}")


@rules.command("remove")
@click.argument("rule_id", metavar="ID")
@json_option
def remove_rule(rule_id: str, as_json: bool) -> None:
    """End a rule. What it has shared stays shared."""
    if not rule_id.isalnum():
        raise CliError("That is not a rule's id. 'kapacitor rules' shows them.")
    rule = Client().request("DELETE", f"{_RULES}/{quote(rule_id)}")
    if as_json:
        print_json(rule)
        return
    say(f"Removed. To take back what it shared: kapacitor unshare --repo {_repo(rule)} {_audience_option(rule)}")
