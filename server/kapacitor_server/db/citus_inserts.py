"""Rewords an `INSERT … SELECT` for Citus, which sends one whole to a worker only if it reads the tenant from a table.

Any other it runs on the coordinator. That waits for every shard that is being moved, and sends the rows by COPY, which
row-level security forbids.
"""

import re

_OF_THE_TENANT = re.compile(
    r"""(?P<insert> \s* INSERT\ INTO\ [\w\ ]+ \([^)]*\) \s* SELECT\ ) :tenant,
        (?P<values> .*? )
        (?: \bFROM\b (?P<sources> .*) | (?P<ending> \b(?:ON\ CONFLICT|RETURNING)\b .* )? )""",
    re.VERBOSE | re.DOTALL,
)
_ONE_ROW_OF_THE_TENANT = "(SELECT tenant_id AS its_id FROM members WHERE tenant_id = :tenant LIMIT 1) this_tenant"
_WITH_NO_ANSWER = re.compile(
    r"(?:\A|\))\s*INSERT INTO [\w ]+\([^)]*\)\s*SELECT\b(?!.*\b(?:ON CONFLICT|RETURNING)\b)", re.DOTALL
)


def reworded(sql: str) -> str:
    """Any other statement stays as it is. The tenant must have a member, as has every tenant that stores anything."""
    if match := _OF_THE_TENANT.fullmatch(sql):
        rest = f",{match['sources']}" if match["sources"] else f" {match['ending'] or ''}"
        sql = f"{match['insert']}this_tenant.its_id,{match['values']} FROM {_ONE_ROW_OF_THE_TENANT}{rest}"
    if _WITH_NO_ANSWER.search(sql):
        # Some still run on the coordinator. If it has to answer, it sends the rows by INSERT.
        sql += " RETURNING NULL"
    return sql
