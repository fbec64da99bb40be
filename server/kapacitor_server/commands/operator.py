"""Runs feature functions from a command, against whichever database the settings lead to."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from kapacitor.local.config import DEFAULT_SERVER
from kapacitor_server.context import Context, Services
from kapacitor_server.db.migrate import migrate, require_current_schema
from kapacitor_server.embedded.stores import database_for_command
from kapacitor_server.identity.tenants import as_operator, tenant_slugs
from kapacitor_server.problems import SetupError
from kapacitor_server.settings import Settings, load_settings

T = TypeVar("T")

_URL_FILE = "public-url"

tenant_argument = click.argument("tenant_slug", metavar="TENANT")


def confirm(consequence: str, yes: bool) -> None:
    if yes:
        return
    if sys.stdin.isatty() and click.confirm(f"{consequence} Go on?", err=True):
        return
    raise SetupError(f"{consequence} Nothing was changed. To go on without being asked, add --yes.")


def with_services(settings: Settings, action: Callable[[Services], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Services.open(settings) as services:
            return await action(services)

    return asyncio.run(run())


def remember_public_url(settings: Settings) -> None:
    """Saves the URL, so that a link made by another command leads to the port that the server chose."""
    (settings.data_dir / _URL_FILE).write_text(settings.public_url)


def _last_public_url(settings: Settings) -> str:
    path = settings.data_dir / _URL_FILE
    return path.read_text() if not settings.database_url and path.exists() else DEFAULT_SERVER


def on_server(action: Callable[[Services], Awaitable[T]]) -> T:
    settings = load_settings()
    settings.public_url = settings.public_url or _last_public_url(settings)
    with database_for_command(settings) as url:
        # A command migrates only the private database. A configured one may be in use by an older release.
        if settings.database_url:
            require_current_schema(url)
        else:
            migrate(url)
        return with_services(settings.model_copy(update={"database_url": url}), action)


def on_tenant(slug: str, action: Callable[[Context], Awaitable[T]]) -> T:
    async def run(services: Services) -> T:
        return await action(await as_operator(services, slug))

    return on_server(run)


def on_tenants(slug: str | None, action: Callable[[Context], Awaitable[None]]) -> None:
    """Runs `action` on the tenant named, or on every tenant if `slug` is None."""

    async def run(services: Services) -> None:
        slugs = await tenant_slugs(services) if slug is None else [slug]
        for each in slugs:
            await action(await as_operator(services, each))

    on_server(run)
