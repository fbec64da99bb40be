"""Makes a database URL mean the same to both drivers: libpq for migrations and backups, and asyncpg for the server.

asyncpg takes an option that it does not know for a setting of PostgreSQL's, and ignores such a variable. So each option
is either known to both, or is translated here, or is refused before any command connects.
"""

import os
import ssl
from urllib.parse import quote, unquote

_KNOWN_TO_BOTH = {
    *("host", "port", "dbname", "user", "password", "passfile", "service", "target_session_attrs"),
    *("sslmode", "sslcert", "sslkey", "sslpassword", "sslrootcert", "sslcrl", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "krbsrvname", "gsslib"),
    *("options", "application_name", "client_encoding"),
}
# Options that asyncpg lacks, with the values that demand nothing more than it does anyway.
_UNDEMANDING_VALUES = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    "sslcompression": ("0",),
    "load_balance_hosts": ("disable",),
}
_SECURITY_VARIABLES = {
    "PGCHANNELBINDING": "channel_binding",
    "PGGSSENCMODE": "gssencmode",
    "PGSSLCERTMODE": "sslcertmode",
    "PGREQUIREAUTH": "require_auth",
    "PGREQUIREPEER": "requirepeer",
    "PGSSLCRLDIR": "sslcrldir",
}
_USE_VERIFY_FULL = "Remove it, and use sslmode=verify-full with sslrootcert to be sure of the database's identity"
_ADVICE = {
    **dict.fromkeys(("channel_binding", "gssencmode", "require_auth", "ssl", "requiressl"), _USE_VERIFY_FULL),
    "sslcrldir": "Name one file with sslcrl",
    "hostaddr": "Give the address as the host",
}
_CONNECT_SECONDS = 10


def _options(url: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in url.partition("?")[2].split("&") if pair]
    return {unquote(name): unquote(value) for name, _, value in pairs}


def check_options(url: str) -> None:
    """Raises a ValueError for an option that the server could not honour. It quotes no value, which may be secret."""
    options = _options(url)
    for variable, name in _SECURITY_VARIABLES.items():
        if os.environ.get(variable) and name not in options:
            _check_supported(name, os.environ[variable], f"is used with {variable}")
    for name, value in options.items():
        if name == "connect_timeout":
            if not (value.isascii() and value.isdigit()):
                raise ValueError("needs a whole number of seconds for connect_timeout")
        elif name not in _KNOWN_TO_BOTH:
            # What follows a `?` in a password is taken for an option too, and must not be shown.
            _check_supported(name, value, f"has the option {name}" if name.isidentifier() else "has an option")
    if options.get("sslrootcert") == "system" and options.get("sslmode", "verify-full") != "verify-full":
        raise ValueError("needs sslmode=verify-full with sslrootcert=system")


def _check_supported(name: str, value: str, subject: str) -> None:
    allowed = _UNDEMANDING_VALUES.get(name, ())
    if value not in allowed:
        support = f"supports only as {' or '.join(allowed)}" if allowed else "does not support"
        raise ValueError(f"{subject}, which the server's database driver {support}. {_ADVICE.get(name, 'Remove it')}")


def connect_seconds(url: str, default: float = _CONNECT_SECONDS) -> float:
    """To libpq, 0 means no limit. A server must not wait for ever, so it gets the default."""
    return int(_options(url).get("connect_timeout", 0)) or default


def for_both_drivers(url: str) -> str:
    """Without `connect_timeout`, which a driver is given as an argument."""
    options = _options(url)
    if options.get("sslrootcert") == "system":
        # asyncpg does not know that word, and the libpq in psycopg's wheel looks where its builder kept certificates.
        paths = ssl.get_default_verify_paths()
        options |= {"sslrootcert": paths.cafile or paths.openssl_cafile, "sslmode": "verify-full"}
    kept = [
        f"{quote(name)}={quote(value)}"
        for name, value in options.items()
        if name != "connect_timeout" and value not in _UNDEMANDING_VALUES.get(name, ())
    ]
    return f"{url.partition('?')[0]}?{'&'.join(kept)}".removesuffix("?")
