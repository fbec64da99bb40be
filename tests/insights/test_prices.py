"""Which price a model gets."""

from datetime import UTC, datetime

import pytest

from kapacitor_server.insights.prices import Rates, rates_for
from kapacitor_server.problems import SetupError
from kapacitor_server.settings import load_settings

MARCH = datetime(2026, 3, 1, tzinfo=UTC)


def test_a_request_has_the_price_of_its_day():
    assert rates_for("claude-opus-4-6", MARCH, 300_000, {}).input == 10
    assert rates_for("claude-opus-4-6", MARCH.replace(day=20), 300_000, {}).input == 5


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4.5", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"])
def test_a_model_is_known_behind_a_gateway(name):
    assert 3 <= rates_for(name, MARCH, 1000, {}).input < 4


def test_the_operators_prices_come_first(monkeypatch):
    monkeypatch.setenv(
        "KAPACITOR_PRICES",
        '{"claude-*": {"input": 1, "output": 2, "cache_write": 4}, "Claude-Local[1m]": {"input": 0, "output": 0}}',
    )
    own = load_settings().prices
    assert rates_for("claude-opus-4-6", MARCH, 1000, own) == Rates(1, 2, 1, 4, 4)
    assert rates_for("claude-local[1m]", MARCH, 1000, own) == Rates(0, 0, 0, 0, 0)
    assert rates_for("house-model", MARCH, 1000, own) is None


@pytest.mark.parametrize(
    ("value", "complaint"),
    [("{", "must be JSON"), ('{"m": {"input": 1}}', "m: output"), ('{"m": {"input": -1, "output": 1}}', "m: input")],
)
def test_a_bad_price_is_named(monkeypatch, value, complaint):
    monkeypatch.setenv("KAPACITOR_PRICES", value)
    with pytest.raises(SetupError, match=f"KAPACITOR_PRICES: {complaint}"):
        load_settings()
