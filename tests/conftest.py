import psycopg
import pytest
from hypothesis import settings

from tests.support.browsers import launched_chromium
from tests.support.citus import running_citus
from tests.support.people import Operator
from tests.support.providers import MockProviders
from tests.support.servers import SAMPLES, Server, running_stores, wait_for

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
Server.may_preload = True


def pytest_addoption(parser):
    parser.addoption("--containers", action="store_true", help="run PostgreSQL and Valkey with testcontainers")
    parser.addoption("--citus", action="store_true", help="serve from a Citus coordinator and two workers")


def pytest_report_header(config):
    if config.getoption("citus"):
        return "Citus: a coordinator and two workers"
    with running_stores(config.getoption("containers")) as stores, psycopg.connect(stores.admin_url) as admin:
        (vector,) = admin.execute(
            "SELECT max(default_version) FROM pg_available_extensions WHERE name = 'vector'"
        ).fetchone()
        return f"PostgreSQL {admin.info.parameter_status('server_version')}, pgvector {vector}"


def pytest_runtest_setup(item):
    if item.config.getoption("citus") and (mark := item.get_closest_marker("not_on_citus")):
        pytest.skip(*mark.args)


@pytest.fixture(scope="session")
def stores(request):
    if request.config.getoption("citus"):
        with running_citus() as running:
            yield running
            assert not (unrouted := running.unrouted_statements()), "\n".join(["Sent to every shard:", *unrouted])
        return
    with running_stores(request.config.getoption("containers")) as running:
        yield running


@pytest.fixture(scope="session")
def providers():
    with MockProviders() as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    with launched_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(stores, providers, tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("server"),
        database_url=stores.database_to_serve(),
        redis_url=stores.redis_url,
        **providers.settings,
    ) as running:
        yield running


@pytest.fixture(scope="session")
def operator_with_meaning(stores, tmp_path_factory):
    """Of a server with no setting for search by meaning, once it has loaded the default model."""
    settings = {"database_url": stores.database_to_serve(with_pgvector=True), "redis_url": stores.redis_url}
    folder = tmp_path_factory.mktemp("meaning")
    with Server(folder, **settings, semantic="") as server, Operator.of(server) as running:
        member = running.team(folder).member("ada")
        wait_for(lambda: member.get("/status")["meaning"] == "ready", seconds=600)
        yield running


@pytest.fixture(scope="session")
def operator(server):
    with Operator.of(server) as running:
        yield running


@pytest.fixture
def team(operator, tmp_path):
    return operator.team(tmp_path)


@pytest.fixture
def ada(team):
    return team.member("ada", "Ada Lovelace", github_id=1815)


@pytest.fixture
def bob(team):
    return team.member("bob", "Bob Martínez")


@pytest.fixture(scope="session")
def samples(operator, tmp_path_factory):
    """A member who has imported every sample. Tests only read it."""
    dev = operator.team(tmp_path_factory.mktemp("samples")).member("dev")
    homes = {"CLAUDE_CONFIG_DIR": SAMPLES / "claude", "CODEX_HOME": SAMPLES / "codex", "XDG_DATA_HOME": SAMPLES}
    (dev.home / ".gemini").symlink_to(SAMPLES / "gemini")
    dev.cli("import", "--all", "--yes", "--assign-repo", "acme/checkout-svc", **homes)
    return dev
