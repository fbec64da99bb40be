"""What tokens cost: the operator's prices, or else those that come with genai-prices. Nothing is ever fetched."""

import functools
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import NamedTuple

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from kapacitor_server.settings import OwnPrice


class Rates(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


def rates_for(model: str, at: datetime, prompt_tokens: int, own_prices: Mapping[str, OwnPrice]) -> Rates | None:
    """For one request of that size at that time. None if the model has no known price."""
    if own := _own_price(model, own_prices):
        return _filled_in(own.input, own.output, own.cache_read, own.cache_write, own.cache_write_1h)
    known = _bundled_model(model)
    if known is None:
        return None
    price = known.get_prices(at)
    fresh, output, *of_the_cache = (_in_tier(listed, prompt_tokens) for listed in _token_prices(price))
    if fresh is None or output is None:
        return None
    return _filled_in(fresh, output, *of_the_cache)


@functools.cache
def tier_starts() -> list[int]:
    """Each size of prompt from which some model's price changes. The first call loads the prices, which is slow."""
    tiered = (
        listed for price in _bundled_prices() for listed in _token_prices(price) if isinstance(listed, TieredPrices)
    )
    # A tier applies to the prompts that are larger than its `start`.
    return sorted({tier.start + 1 for listed in tiered for tier in listed.tiers})


def _own_price(model: str, own_prices: Mapping[str, OwnPrice]) -> OwnPrice | None:
    """That of the model's very name, or else of the first pattern that matches it."""
    name = model.lower()
    exact = [price for key, price in own_prices.items() if key.lower() == name]
    matching = [price for key, price in own_prices.items() if fnmatchcase(name, key.lower())]
    return next(iter(exact + matching), None)


def _filled_in(fresh: float, output: float, read: float | None, write: float | None, hour: float | None) -> Rates:
    """A use of the cache that has no price of its own costs what the plainer use does."""
    write = fresh if write is None else write
    return Rates(fresh, output, fresh if read is None else read, write, write if hour is None else hour)


@functools.lru_cache(maxsize=1024)
def _bundled_model(model: str) -> ModelInfo | None:
    """A gateway puts the maker before the name, as `anthropic/…`, and Bedrock as `us.anthropic.…`."""
    attempts: list[tuple[str, str | None]] = [(model, None), (model.rpartition("/")[2], None)]
    if "anthropic." in model:
        attempts.insert(0, (model, "aws"))
    for name, provider_id in attempts:
        try:
            _, found = get_snapshot().find_provider_model(name, None, provider_id, None)
        except LookupError:
            continue
        return found
    return None


def _bundled_prices() -> Iterator[ModelPrice]:
    for provider in get_snapshot().providers:
        for model in provider.models:
            if isinstance(model.prices, ModelPrice):
                yield model.prices
            else:
                yield from (conditional.prices for conditional in model.prices)


def _token_prices(price: ModelPrice) -> tuple[Decimal | TieredPrices | None, ...]:
    """In the order of `Rates`."""
    return price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok, price.cache_write_1h_mtok


def _in_tier(listed: Decimal | TieredPrices | None, prompt_tokens: int) -> float | None:
    if isinstance(listed, TieredPrices):
        reached = [tier.price for tier in listed.tiers if prompt_tokens > tier.start]
        return float(reached[-1] if reached else listed.base)
    return None if listed is None else float(listed)
