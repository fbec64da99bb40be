import dataclasses

import pytest

from kapacitor_server.context import Services
from kapacitor_server.identity.grants import authenticate
from kapacitor_server.language_model.consent import change_policy
from kapacitor_server.notes.background import write_next_notes
from kapacitor_server.search.rewording import rewordings
from kapacitor_server.settings import Settings
from tests.support.language_model import MockModel


class Worker:
    """A server process that has the model, on the test server's database. It works only when a test tells it to."""

    def __init__(self, team, services):
        self.team = team
        self.settings = services.settings
        self.ctx = dataclasses.replace(team.ctx, services=services)

    def write_next(self):
        return self.team.operator.call(write_next_notes, self.ctx)

    def write_all(self):
        while self.write_next():
            pass

    def as_member(self, person, function, *arguments):
        caller = self.team.operator.call(authenticate, self.ctx.services, person.token)
        return self.team.operator.call(function, dataclasses.replace(self.ctx, caller=caller), *arguments)

    def reword(self, person, query):
        return self.as_member(person, rewordings, query)

    def end_pauses(self):
        self.team.sql("UPDATE model_usage SET paused_until = now()")


@pytest.fixture
def model():
    with MockModel() as running:
        yield running


@pytest.fixture(scope="module")
def services_with_redis(operator, server):
    opening = Services.open(
        Settings(database_url=server.settings["database_url"], redis_url=server.settings["redis_url"])
    )
    with operator.call.__self__.wrap_async_context_manager(opening) as services:
        yield services


@pytest.fixture
def worker(team, model, services_with_redis):
    team.do(change_policy, {"enabled": True})
    settings = Settings(
        llm_url=model.url,
        llm_model="tiny",
        llm_key="key-of-the-operator",
        llm_quiet_seconds=0,
        llm_rewording_timeout=20,
    )
    return Worker(team, dataclasses.replace(services_with_redis, settings=settings))
