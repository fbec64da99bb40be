"""A sign-in through a provider, from leaving for it to choosing a tenant. Its state lives in Redis for minutes."""

import hmac

import msgspec
from msgspec import Struct

from kapacitor_server.context import Services
from kapacitor_server.identity.providers import Identity, Provider
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.problems import Forbidden, Gone, Unavailable

_LIFETIME_SECONDS = 600


class Attempt(Struct):
    provider: str
    next: str
    invitation: str = ""
    connects_grant: int | None = None
    """The browser session that is adding this identity, rather than signing in with it."""
    kept: dict[str, str] = {}
    identity: Identity | None = None


def _key(browser: str) -> str:
    return f"kapacitor:signin:{hashed(browser).hex()}"


async def keep(services: Services, browser: str, attempt: Attempt) -> None:
    """`browser` is a secret in a cookie, which ties the attempt to the browser that began it."""
    data = msgspec.json.encode(attempt)
    if not await services.redis.attempt(lambda redis: redis.set(_key(browser), data, ex=_LIFETIME_SECONDS)):
        raise Unavailable("Signing in is paused while Redis is down. Try again shortly.", retry_after=5)


def _expired() -> Gone:
    return Gone("This sign-in has expired, or began in another browser. Start again.")


async def _take(services: Services, browser: str) -> Attempt:
    if data := await services.redis.attempt(lambda redis: redis.getdel(_key(browser))):
        return msgspec.json.decode(data, type=Attempt)
    raise _expired()


async def begin(services: Services, browser: str, attempt: Attempt) -> str:
    """Where to send the browser."""
    attempt.kept = await Provider(services.settings, attempt.provider).start()
    await keep(services, browser, attempt)
    return attempt.kept["url"]


async def identify(
    services: Services, browser: str, provider_name: str, answer: dict[str, str]
) -> tuple[Attempt, Identity]:
    provider, attempt = Provider(services.settings, provider_name), await _take(services, browser)
    state_matches = hmac.compare_digest(hashed(answer.get("state", "")), hashed(attempt.kept["state"]))
    if attempt.provider != provider_name or not state_matches or attempt.identity:
        raise _expired()
    if "code" not in answer:
        raise Forbidden(
            f"Signing in was declined or cancelled at {provider.title}. To go on, start again and allow it."
        )
    attempt.identity = await provider.finish(answer["code"], attempt.kept)
    return attempt, attempt.identity


async def resume(services: Services, browser: str) -> tuple[Attempt, Identity]:
    attempt = await _take(services, browser)
    if attempt.identity is None:
        raise _expired()
    return attempt, attempt.identity
