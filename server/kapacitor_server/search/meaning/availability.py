"""Whether this server can search by meaning, and with which model. `loading.py` keeps the answer up to date."""

from kapacitor_server.context import MeaningStage, Services
from kapacitor_server.text.embedding import Embedder, load_embedder

# Members read these, so they name no path, address or error text.
_WHY_NOT: dict[MeaningStage, str] = {
    "off": "Search by meaning is off on this server. Its operator can remove the setting KAPACITOR_SEMANTIC=off.",
    "loading": "Search by meaning starts once the server has loaded its model, which the first start has to download.",
    "no_pgvector": (
        "Search by meaning is unavailable, because the server could not set up pgvector 0.7 or later in its database. "
        "Its operator can install it, run CREATE EXTENSION vector as a superuser, then run: kapacitor-server migrate."
    ),
    "no_extra": (
        "Search by meaning is unavailable, because the server was installed without its 'semantic' extra. "
        "Its operator can install that, and restart it."
    ),
    "no_cache": (
        "Search by meaning is unavailable, because the server cannot write its model to KAPACITOR_CACHE_DIR. "
        "It will try again. Its operator can make that folder writable."
    ),
    "no_model": (
        "Search by meaning is unavailable, because the server could not download or load its model. It will try again. "
        "Its operator can see the error by starting it with KAPACITOR_SEMANTIC=on."
    ),
}


def meaning_stage(services: Services) -> MeaningStage:
    if services.settings.semantic is None:
        return services.meaning.stage
    # With `on`, a server that lacks anything has refused to start.
    return "ready" if services.settings.semantic else "off"


def ready_embedder(services: Services) -> Embedder | None:
    """Never waits in a server, whose model is cached by then. None while it is off, or its model is not loaded."""
    if meaning_stage(services) != "ready":
        return None
    return load_embedder(services.settings.semantic_model, services.settings.cache_dir)


def is_meaning_expected(services: Services) -> bool:
    """True while the model is ready or on its way. The vectors' tables then exist."""
    return meaning_stage(services) in ("ready", "loading")


def why_no_meaning(services: Services) -> str:
    """What to tell a member when `ready_embedder` gives None. Empty otherwise."""
    return _WHY_NOT.get(meaning_stage(services), "")
