"""Checking again that members still belong to their GitHub organisation."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from click.testing import CliRunner

from kapacitor_server.commands.main import cli
from kapacitor_server.identity import tenants
from kapacitor_server.identity.github_checks import recheck_memberships
from kapacitor_server.settings import Settings
from tests.support.signing_in import Tab, github_user, sign_in


async def _make_due_and_check(ctx):
    # The server's own chore looks for checks that are an hour old, so it leaves these to the test.
    async with ctx.write() as tx:
        await tx.run("UPDATE identities SET checked_at = now() - interval '1 minute'")
    await recheck_memberships(ctx)


def checker(team, providers, **settings):
    settings = Settings(**providers.settings | {"github_recheck_seconds": 1} | settings)
    return replace(team.ctx, services=replace(team.ctx.services, settings=settings))


@pytest.fixture
def has_access(team, providers):
    """Runs a check, and tells whether the team's only member is still in."""

    def after_check(of=team, **settings):
        of.operator.call(_make_due_and_check, checker(of, providers, **settings))
        return of.sql("SELECT suspended_at IS NULL FROM members") == [(True,)]

    return after_check


def let_a_day_pass(team):
    team.sql("UPDATE identities SET unconfirmed_since = now() - interval '25 hours' WHERE unconfirmed_since < now()")


def audited(team, action):
    return [detail for (detail,) in team.sql("SELECT detail FROM audit_log WHERE action = %s", [action])]


def test_an_expired_token_is_renewed_each_time_and_leaving_is_still_noticed(team, providers, has_access):
    user = github_user(team, expiring=True)
    browser = sign_in(team, providers, user)
    for _ in range(2):
        providers.expire_tokens(user)
        assert has_access(github_grace_seconds=0)
    stored = team.everything_stored()
    assert not any(token in stored for token in [*providers.tokens, *providers.refresh_tokens])
    providers.expire_tokens(user)
    user["orgs"] = []
    assert not has_access() and not browser.signed_in_as
    assert audited(team, "member.suspend") == ["GitHub does not confirm their organisation"]


@pytest.mark.parametrize("expiring", [True, False])
def test_revoking_the_app_suspends_at_once(team, providers, has_access, expiring):
    user = github_user(team, expiring=expiring)
    sign_in(team, providers, user)
    providers.revoke_app(user)
    assert not has_access()
    assert sign_in(team, providers, user).signed_in_as and has_access()


def test_a_second_worker_leaves_a_renewal_to_the_first(team, providers, has_access):
    user = github_user(team, expiring=True)
    sign_in(team, providers, user)
    providers.expire_tokens(user)
    refused_before, spent, may_answer = len(providers.refused_refreshes), threading.Event(), threading.Event()

    def hold_the_answer():
        spent.set()
        may_answer.wait(30)

    user["on_grant"] = hold_the_answer
    with ThreadPoolExecutor() as pool:
        first = pool.submit(has_access, github_grace_seconds=0)
        assert spent.wait(30) and has_access(github_grace_seconds=0)
        may_answer.set()
        assert first.result()
    assert len(providers.refused_refreshes) == refused_before


def test_a_server_that_stops_during_a_renewal_stores_the_new_tokens_first(team, providers, has_access):
    user = github_user(team, expiring=True)
    sign_in(team, providers, user)
    providers.expire_tokens(user)

    async def stop_while_renewing():
        check, loop = asyncio.create_task(_make_due_and_check(checker(team, providers))), asyncio.get_running_loop()
        user["on_grant"] = lambda: loop.call_soon_threadsafe(check.cancel) and None
        await asyncio.wait([check])
        return check.cancelled()

    assert team.operator.call(stop_while_renewing)
    del user["on_grant"]
    assert has_access(github_grace_seconds=0)


