"""Listing, adding and removing the caller's standing rules."""

from datetime import datetime

from msgspec import Struct
from pydantic import Field

from kapacitor.contract.repos import Repo, parse_remote, parse_repo
from kapacitor_server.arguments import Arguments, Name
from kapacitor_server.context import Context
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity import audit
from kapacitor_server.identity.groups import group_named
from kapacitor_server.problems import Invalid, NotFound
from kapacitor_server.sessions import standing_rules
from kapacitor_server.sharing.own_sessions import own_repos


class NewRule(Arguments):
    repo: Name = Field(description="owner/name on github.com, or a remote URL.")
    group: Name = ""
    org: bool = Field(False, description="Everyone in the tenant, instead of a group.")


class Rule(Struct):
    id: str
    repo: str
    repo_host: str
    group: str | None
    """None for the organisation."""
    created_at: datetime
    """It covers the sessions that begin from then on."""


def _shown(rule: standing_rules.StandingRule) -> Rule:
    return Rule(rule.id, rule.repo, rule.repo_host, rule.group_slug, rule.created_at)


async def list_rules(ctx: Context) -> list[Rule]:
    async with ctx.read() as tx:
        return [_shown(rule) for rule in await standing_rules.own_rules(tx)]


async def add_rule(ctx: Context, wanted: NewRule) -> Rule:
    """Adding a rule that exists changes nothing."""
    if bool(wanted.group) == wanted.org:
        raise Invalid("Choose either a group or the organisation.", field="group")
    async with ctx.write() as tx:
        repo = await _repo_named(tx, wanted.repo)
        group_id = (await group_named(tx, wanted.group)).id if wanted.group else None
        rule, is_new = await standing_rules.add_own(tx, repo, group_id)
        if is_new:
            # The repo is left out, because admins read the log and may not know of it.
            await audit.record(tx, ctx.caller, "rule.create", rule.id, rule.audience)
        return _shown(rule)


async def _repo_named(tx: Tx, typed: str) -> Repo:
    repo = parse_repo(typed)
    if repo is None:
        raise Invalid("Give the repo as owner/name, or as its remote URL.", field="repo")
    if parse_remote(typed):
        return repo
    # A bare name means github.com, where a rule for a repo that lives elsewhere would silently never apply.
    hosts = [known.host for known in await own_repos(tx) if known.host and known.slug == repo.slug.lower()]
    if hosts and repo.host not in hosts:
        url = f"https://{hosts[0]}/{repo.slug}"
        raise Invalid(f"Your sessions in that repo are on {hosts[0]}. Give it as {url}", field="repo")
    return repo


async def remove_rule(ctx: Context, rule_id: str) -> Rule:
    """The sessions that it shared stay shared."""
    async with ctx.write() as tx:
        rule = next((rule for rule in await standing_rules.own_rules(tx) if rule.id == rule_id), None)
        if rule is None:
            raise NotFound("You have no rule with that id. It may have been removed already.")
        await standing_rules.delete_own(tx, rule)
        await audit.record(tx, ctx.caller, "rule.delete", rule.id, rule.audience)
        return _shown(rule)
