"""Turns many values into the arrays that one `INSERT … SELECT unnest(…)` takes."""

from collections.abc import Sequence
from typing import Any

import msgspec


def as_columns(values: Sequence[msgspec.Struct]) -> dict[str, Any]:
    """For each field, that field of every value. There must be at least one value."""
    rows = map(msgspec.structs.astuple, values)
    return dict(zip(values[0].__struct_fields__, zip(*rows, strict=True), strict=True))
