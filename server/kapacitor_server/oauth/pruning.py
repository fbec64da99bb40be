"""Removes registered clients that nobody uses. Anyone can register, and many apps do so anew at each install."""

from kapacitor_server.context import Services
from kapacitor_server.oauth import clients

_TENANT_IDS = "SELECT id FROM tenants"
_CLIENTS_WITH_GRANTS = "SELECT DISTINCT client_id FROM grants WHERE tenant_id = :tenant AND client_id IS NOT NULL"
_CLIENTS_OF_DEVICES = "SELECT DISTINCT client_id FROM device_codes WHERE expires_at > now()"


async def prune_clients(services: Services) -> None:
    """A client serves every tenant, so if one tenant cannot be read, this fails and removes nothing."""
    async with services.db.transaction(None, read_only=True) as tx:
        tenant_ids = await tx.column(_TENANT_IDS)
    with_grants: set[str] = set()
    for tenant_id in tenant_ids:
        async with services.db.transaction(tenant_id, read_only=True) as tx:
            with_grants.update(await tx.column(_CLIENTS_WITH_GRANTS))
    async with services.db.transaction(None) as tx:
        await tx.lock("prune clients")
        await clients.keep(tx, with_grants, clients.KEPT_AFTER_GRANT)
        await clients.delete_lapsed(tx, but=await tx.column(_CLIENTS_OF_DEVICES))
