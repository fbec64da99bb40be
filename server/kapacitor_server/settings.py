"""The server's settings, read from `KAPACITOR_*` variables."""

import ipaddress
import json
import os
import sys
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from kapacitor.contract.sites import origin_of
from kapacitor_server.problems import SetupError

_URL_SCHEMES = {
    "database_url": ("postgresql", "postgres"),
    "redis_url": ("redis", "rediss", "unix"),
    **dict.fromkeys(("public_url", "github_url", "github_api_url", "oidc_issuer", "llm_url"), ("https", "http")),
}
_SET_TOGETHER = (("github_client_id", "github_client_secret"), ("oidc_issuer", "oidc_client_id", "oidc_client_secret"))


def _default_dir(for_root: str, xdg_variable: str, under_home: str) -> Path:
    # PostgreSQL refuses to run as root, and no other account can enter root's home.
    if os.geteuid() == 0:
        return Path(for_root)
    return Path(os.environ.get(xdg_variable) or Path.home() / under_home) / "kapacitor"


def _is_valid_url(setting: str, url: str) -> bool:
    schemes = _URL_SCHEMES[setting]
    try:
        parts = urlsplit(url)
        # A database URL may list several hosts, so it has no single port to check.
        if setting != "database_url" and parts.port == 0:
            return False
    except ValueError:  # This error is not passed on, because its message may quote a password.
        return False
    # A database or Redis may be reached through a socket, but a web address needs a host.
    if "http" in schemes and not parts.hostname:
        return False
    return parts.scheme in schemes


_Rate = Annotated[float, Field(ge=0, le=10**6)]


