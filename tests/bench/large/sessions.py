"""Generates sessions: their turns, subagents and forks. Pure, and the same for the same seed."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from msgspec.structs import replace

from kapacitor_server.transcripts.model import Event

MEAN_EVENTS = 238
MEMBERS = 20
REPOS = 20
MOST_STREAMS = 4

_YEAR_STARTS = datetime(2025, 10, 1, tzinfo=UTC)
_BETWEEN_EVENTS = timedelta(seconds=8)
_MEDIAN_UNITS = {"user": 22, "assistant": 30, "thinking": 20, "tool_call": 14, "tool_result": 11}
_TOOLS = ["Bash", "Bash", "Bash", "Read", "Read", "Edit", "Grep", "Write"]
_STEPS_IN_A_TURN = 17
_FORKS = 0.03
_FAILURES = 0.04
_WITH_AN_ID = 0.05


@dataclass
class Stream:
    events: list[Event]
    units: list[np.ndarray]
    """Of each event's text."""


@dataclass
class Session:
    number: int
    member: int
    repo: str
    visibility: str
    topic: np.ndarray | None
    streams: list[Stream]
    """The main one first."""
    copied_events: int = 0
    """Above 0 for a fork, whose parent is the session before it."""


def repo_name(number):
    return f"bench/r{number}"


def event_counts(rng, events):
    """The lengths of sessions that have this many events together."""
    shares = np.clip(rng.lognormal(0, 1, max(events // MEAN_EVENTS, 1)), 0.1, 30)
    return np.diff(np.round(np.cumsum(shares) / shares.sum() * events), prepend=0).astype(int).tolist()


def generate(language, rng, lengths, total):
    """`lengths` has the events of each wanted session by its number, among `total` sessions that span a year."""
    previous = None
    for number, length in lengths.items():
        started_at = _YEAR_STARTS + timedelta(days=365 * number / total)
        if previous and rng.random() < _FORKS:
            previous = _fork(language, rng, previous, length, started_at)
        else:
            previous = _session(language, rng, number, length, started_at)
        yield previous


def _session(language, rng, number, length, started_at):
    topic = language.topic(rng)
    subagents = int(rng.integers(MOST_STREAMS)) if length > 200 else 0
    lengths = [length - subagents * (length // 8), *[length // 8] * subagents]
    return Session(
        number,
        member=int(rng.integers(MEMBERS)),
        repo=repo_name(rng.integers(REPOS)),
        visibility=str(rng.choice(["org", "shared", "private"], p=[0.74, 0.10, 0.16])),
        topic=topic,
        streams=[_stream(language, rng, topic, each, started_at) for each in lengths],
    )


def _fork(language, rng, parent, length, started_at):
    original = parent.streams[0]
    copied = min(length, len(original.events)) // 2
    own = _stream(language, rng, parent.topic, length - copied, started_at, first_index=copied)
    events = [replace(event) for event in original.events[:copied]] + own.events
    stream = Stream(events, original.units[:copied] + own.units)
    return Session(parent.number + 1, parent.member, parent.repo, parent.visibility, parent.topic, [stream], copied)


def _kinds(rng, length):
    kinds = []
    while len(kinds) < length:
        kinds.append("user")
        for chance in rng.random(rng.geometric(1 / _STEPS_IN_A_TURN)).tolist():
            if chance < 0.10:
                kinds.append("assistant")
            elif chance < 0.17:
                kinds.append("thinking")
            kinds += ["tool_call", "tool_result"]
        kinds.append("assistant")
    return [*kinds[: length - 1], "assistant"]


def _stream(language, rng, topic, length, started_at, first_index=0):
    kinds = _kinds(rng, length)
    medians = np.array([_MEDIAN_UNITS[kind] for kind in kinds])
    ends = np.cumsum(np.clip(medians * rng.lognormal(0, 0.9, length), 2, 1500).astype(int)).tolist()
    units = language.units(rng, topic, ends[-1])
    spelled = language.spell(units)
    spans = list(map(slice, [0, *ends], ends))
    events = []
    at, tool = started_at, None
    for index, (kind, span, chance) in enumerate(zip(kinds, spans, rng.random(length).tolist(), strict=True)):
        at += _BETWEEN_EVENTS
        event = Event(first_index + index, kind, " ".join(spelled[span]), at)
        if kind == "tool_call":
            event.tool = tool = _TOOLS[int(chance * len(_TOOLS))]
            if chance * 100 % 1 < _WITH_AN_ID:  # Real vocabularies never stop growing.
                event.text += f" {rng.integers(1 << 40):010x}"
        elif kind == "tool_result":
            event.tool, event.call_index, event.failed = tool, event.index - 1, chance < _FAILURES
        events.append(event)
    return Stream(events, [units[span] for span in spans])
