"""The other checks are only as good as their comparisons, so those have worked examples."""

import pytest

from tests.release.losses import losses
from tests.release.surfaces import broken_uses

ANSWER = {"title": "Terns", "events": [{"text": "a"}, {"text": "b"}], "found": {1, 2}, "summary": "Changed `a.py`"}


@pytest.mark.parametrize(
    "change",
    [
        {"cost": 3},
        {"events": [{"text": "a", "cost": 1}, {"text": "b"}]},
        {"found": {1, 2, 3}},
        {"summary": "It rewrote a.py."},
    ],
)
def test_an_addition_or_a_rewording_is_no_loss(change):
    assert list(losses(ANSWER, ANSWER | change)) == []


@pytest.mark.parametrize(
    ("change", "loss"),
    [
        ({"title": None}, "/title: was 'Terns', is None"),
        ({"events": [{"text": "a"}, {}]}, "/events[1]/text is gone"),
        ({"events": [{"text": "a"}]}, "/events: had 2 items, has 1"),
        ({"events": [{"text": "a"}, {"text": "b"}, {"text": "b"}]}, "/events: had 2 items, has 3"),
        ({"found": {1, 3}}, "/found: 2 is gone"),
        ({"summary": "Changed a file"}, "/summary: no longer names a.py"),
    ],
)
def test_a_loss_is_named(change, loss):
    assert list(losses(ANSWER, ANSWER | change)) == [loss]


@pytest.mark.parametrize(
    ("released", "current", "complaints"),
    [
        ({}, {"x": {}}, []),
        ({"x": {"required": True}}, {"x": {}}, []),
        ({"x": {"choices": ["a"]}}, {"x": {"choices": ["a", "b"]}}, []),
        ({"x": {"choices": ["a"], "maximum": 5}}, {"x": {}}, []),
        ({"x": {}}, {}, ["find: x is gone"]),
        ({}, {"x": {"required": True}}, ["find: x has become required"]),
        ({"x": {}}, {"x": {"required": True}}, ["find: x has become required"]),
        ({"x": {"choices": ["a", "b"]}}, {"x": {"choices": ["a"]}}, ["find: x has fewer choices"]),
        ({"x": {}}, {"x": {"choices": ["a"]}}, ["find: x has fewer choices"]),
        ({"x": {"maximum": 5}}, {"x": {"maximum": 4}}, ["find: x has a narrower range"]),
        ({"x": {}}, {"x": {"minimum": 1}}, ["find: x has a narrower range"]),
        ({"x": {"forms": ["flag"]}}, {"x": {"forms": ["value"]}}, ["find: x can no longer be given as flag"]),
    ],
)
def test_a_parameter_may_accept_more_but_not_less(released, current, complaints):
    assert list(broken_uses({"find": released}, {"find": current})) == complaints
