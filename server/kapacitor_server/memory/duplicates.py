"""Finds the memory that a new one nearly repeats, without reading them all."""

from kapacitor_server.context import Workplace
from kapacitor_server.db.pool import Tx
from kapacitor_server.memory.fingerprints import fingerprints_of
from kapacitor_server.memory.model import LACKS_FINGERPRINTS, terms_of_memory
from kapacitor_server.memory.recalling import IN_SCOPE, IS_CURRENT, keys_in_scope
from kapacitor_server.memory.store import NewMemory

_NEAR_DUPLICATE = 0.6
"""The share of their terms that two memories must have in common."""
_MOST_PER_FINGERPRINT = 10
"""Memories written to one pattern may all share a fingerprint. A duplicate shares its rarer ones too."""

# Each memory is fetched by its key. `OFFSET 0` stops the planner from starting with all the tenant's memories instead.
_SHARING_A_FINGERPRINT = f"""
    SELECT DISTINCT ON (found.public_id) found.* FROM unnest(:fingerprints::bigint[]) AS wanted (fingerprint), LATERAL (
        SELECT m.public_id, m.content, m.terms
        FROM memory_fingerprints f,
             LATERAL (SELECT * FROM memories WHERE tenant_id = :tenant AND id = f.memory_id OFFSET 0) m
        WHERE f.tenant_id = :tenant AND f.fingerprint = wanted.fingerprint AND {IN_SCOPE} AND {IS_CURRENT}
        LIMIT {_MOST_PER_FINGERPRINT}) found"""
_WITHOUT_FINGERPRINTS = f"""
    SELECT m.public_id, m.content, m.terms
    FROM (SELECT * FROM memories WHERE tenant_id = :tenant AND {LACKS_FINGERPRINTS} OFFSET 0) m
    WHERE {IN_SCOPE} AND {IS_CURRENT}"""
_CANDIDATES = f"({_SHARING_A_FINGERPRINT}) UNION ALL ({_WITHOUT_FINGERPRINTS})"


async def near_duplicate(tx: Tx, new: NewMemory, place: Workplace) -> dict[str, str] | None:
    """The id and text of the most similar memory in scope, if it is similar enough."""
    new_terms = set(terms_of_memory(new.content))
    if not new_terms:
        return None
    repos = await keys_in_scope(tx, new.repo or "", place)
    similar = []
    for public_id, content, terms in await tx.rows(_CANDIDATES, fingerprints=fingerprints_of(new_terms), repos=repos):
        in_common = len(new_terms.intersection(terms)) / len(new_terms.union(terms))
        if in_common >= _NEAR_DUPLICATE:
            similar.append((in_common, public_id, content))
    if not similar:
        return None
    _, public_id, content = max(similar)
    return {"id": public_id, "content": content}
