"""Limits the guessing of passwords. While Redis is down, no password is checked at all."""

import ipaddress
import math

from kapacitor_server.context import Caller, Services
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.problems import RateLimited

WINDOW_SECONDS = 300
TRIES_OF_ACCOUNT_FROM_ADDRESS = 10
TRIES_OF_ACCOUNT = 30
TRIES_FROM_ADDRESS = 100


def _network_of(address: str) -> str:
    """One IPv6 subscriber has a whole /64 to choose from, so that counts as one address."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))


def _key(*parts: str) -> str:
    """Hashed, because people sometimes type their password where the username goes."""
    return f"password:{hashed(repr(parts)).hex()}"


async def _count(services: Services, key: str, allowed: int) -> None:
    try:
        await services.redis.limit(key, allowed, WINDOW_SECONDS, "tries", fail_closed=True)
    except RateLimited as limited:
        minutes = math.ceil((limited.retry_after or WINDOW_SECONDS) / 60)
        wait = "a minute" if minutes == 1 else f"{minutes} minutes"
        raise RateLimited(
            f"Too many tries. Wait {wait}, or use a sign-in link.", retry_after=limited.retry_after
        ) from None


async def count_sign_in(services: Services, team: str, username: str, address: str) -> None:
    """Counts by the names that were typed, so an account that does not exist is limited like any other."""
    network = _network_of(address)
    await _count(services, _key(network), TRIES_FROM_ADDRESS)
    # A try that is refused here is not counted below, so a stranger at one address cannot lock the member out.
    await _count(services, _key(team, username, network), TRIES_OF_ACCOUNT_FROM_ADDRESS)
    await _count(services, _key(team, username), TRIES_OF_ACCOUNT)


async def count_change(services: Services, caller: Caller) -> None:
    """Counted apart from sign-ins, so that no stranger can keep a member from changing their password."""
    await _count(services, _key("change", caller.tenant, str(caller.member_id), ""), TRIES_OF_ACCOUNT_FROM_ADDRESS)
