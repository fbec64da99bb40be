"""Turns search by meaning on as soon as it can be had, while the server answers by keyword."""

import asyncio
import importlib.util
import logging

from kapacitor_server.context import MeaningStage, Services
from kapacitor_server.db.migrate import SEMANTIC_TABLES
from kapacitor_server.search.meaning.availability import meaning_stage, why_no_meaning
from kapacitor_server.search.meaning.fetching import Fetched, fetch_model
from kapacitor_server.settings import Settings
from kapacitor_server.text.embedding import load_embedder

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 5.0
LONGEST_PAUSE_SECONDS = 900.0
FIRST_FETCH_SECONDS = 600.0

_MODULES_OF_THE_EXTRA = ("huggingface_hub", "ml_dtypes", "onnx", "onnxruntime", "safetensors", "tokenizers")
_STAGE_AFTER_FAILURE: dict[Fetched, MeaningStage] = {
    Fetched.FAILED: "no_model",
    Fetched.NO_EXTRA: "no_extra",
    Fetched.NO_CACHE: "no_cache",
}
_ALL_TABLES_EXIST = "SELECT bool_and(to_regclass(name) IS NOT NULL) FROM unnest(:tables::text[]) name"


async def check_meaning(services: Services) -> None:
    """What has to be known before the first request. Only `KAPACITOR_SEMANTIC=on` waits for the model."""
    if services.settings.semantic is None:
        services.meaning.stage = await _stage_before_loading(services)
    elif services.settings.semantic:
        await _load(services.settings)


async def load_when_possible(services: Services) -> None:
    """Follows `check_meaning`. Tries less and less often, and ends when the model is loaded."""
    if services.settings.semantic is not None:
        return
    _log_stage(services)
    pause, time_limit = FIRST_PAUSE_SECONDS, FIRST_FETCH_SECONDS
    while meaning_stage(services) != "no_extra":  # Installing that takes a restart.
        stage = await _attempt(services, time_limit)
        if stage != services.meaning.stage:
            services.meaning.stage = stage
            _log_stage(services)
        if stage == "ready":
            return
        await asyncio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        time_limit += FIRST_FETCH_SECONDS  # A slow link gets longer each time, so that it does finish.


async def _stage_before_loading(services: Services) -> MeaningStage:
    if not all(importlib.util.find_spec(module) for module in _MODULES_OF_THE_EXTRA):
        return "no_extra"
    async with services.db.transaction(None, read_only=True) as tx:
        has_tables = await tx.value(_ALL_TABLES_EXIST, tables=list(SEMANTIC_TABLES))
    return "loading" if has_tables else "no_pgvector"


async def _attempt(services: Services, time_limit: float) -> MeaningStage:
    settings = services.settings
    try:
        if services.meaning.stage == "no_pgvector":
            services.meaning.stage = await _stage_before_loading(services)
        if services.meaning.stage == "no_pgvector":
            return "no_pgvector"
        fetched = await fetch_model(settings.semantic_model, settings.cache_dir, time_limit)
        if fetched is not Fetched.DONE:
            return _STAGE_AFTER_FAILURE[fetched]
        await _load(settings)
    except Exception:  # An outage of the database, or a lack of memory, must not end the attempts.
        log.exception("search by meaning could not be started")
        return "no_pgvector" if services.meaning.stage == "no_pgvector" else "no_model"
    return "ready"


async def _load(settings: Settings) -> None:
    """From the cache folder, into the cache of `load_embedder`."""
    await asyncio.to_thread(load_embedder, settings.semantic_model, settings.cache_dir)


def _log_stage(services: Services) -> None:
    level = logging.INFO if meaning_stage(services) in ("loading", "ready") else logging.WARNING
    log.log(level, why_no_meaning(services) or "Search by meaning is ready.")
