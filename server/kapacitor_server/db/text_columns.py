"""Rewrites the text in a table where it stands. Each table's writer declares which of its columns hold any."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, LiteralString

from kapacitor_server.db.pool import Tx

_ROWS_PER_READ = 200


@dataclass(frozen=True)
class TextColumns:
    table: LiteralString
    columns: tuple[LiteralString, ...]
    chosen_rows: LiteralString
    """A condition. The rows must be locked, by it or by the caller, because they are addressed by their `ctid`."""

    async def rewrite(self, tx: Tx, change: Callable[[Any], Any], *, dry_run: bool, **values: object) -> int:
        """Passes each value through `change`, and returns how many rows came out different."""
        addresses = await tx.column(self._addresses_sql(), **values)
        changed_rows = 0
        for start in range(0, len(addresses), _ROWS_PER_READ):
            some = [str(address) for address in addresses[start : start + _ROWS_PER_READ]]
            for address, *before in await tx.rows(self._read_sql(), addresses=some):
                after = [change(value) for value in before]
                if after == before:
                    continue
                changed_rows += 1
                if not dry_run:
                    await tx.run(self._update_sql(), address=address, **dict(zip(self.columns, after, strict=True)))
        return changed_rows

    def _addresses_sql(self) -> LiteralString:
        return f"SELECT ctid FROM {self.table} WHERE tenant_id = :tenant AND {self.chosen_rows}"

    def _read_sql(self) -> LiteralString:
        columns = ", ".join(self.columns)
        return f"""
            SELECT address, found.* FROM unnest(:addresses::text[]::tid[]) address,
            LATERAL (SELECT {columns} FROM {self.table} WHERE ctid = address AND tenant_id = :tenant LIMIT 1) found"""

    def _update_sql(self) -> LiteralString:
        assignments = ", ".join(f"{column} = :{column}" for column in self.columns)
        return f"UPDATE {self.table} SET {assignments} WHERE ctid = :address AND tenant_id = :tenant"