class OwnPrice(BaseModel, extra="forbid", frozen=True):
    """US dollars for a million tokens."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None
    cache_write_1h: _Rate | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KAPACITOR_", env_ignore_empty=True)

    database_url: str | None = Field(
        None, description="PostgreSQL 15 to 18. Without it the server runs its own, in the data directory."
    )
    redis_url: str | None = Field(
        None, description="Redis or Valkey. Without it the server runs its own, which replicas cannot share."
    )
    public_url: str = Field(
        "", description="The address at which people reach the server. Default: the one it listens on."
    )
    data_dir: Path = Field(
        default_factory=lambda: _default_dir("/var/lib/kapacitor", "XDG_DATA_HOME", ".local/share"),
        description="The private database. Default: `~/.local/share/kapacitor`; as root `/var/lib/kapacitor`.",
    )
    cache_dir: Path = Field(
        default_factory=lambda: _default_dir("/var/cache/kapacitor", "XDG_CACHE_HOME", ".cache"),
        description="Downloaded programs. Default: `~/.cache/kapacitor`; as root `/var/cache/kapacitor`.",
    )
    programs_dir: str | None = Field(
        None,
        description="Folders, separated by `:`, that hold `initdb`, `postgres` and `valkey-server` or "
        "`redis-server`. With it nothing is downloaded.",
    )
    auto_migrate: bool = Field(
        True, description="`off` makes `serve` refuse an outdated schema, for where a job runs `migrate`."
    )
    trusted_proxies: str = Field(
        "127.0.0.1", description="Addresses or networks, separated by commas, whose `X-Forwarded-For` is believed."
    )
    log_level: Literal["info", "warning", "error"] = Field(
        default_factory=lambda: "warning" if sys.stderr.isatty() else "info",
        description="`info` logs every request. Default: `info`, or `warning` on a terminal.",
    )
    metrics_token: str | None = Field(
        None, min_length=16, description="The bearer token for `/metrics`. Without it nobody can read them."
    )
    pool_size: int = Field(12, ge=4, le=500, description="Database connections per worker.")
    pool_timeout: float = Field(3, gt=0, description="Seconds that a request waits for a connection before a 503.")
    rate_limit: int = Field(12_000, ge=1, description="Requests per member per minute.")
    ingest_processes: int = Field(2, ge=1, le=64, description="Processes per worker that parse large uploads.")

    semantic: bool | None = Field(
        None,
        description="Search by meaning, which needs the `semantic` extra, pgvector and the model. Default, or `auto`: "
        "on as soon as those can be had. `on` refuses to start without them, and `off` never uses them.",
    )
    semantic_model: str = Field(
        "ibm-granite/granite-embedding-small-english-r2",
        description="A Hugging Face repo or a folder, with `tokenizer.json` and either an ONNX file or a ModernBERT's "
        "`model.safetensors`. See [Search](search.md#the-model). After a change everything is embedded again.",
    )
    llm_url: str | None = Field(
        None,
        description="An OpenAI-compatible endpoint, such as `http://localhost:11434/v1`, that writes notes and rewords "
        "queries. It is sent nothing until `tenant set TENANT --model on`.",
    )
    llm_model: str | None = Field(None, description="The name of the model at that endpoint.")
    llm_key: str | None = Field(None, pattern=r"^[!-~]+$", repr=False, description="Its API key, if it needs one.")
    llm_quiet_seconds: int = Field(
        900, ge=0, le=10**7, description="How long after its last upload a session has its notes written."
    )
    llm_prompt_chars: int = Field(
        12_000,
        ge=2000,
        le=60_000,
        description="The longest prompt for notes. Allow 3 characters for a token of context.",
    )
    llm_timeout: float = Field(120, gt=0, le=3600, description="Seconds that the model has for a session's notes.")
    llm_rewording_timeout: float = Field(
        3, gt=0, le=20, description="Seconds that a search waits for the model to reword its query."
    )
    prices: Annotated[dict[str, OwnPrice] | None, NoDecode] = Field(
        None,
        description='Prices that replace the bundled ones, as JSON: `{"MODEL": {"input": 3, "output": 15}}`, in US '
        "dollars for a million tokens. See [Insights](insights.md#your-own-prices).",
    )
    github_client_id: str | None = Field(None, description="Of a GitHub OAuth app. Turns on sign-in with GitHub.")
    github_client_secret: str | None = Field(None, description="That app's secret.")
    github_url: str = Field("https://github.com", description="Change it for GitHub Enterprise Server.")
    github_api_url: str = Field("https://api.github.com", description="On Enterprise Server, `https://HOST/api/v3`.")
    github_recheck_seconds: int = Field(3600, ge=1, description="How often organisation membership is checked again.")
    github_grace_seconds: int = Field(
        86_400,
        ge=0,
        le=10**8,
        description="How long a member keeps access while GitHub refuses that check, or their token cannot be renewed.",
    )
    oidc_issuer: str | None = Field(None, description="Turns on sign-in with this OpenID Connect provider.")
    oidc_client_id: str | None = Field(None, description="The client id at that provider.")
    oidc_client_secret: str | None = Field(None, description="The client secret at that provider.")
    oidc_token_auth_method: Literal["client_secret_basic", "client_secret_post"] | None = Field(
        None,
        description="How that secret is sent: `client_secret_basic` or `client_secret_post`. Default: basic, unless "
        "the provider's discovery document lists only post.",
    )
    oidc_name: str = Field("single sign-on", description="What the sign-in button calls that provider.")
    access_token_seconds: int = Field(900, ge=1, le=86_400, description="The lifetime of an OAuth access token.")
    mcp_origins: str = Field(
        "", description="Origins besides the server's own, separated by commas, that may call `/mcp`."
    )
    client_documents: bool = Field(
        True,
        description="Accept [client ID metadata documents](remote-mcp.md#metadata-documents). Set it to `off` if the "
        "server cannot reach the internet directly, so that apps register instead.",
    )
    client_document_private_hosts: str = Field(
        "", description="Hosts, separated by commas, whose documents are fetched even from a private address."
    )
    packed_index: bool = Field(
        True, description="Build and use the [packed index](search-index.md#the-packed-index) of large tenants."
    )
    packed_from_events: int = Field(100_000, ge=0, description="A tenant with this many events gets a packed index.")
    demo: bool = Field(False, description="Labels every page as sample data. `serve --demo` sets it.")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for names in _SET_TOGETHER:
            missing = [f"KAPACITOR_{name.upper()}" for name in names if not getattr(self, name)]
            if 0 < len(missing) < len(names):
                raise ValueError(f"{' and '.join(missing)} must be set too, for that way of signing in")
        if bool(self.llm_url) != bool(self.llm_model):
            raise ValueError("KAPACITOR_LLM_URL and KAPACITOR_LLM_MODEL must be set together")
        if urlsplit(self.public_url).path:
            raise ValueError("KAPACITOR_PUBLIC_URL must have no path: give the server a host name of its own")
        return self

    @field_validator(*_URL_SCHEMES)
    @classmethod
    def _check_url(cls, url: str | None, info: ValidationInfo) -> str | None:
        if not url:
            return url
        setting = str(info.field_name)
        if not _is_valid_url(setting, url):
            usual_scheme = _URL_SCHEMES[setting][0]
            raise ValueError(f"must be a URL that starts with {usual_scheme}://")
        return url.rstrip("/")

    @field_validator("trusted_proxies")
    @classmethod
    def _check_networks(cls, networks: str) -> str:
        if networks == "*":
            return networks
        for network in networks.split(","):
            ipaddress.ip_network(network.strip())
        return networks

    @field_validator("prices", mode="before")
    @classmethod
    def _from_json(cls, prices: object) -> object:
        try:
            return json.loads(prices) if isinstance(prices, str) else prices
        except ValueError:
            raise ValueError('must be JSON such as {"MODEL": {"input": 3, "output": 15}}') from None

    @field_validator("mcp_origins")
    @classmethod
    def _check_origins(cls, origins: str) -> str:
        if not all(map(origin_of, origins.replace(",", " ").split())):
            raise ValueError("each must be a scheme and a host with no path, such as https://app.example.com")
        return origins

    @field_validator("log_level", mode="before")
    @classmethod
    def _lower_case(cls, level: str) -> str:
        return level.lower()

    @field_validator("semantic", mode="before")
    @classmethod
    def _auto_is_unset(cls, value: object) -> object:
        return None if str(value).lower() == "auto" else value

    @field_validator("data_dir", "cache_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        lines = []
        for item in error.errors():
            line = item["msg"].removeprefix("Value error, ")
            if item["loc"]:  # A check of several settings together has no location, and names them itself.
                setting, *within = map(str, item["loc"])
                line = ": ".join([f"KAPACITOR_{setting.upper()}", *within, line])
            lines.append(line)
        raise SetupError("Fix these settings:\n  " + "\n  ".join(lines)) from None
