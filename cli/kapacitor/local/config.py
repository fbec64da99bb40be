"""`config.json`: profiles, each of which names a server, and the recording settings."""

import os
from typing import Any
from urllib.parse import urlsplit

from kapacitor.contract.addresses import is_loopback
from kapacitor.errors import CliError
from kapacitor.local.state import editing_state, read_state

CONFIG_FILE = "config.json"
DEFAULT_SERVER = "http://127.0.0.1:5108"
DEFAULT_PROFILE = "default"


def load_config() -> dict[str, Any]:
    return read_state(CONFIG_FILE)


def has_memories() -> bool:
    return bool(load_config().get("memories", True))


def has_prompt_memories() -> bool:
    return has_memories() and bool(load_config().get("prompt_memories"))


def profiles() -> dict[str, str]:
    """Each profile's server."""
    stored = load_config().get("profiles", {})
    try:
        return {name: profile["server_url"] for name, profile in stored.items()}
    except (AttributeError, KeyError, TypeError):
        raise CliError(
            f"Each profile in {CONFIG_FILE} needs a server_url. See where it is: kapacitor config path"
        ) from None


def active_profile() -> str:
    return str(os.environ.get("KAPACITOR_PROFILE") or load_config().get("active_profile") or DEFAULT_PROFILE)


def server_url() -> str:
    return normalise_url(os.environ.get("KAPACITOR_URL") or profiles().get(active_profile()) or DEFAULT_SERVER)


def set_server(profile: str, url: str) -> None:
    with editing_state(CONFIG_FILE) as config:
        config.setdefault("profiles", {})[profile] = {"server_url": normalise_url(url)}


def activate(profile: str) -> None:
    with editing_state(CONFIG_FILE) as config:
        config["active_profile"] = profile


def remove_profile(profile: str) -> None:
    with editing_state(CONFIG_FILE) as config:
        del config["profiles"][profile]
        if config.get("active_profile") == profile:
            del config["active_profile"]


def normalise_url(url: str) -> str:
    url = str(url).strip()
    try:
        if "://" not in url:
            url = f"http://{url}" if is_loopback(f"//{url}") else f"https://{url}"
        parts = urlsplit(url)
        has_valid_port = parts.port != 0  # reading it raises ValueError if it is not a number
        has_password = "@" in parts.netloc
        if parts.scheme in ("http", "https") and parts.hostname and has_valid_port and not has_password:
            return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise CliError("That is not a server address. Give one like https://kapacitor.example.com.")
