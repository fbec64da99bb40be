"""Fetches a small file from an address that a stranger chose, without letting them reach into our network."""

import asyncio
import socket
import ssl
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

import httpx2
from anyio import to_thread

MAX_BYTES = 16 * 1024
TIME_LIMIT_SECONDS = 5.0

_CONNECT_SECONDS = 2
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Special ranges that some versions of Python count as global. The IPv6 ones include tunnels to any IPv4 address.
_SPECIAL = [ip_network(network) for network in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16")]


class FetchFailed(Exception):
    """Its message says why, in words that can follow a colon."""


class Fetched(NamedTuple):
    body: bytes
    cache_control: str


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if address in _NAT64:  # This is how a network with only IPv6 reaches the IPv4 address in the last four bytes.
        return is_public(IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    if any(address in network for network in _SPECIAL):
        return False
    return address.is_global and not address.is_multicast


def may_connect(host: str, addresses: Collection[str], private_hosts: Collection[str]) -> bool:
    """One address that is not public rules a host out, unless the operator has named that host."""
    if not addresses:
        return False
    return host in private_hosts or all(is_public(ip_address(address)) for address in addresses)


async def fetch(url: str, private_hosts: Collection[str]) -> Fetched:
    try:
        target = httpx2.URL(url)
        if target.scheme != "https":
            raise FetchFailed("its address must start with https://")
        async with asyncio.timeout(TIME_LIMIT_SECONDS):
            return await _fetch_from_checked_address(target, private_hosts)
    except (TimeoutError, httpx2.TimeoutException):
        raise FetchFailed("its host took too long to answer") from None
    except (httpx2.InvalidURL, UnicodeError):
        raise FetchFailed("its address is not valid") from None
    except (httpx2.HTTPError, OSError):
        raise FetchFailed("its host broke off the connection") from None


async def _fetch_from_checked_address(url: httpx2.URL, private_hosts: Collection[str]) -> Fetched:
    host = url.raw_host.decode()
    addresses = await _resolve(host)
    if not may_connect(host, addresses, private_hosts):
        # An unknown name gets the same words as a private one, so that nobody learns which names exist in our network.
        raise FetchFailed("its host has no public address")
    certificates = await to_thread.run_sync(httpx2.create_ssl_context)
    for address in addresses:
        try:
            return await _get(url, address, certificates)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            continue
    raise FetchFailed("its host cannot be reached from this server, or has no valid certificate")


async def _resolve(host: str) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    return list(dict.fromkeys(str(socket_address[0]) for *_, socket_address in found))


async def _get(url: httpx2.URL, address: str, certificates: ssl.SSLContext) -> Fetched:
    """Connects to `address` itself. A second look-up of the name, ours or a proxy's, could give another answer."""
    headers = {"Host": url.netloc.decode(), "Accept": "application/json", "Accept-Encoding": "identity"}
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    certified_name = {"sni_hostname": url.raw_host.decode()}
    async with (
        httpx2.AsyncClient(verify=certificates, trust_env=False, follow_redirects=False, timeout=timeout) as http,
        http.stream("GET", url.copy_with(host=address), headers=headers, extensions=certified_name) as response,
    ):
        if response.status_code != 200:
            raise FetchFailed(f"its host answered {response.status_code}, and only 200 is accepted")
        body = b""
        async for chunk in response.aiter_raw():  # Nothing is decompressed, so a small body cannot grow.
            body += chunk
            if len(body) > MAX_BYTES:
                raise FetchFailed(f"it is larger than {MAX_BYTES // 1024} KiB")
        return Fetched(body, response.headers.get("cache-control", ""))