def test_two_tenants_never_share_a_refresh_token(operator, team, providers, has_access, tmp_path):
    second = operator.team(tmp_path)
    user = github_user(team, second, expiring=True)
    tab = Tab(team, providers, user)
    tab.load()
    tab.choose(team)
    tab.load()
    tab.page = tab.choose(second)  # This goes to GitHub for new tokens, and asks again.
    tab.choose(second)
    assert tab.browser.signed_in_as == ("octo", second.slug)
    providers.expire_tokens(user)
    assert has_access(github_grace_seconds=0) and has_access(second, github_grace_seconds=0)


def test_a_lost_renewal_gets_the_grace_period(team, providers, has_access):
    user = github_user(team, expiring=True)
    sign_in(team, providers, user)
    providers.expire_tokens(user)
    user["on_grant"] = lambda: 504
    assert has_access() and has_access()
    let_a_day_pass(team)
    assert not has_access() and "was lost" in audited(team, "member.suspend")[0]


def test_a_token_from_the_release_is_checked_and_its_expiry_gets_the_grace_period(team, providers, has_access):
    user = github_user(team, expiring=True)
    sign_in(team, providers, user)
    team.sql("UPDATE identities SET sealed_refresh_token = DEFAULT, token_may_expire = DEFAULT")
    assert has_access(github_grace_seconds=0)
    providers.expire_tokens(user)
    assert has_access()
    let_a_day_pass(team)
    assert not has_access() and "may have expired" in audited(team, "member.suspend")[0]


def test_a_lasting_refusal_ends_access_but_a_passing_one_does_not(team, providers, has_access):
    user, refusal = github_user(team), (403, "Your IP address is not permitted", {})
    sign_in(team, providers, user)
    user["api_answer"] = refusal
    assert has_access()
    let_a_day_pass(team)
    user["api_answer"] = None
    assert has_access()
    user["api_answer"] = refusal
    assert has_access() and has_access()
    assert audited(team, "member.unconfirmed") == [f"GitHub refuses the check (403: {refusal[1]})"] * 2
    let_a_day_pass(team)
    assert not has_access() and refusal[1] in audited(team, "member.suspend")[0]
    assert refusal[1] in Tab(team, providers, user).load().text


def test_rate_limits_and_outages_are_no_refusal(team, providers, has_access):
    user = github_user(team)
    sign_in(team, providers, user)
    for user["api_answer"] in [
        (403, "Forbidden", {"x-ratelimit-remaining": "0"}),
        (403, "Forbidden", {"retry-after": "60"}),
        (403, "You have exceeded a secondary rate limit.", {}),
        (429, "Too many requests", {}),
        (503, "Unavailable", {}),
    ]:
        assert has_access(github_grace_seconds=0)
    user["api_answer"] = (403, "Forbidden", {"x-ratelimit-remaining": "4999"})
    assert not has_access(github_grace_seconds=0)


def test_a_new_client_secret_gets_the_grace_period(team, providers, has_access):
    sign_in(team, providers, github_user(team))
    assert has_access(github_client_secret="another")
    assert not has_access(github_client_secret="another", github_grace_seconds=0)


def test_an_organisation_is_filed_under_the_configured_github(server, operator, team, providers):
    def run(*arguments):
        return CliRunner().invoke(cli, ["tenant", *arguments], env=server.environment)

    created, misfiled = f"{team.slug}-new", f"{team.slug}-old"
    assert run("create", created, "--github-org", created).exit_code == 0
    assert f"Join {created}" in Tab(team, providers, github_user(orgs=[created])).load().text

    team.do(tenants.add_organisation, tenants.parse_organisation(misfiled))
    user = github_user(orgs=[misfiled])
    assert not sign_in(team, providers, user).signed_in_as
    assert [run("refile-org", team.slug, misfiled).exit_code for _ in range(2)] == [0, 0]
    assert sign_in(team, providers, user).signed_in_as == ("octo", team.slug)
    assert "has no organisation" in str(run("refile-org", team.slug, "other").exception)
