"""Whether this server can search by meaning, and with which model."""

from kapacitor_server.context import Services
from kapacitor_server.text.embedding import Embedder, load_embedder


def ready_embedder(services: Services) -> Embedder | None:
    """Never waits. None while search by meaning is off, or its model is not loaded."""
    settings = services.settings
    return load_embedder(settings.semantic_model, settings.cache_dir) if settings.semantic else None


def is_meaning_expected(services: Services) -> bool:
    """True while the model is ready or on its way. The vectors' tables then exist."""
    return services.settings.semantic


def why_no_meaning(services: Services) -> str:
    """One sentence for a member, for when `ready_embedder` gives None."""
    return "Search by meaning is off on this server. Ask for KAPACITOR_SEMANTIC=on."
