"""Cursor names a workspace by its path with the punctuation turned into dashes, which several folders can share."""

import contextlib
import functools
import re
from pathlib import Path


def dashed(path: object) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", str(path)).strip("-")


@functools.cache
def folders_dashed_as(name: str, base: Path = Path("/")) -> tuple[Path, ...]:
    """Every folder under `base` whose path from there gives this name."""
    if not name:
        return (base,)
    found: list[Path] = []
    with contextlib.suppress(OSError):
        for child in sorted(base.iterdir()):
            part = dashed(child.name)
            if part and f"{name}-".startswith(f"{part}-") and child.is_dir():
                found += folders_dashed_as(name[len(part) + 1 :], child)
    return tuple(found)
