"""Edits TOML, keeping its comments and layout, with the same methods as `JsonDocument`."""

import tomllib
from typing import Any

import tomlkit

from kapacitor.integrations.jsonc import Key


class TomlDocument:
    def __init__(self, text: str) -> None:
        self._byte_order_mark = "\ufeff" if text.startswith("\ufeff") else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._original = text
        self._changed = False
        self._document = tomlkit.parse(text.removeprefix("\ufeff").replace("\r\n", "\n"))

    @property
    def text(self) -> str:
        if not self._changed:
            return self._original
        text = self._document.as_string().rstrip("\n") + "\n"
        tomllib.loads(text)  # never save what the agent could not load
        return self._byte_order_mark + text.replace("\n", self._newline)

    def get(self, *path: Key) -> Any:
        value: Any = self._document.unwrap()
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _table(self, path: tuple[Key, ...]) -> Any:
        table: Any = self._document
        for key in path:
            if key not in table:
                # A super table has no heading of its own, so the file gets `[a.b]` without an empty `[a]`.
                table[key] = tomlkit.table(is_super_table=True) if table is self._document else {}
            table = table[key]
            if not isinstance(table, dict):
                raise ValueError(f"{key} is not a table")
        return table

    def set(self, path: tuple[Key, ...], value: Any) -> None:
        if self.get(*path) != value:
            self._table(path[:-1])[path[-1]] = value
            self._changed = True

    def delete(self, path: tuple[Key, ...]) -> None:
        if self.get(*path) is not None:
            del self._table(path[:-1])[path[-1]]
            self._changed = True
