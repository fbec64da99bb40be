"""The prompt and the parser that the CLI and the server share."""

import pytest

from kapacitor.contract.notes import Notes, Speech, notes_prompt, parse_notes
from kapacitor.contract.redaction import Redactor


def turns(count, length):
    return [Speech(kind, f"<{kind} {n}> " + "x" * length) for n in range(count) for kind in ("user", "assistant")]


def test_long_turns_are_shortened_before_any_is_left_out():
    prompt = notes_prompt(turns(10, 5000), 12_000)
    assert len(prompt) <= 12_000 and all(f"<assistant {n}>" in prompt for n in range(10))
    prompt = notes_prompt(turns(500, 5000), 12_000)
    assert len(prompt) <= 12_000 and "<user 0>" in prompt and "<assistant 499>" in prompt
    assert "<user 250>" not in prompt


@pytest.mark.parametrize(
    "wrapping",
    ["%s", "Sure {here}:\n```json\n%s\n```", '<think>{"title": "No", "summary": "Draft"}</think>%s', '{"notes": %s}'],
)
def test_notes_are_found_in_whatever_a_model_puts_around_them(wrapping):
    reply = wrapping % '{"title": " A\\nB ", "summary": "Two\nlines", "topics": ["One", "", 3, "One", "Two"]}'
    assert parse_notes(reply, str) == Notes("A B", "Two\nlines", ["One", "Two"])


@pytest.mark.parametrize("reply", ["", "[]", '{"title": "A"}', '{"title": "A", "summary": "..."}', '{"a":' * 5000])
def test_other_replies_hold_no_notes(reply):
    assert parse_notes(reply, str) is None


def test_a_secret_is_redacted_before_its_topic_is_cut():
    reply = '{"title": "A", "summary": "B \\ud800", "topics": "%s tkt-123456"}' % ("x" * 292)
    assert "tkt-" not in parse_notes(reply, Redactor([r"tkt-\d{6}"])).topics[0]
