"""Browsers that go through the mock providers."""

import itertools

from kapacitor_server.identity import tenants
from tests.support.browsers import Visitor

_github_ids = itertools.count(500_000)


def admit_organisation(team):
    team.do(tenants.add_organisation, tenants.parse_organisation(team.slug, "127.0.0.1"))


def github_user(*teams, **fields):
    """A member of an organisation that each of these teams admits."""
    for team in teams:
        admit_organisation(team)
    return {"id": next(_github_ids), "login": "octo", "orgs": [team.slug for team in teams]} | fields


def oidc_user(team, name="eve", **claims):
    """With an address at a domain that the team admits."""
    team.do(tenants.set_email_domain, f"{team.slug}.example")
    return {"sub": f"{name}-{team.slug}", "email": f"{name}@{team.slug}.example"} | claims


class Tab:
    """A tab that has been to the provider as `user`, and is about to load the callback."""

    def __init__(self, team, providers, user, browser=None, **query):
        self.browser = browser or Visitor(team.operator.server.url)
        providers.user, http = user, self.browser.http
        start = http.get(f"/signin/{'oidc' if 'sub' in user else 'github'}/start", params=query)
        self.callback = http.send(start.next_request).next_request.url

    def load(self):
        self.page = self.browser.get(self.callback)
        return self.page

    def choose(self, team, **fields):
        return self.browser.submit(self.page, tenant=team.slug, **fields)


def sign_in(team, providers, user, **query):
    """A new browser, which chooses this team if it is asked."""
    tab = Tab(team, providers, user, **query)
    if "Choose a team" in tab.load().text:
        tab.choose(team)
    return tab.browser
