"""With no setting, a server searches by meaning when it can, and otherwise by keyword, and says why."""

import asyncio
import multiprocessing
import os
import socket
import sys
from contextlib import asynccontextmanager

import psycopg
import pytest
from filelock import FileLock, Timeout

from kapacitor_server.context import Services
from kapacitor_server.db.migrate import SEMANTIC_TABLES, migrate
from kapacitor_server.operations import backups
from kapacitor_server.problems import SetupError
from kapacitor_server.search.meaning import fetching, loading
from kapacitor_server.search.meaning.availability import (
    is_meaning_expected,
    meaning_stage,
    ready_embedder,
    why_no_meaning,
)
from kapacitor_server.settings import Settings
from kapacitor_server.text.embedding import load_embedder
from tests.support.people import Operator
from tests.support.servers import Server


def vector_tables(url):
    with psycopg.connect(url) as connection:
        return {name for (name,) in connection.execute("SELECT tablename FROM pg_tables")} & set(SEMANTIC_TABLES)


@pytest.fixture
def silent_hub(monkeypatch):
    """Stands where the model is downloaded from. It accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "600")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield listener


@asynccontextmanager
async def started(**settings):
    """What a worker does for search by meaning as it starts."""
    async with Services.open(Settings(semantic=None, **settings)) as services:
        await loading.check_meaning(services)
        task = asyncio.create_task(loading.load_when_possible(services))
        try:
            yield services
        finally:
            task.cancel()


async def reaches(services, stage):
    async with asyncio.timeout(120):
        while meaning_stage(services) != stage:
            await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("spellings", "meaning"),
    [("on ON true 1 yes y t", True), ("off Off false 0 no n f", False), (" auto AUTO", None)],
)
def test_each_spelling_of_the_setting(monkeypatch, spellings, meaning):
    for spelling in spellings.split(" "):
        monkeypatch.setenv("KAPACITOR_SEMANTIC", spelling)
        assert Settings().semantic is meaning


def test_a_hanging_download_holds_up_neither_the_start_nor_a_search_nor_the_stop(stores, tmp_path, silent_hub):
    cache = tmp_path / "cache"
    settings = {"database_url": stores.new_database(with_pgvector=True), "redis_url": stores.redis_url}
    with Server(tmp_path, **settings, semantic="", cache_dir=cache) as server, Operator.of(server) as operator:
        download, _ = silent_hub.accept()
        with pytest.raises(Timeout):  # Another worker would wait for its turn.
            FileLock(cache / fetching.LOCK_FILE).acquire(timeout=0)
        ada = operator.team(tmp_path).member("ada")
        session = ada.upload("where do herons nest?", "In tall trees.")
        assert ada.found("herons") == [session]
        status = ada.get("/status")
        assert status["meaning"] == "loading" and status["semantic"] and status["embeddings_pending"]
        why = status["why_no_meaning"]
        assert "loaded its model" in why and why in server.log.read_text()
        assert why in ada.http.get("/api/sessions/search?q=x&mode=meaning").json()["message"]
        assert why in ada.browser.get("/").text
        assert why in ada.cli("status").stdout and f"note  search: By keyword only. {why}" in ada.cli("doctor").stdout
    with download, FileLock(cache / fetching.LOCK_FILE, timeout=30):  # The download has ended with the server.
        assert "Traceback" not in server.log.read_text()


def test_a_download_that_never_ends_is_given_up(tmp_path, silent_hub):
    before = multiprocessing.active_children()
    assert asyncio.run(fetching.fetch_model("acme/model", tmp_path, seconds=0.2)) is fetching.Fetched.FAILED
    assert multiprocessing.active_children() == before


def test_it_comes_on_by_itself_once_pgvector_and_then_the_model_can_be_had(stores, tmp_path, monkeypatch, caplog):
    usual = Settings()
    load_embedder(usual.semantic_model, usual.cache_dir)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(loading, "LONGEST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(loading, "FIRST_PAUSE_SECONDS", 0.1)
    url = stores.new_database()
    assert migrate(url, semantic=None) is False  # Its role may not create the extension.

    async def scenario():
        async with started(database_url=url, cache_dir=tmp_path) as services:
            await asyncio.sleep(0.3)
            assert "pgvector" in why_no_meaning(services) and not is_meaning_expected(services)
            assert os.listdir(tmp_path) == []

            assert migrate(stores.as_superuser(url), semantic=None) is True
            await reaches(services, "no_model")
            assert not ready_embedder(services) and not is_meaning_expected(services)
            assert str(tmp_path) not in why_no_meaning(services) and why_no_meaning(services) in caplog.messages

            for folder in filter(os.path.isdir, usual.cache_dir.iterdir()):
                if (tmp_path / folder.name).exists():
                    (tmp_path / folder.name).rename(tmp_path / f"{folder.name}.failed")
                (tmp_path / folder.name).symlink_to(folder)
            await reaches(services, "ready")
            assert ready_embedder(services) and is_meaning_expected(services) and not why_no_meaning(services)

    asyncio.run(scenario())


def test_a_missing_extra_and_an_unusable_cache_folder_are_named(stores, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    migrate(url := stores.new_database(with_pgvector=True), semantic=None)
    (tmp_path / "file").touch()  # Not even root can make a folder in this.

    async def why(stage):
        async with started(database_url=url, cache_dir=tmp_path / "file" / "cache") as services:
            await reaches(services, stage)
            return why_no_meaning(services)

    assert "KAPACITOR_CACHE_DIR" in asyncio.run(why("no_cache"))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "'semantic' extra" in asyncio.run(why("no_extra"))


def test_a_released_database_gains_the_new_tables_and_its_backup_restores_in_every_mode(stores, tmp_path):
    url = stores.new_database(with_pgvector=True)
    migrate(url, semantic=False)
    assert vector_tables(url) == set()
    migrate(url, semantic=None)
    added_since_release = set(SEMANTIC_TABLES) - {"embeddings", "embedding_progress"}
    with psycopg.connect(url) as connection:
        connection.execute(f"DROP TABLE {', '.join(added_since_release)}")
    with (tmp_path / "backup.zip").open("wb") as file:
        backups.write_backup(url, file)
    assert migrate(url, semantic=None) and vector_tables(url) == set(SEMANTIC_TABLES)

    without_right = stores.new_database()
    with pytest.raises(SetupError, match="needs pgvector"):
        backups.restore(without_right, tmp_path / "backup.zip", semantic=True)
    backups.restore(without_right, tmp_path / "backup.zip", semantic=None)
    assert vector_tables(without_right) == set()
    backups.restore(with_right := stores.as_superuser(stores.new_database()), tmp_path / "backup.zip", semantic=None)
    assert vector_tables(with_right) == set(SEMANTIC_TABLES)
