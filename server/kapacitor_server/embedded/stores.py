"""Fills in whichever of the database and Redis the settings leave out, for as long as a block runs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from kapacitor_server.embedded import daemons
from kapacitor_server.problems import SetupError
from kapacitor_server.settings import Settings


def _startup_lock(settings: Settings) -> FileLock:
    """Held while deciding who starts PostgreSQL, so that two commands never both do."""
    try:
        if not settings.data_dir.exists():
            settings.data_dir.mkdir(parents=True)
            settings.data_dir.chmod(0o711)
        if not os.access(settings.data_dir, os.W_OK):
            raise PermissionError("it is not writable")
    except OSError as error:
        raise SetupError(f"Cannot use KAPACITOR_DATA_DIR ({settings.data_dir}): {error}") from None
    return FileLock(settings.data_dir / "startup.lock")


def _claim_data_dir(settings: Settings, stack: ExitStack) -> bool:
    """Takes the data directory until `stack` closes. False if another process has it."""
    try:
        stack.enter_context(FileLock(settings.data_dir / "server.lock", timeout=0))
    except Timeout:
        return False
    return True


@contextmanager
def stores_for_server(settings: Settings) -> Iterator[Settings]:
    if settings.database_url and settings.redis_url:
        yield settings
        return
    with ExitStack() as stack:
        with _startup_lock(settings):
            if not _claim_data_dir(settings, stack):
                raise SetupError(
                    f"Another server is using {settings.data_dir}. Stop it, or set another KAPACITOR_DATA_DIR. "
                    "Replicas need KAPACITOR_DATABASE_URL and KAPACITOR_REDIS_URL."
                )
            urls = {
                "database_url": settings.database_url or stack.enter_context(daemons.run_postgres(settings)),
                "redis_url": settings.redis_url or stack.enter_context(daemons.run_valkey(settings)),
            }
        yield settings.model_copy(update=urls)


@contextmanager
def database_for_command(settings: Settings) -> Iterator[str]:
    """The configured database, the running server's private one, or that one started for the moment."""
    if settings.database_url:
        yield settings.database_url
        return
    with ExitStack() as stack:
        startup_lock = stack.enter_context(_startup_lock(settings))
        if _claim_data_dir(settings, stack):
            yield stack.enter_context(daemons.run_postgres(settings))
        else:
            startup_lock.release()
            yield daemons.database_url(settings.data_dir)
