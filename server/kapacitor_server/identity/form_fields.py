"""Ties a complaint to the field of a form that caused it."""

from collections.abc import Iterator
from contextlib import contextmanager

from kapacitor_server.problems import Invalid


@contextmanager
def checking_field(name: str) -> Iterator[None]:
    """For a check that several forms share, and that so cannot know what its field is called."""
    try:
        yield
    except Invalid as problem:
        problem.field = problem.field or name
        raise
