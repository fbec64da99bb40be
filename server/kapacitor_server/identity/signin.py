"""A sign-in through a provider, from leaving for it to choosing a tenant. Its state lives in Redis for minutes.

Each attempt is kept under its browser and its OAuth `state`, so tabs do not disturb each other. Reading one does not
use it up, so any of its pages can be loaded again.
"""

import asyncio

import msgspec
from msgspec import Struct

from kapacitor_server.context import Services
from kapacitor_server.identity.providers import Identity, Provider, problem_from
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.problems import Gone, Unavailable

_LIFETIME_SECONDS = 600
_EXCHANGE_SECONDS = 30
_POLL_SECONDS = 0.1
_LOGIN_EXISTS = "SELECT EXISTS (SELECT FROM tokens WHERE tenant_id = :tenant AND hash = :hash)"


class OpenedLogin(Struct, frozen=True):
    tenant_id: int
    token_hash: bytes


class Attempt(Struct):
    provider: str
    next: str
    invitation: str = ""
    connects_grant: int | None = None
    """The browser session that is adding this identity, rather than signing in with it."""
    kept: dict[str, str] = {}
    identity: Identity | None = None
    opened: OpenedLogin | None = None
    is_connected: bool = False

    @property
    def state(self) -> str:
        return self.kept["state"]


def _key(browser: str, state: str) -> str:
    """`browser` is a secret in a cookie, which ties the attempt to the browser that began it."""
    return f"kapacitor:signin:{hashed(browser).hex()}:{hashed(state).hex()}"


def _latest_state_key(browser: str) -> str:
    return f"kapacitor:signin:{hashed(browser).hex()}:latest"


def _expired() -> Gone:
    return Gone("This sign-in has expired, or began in another browser. Start again.")


def _paused() -> Unavailable:
    return Unavailable("Signing in is paused while Redis is down. Try again shortly.", retry_after=5)


async def _store(services: Services, key: str, value: bytes | str) -> None:
    if not await services.redis.attempt(lambda redis: redis.set(key, value, ex=_LIFETIME_SECONDS)):
        raise _paused()


async def _read(services: Services, key: str) -> bytes:
    # MGET answers with a list, which tells a missing key from an outage.
    values: list[bytes | None] | None = await services.redis.attempt(lambda redis: redis.mget([key]))
    if values is None:
        raise _paused()
    if values[0] is None:
        raise _expired()
    return values[0]


async def _load(services: Services, browser: str, state: str) -> Attempt:
    return msgspec.json.decode(await _read(services, _key(browser, state)), type=Attempt)


async def begin(services: Services, browser: str, attempt: Attempt) -> str:
    """Where to send the browser."""
    attempt.kept = await Provider(services.settings, attempt.provider).start()
    await _store(services, _key(browser, attempt.state), msgspec.json.encode(attempt))
    return attempt.kept["url"]


async def identify(
    services: Services, browser: str, provider_name: str, answer: dict[str, str]
) -> tuple[Attempt, Identity]:
    """A code works once, so one request exchanges it. A reload waits for that request, and shares what it learns."""
    provider, state = Provider(services.settings, provider_name), answer.get("state", "")
    turn = f"{_key(browser, state)}:exchanging"
    while True:
        attempt = await _load(services, browser, state)
        if attempt.provider != provider_name:
            raise _expired()
        if attempt.identity:
            return attempt, attempt.identity
        if "error" in answer or not answer.get("code"):
            raise problem_from(provider.title, answer.get("error"), answer.get("error_description"))
        if not await services.redis.attempt(lambda redis: redis.set(turn, 1, nx=True, ex=_EXCHANGE_SECONDS)):
            await asyncio.sleep(_POLL_SECONDS)
            continue
        try:
            attempt.identity = await provider.finish(answer["code"], attempt.kept)
        except BaseException:
            await services.redis.attempt(lambda redis: redis.delete(turn))
            raise
        await _store(services, _key(browser, state), msgspec.json.encode(attempt))
        await _store(services, _latest_state_key(browser), state)


async def resume(services: Services, browser: str, state: str) -> tuple[Attempt, Identity]:
    """With no `state`, the attempt that last came back from its provider."""
    state = state or (await _read(services, _latest_state_key(browser))).decode()
    attempt = await _load(services, browser, state)
    if attempt.identity is None:
        raise _expired()
    return attempt, attempt.identity


async def reserve_tokens(services: Services, browser: str, attempt: Attempt, tenant_id: int) -> bool:
    """False if another tenant has this attempt's GitHub tokens. Two that shared a refresh token would both spend it."""
    key = f"{_key(browser, attempt.state)}:tokens"
    await services.redis.attempt(lambda redis: redis.set(key, tenant_id, nx=True, ex=_LIFETIME_SECONDS))
    return int(await _read(services, key)) == tenant_id


async def note_outcome(services: Services, browser: str, attempt: Attempt) -> None:
    """Stores `opened` or `is_connected`, and does not lengthen the attempt's life."""
    key, data = _key(browser, attempt.state), msgspec.json.encode(attempt)
    await services.redis.attempt(lambda redis: redis.set(key, data, xx=True, keepttl=True))


async def is_over(services: Services, attempt: Attempt) -> bool:
    """An attempt ends with the login that it opened. Otherwise the Back button could undo signing out."""
    if attempt.opened is None:
        return attempt.is_connected
    async with services.db.transaction(attempt.opened.tenant_id, read_only=True) as tx:
        return not await tx.value(_LOGIN_EXISTS, hash=attempt.opened.token_hash)
