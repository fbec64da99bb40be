"""How a member can sign in again, and what the dashboard should tell them about that."""

from datetime import timedelta
from typing import Literal

from msgspec import Struct

from kapacitor_server.context import Caller
from kapacitor_server.db.pool import Tx
from kapacitor_server.identity.identities import provider_of
from kapacitor_server.identity.providers import provider_titles
from kapacitor_server.settings import Settings

Prompt = Literal["connect", "set_password", "reset_password", "welcome"]

RESET_WINDOW = timedelta(minutes=15)

_WAYS_IN = """
    SELECT EXISTS (SELECT FROM passwords WHERE tenant_id = :tenant AND member_id = :member_id) AS has_password,
           ARRAY(SELECT issuer FROM identities WHERE tenant_id = :tenant AND member_id = :member_id) AS issuers,
           (SELECT opened_by FROM grants
            WHERE tenant_id = :tenant AND id = :grant_id AND created_at > now() - :window::interval) AS just_opened_by"""


class WaysIn(Struct, frozen=True):
    has_password: bool
    issuers: list[str]
    just_opened_by: str | None
    """How this browser signed in, if that was within `RESET_WINDOW`."""

    @property
    def needs_current_password(self) -> bool:
        return self.has_password and self.just_opened_by != "link"

    def has_provider(self, settings: Settings) -> bool:
        """Whether they have connected one that the server offers."""
        connected = set(map(provider_of, self.issuers))
        return not connected.isdisjoint(provider_titles(settings))


def uses_passwords(settings: Settings) -> bool:
    return not provider_titles(settings)


async def ways_in(tx: Tx, member_id: int | None, grant_id: int | None = None) -> WaysIn:
    return await tx.only(WaysIn, _WAYS_IN, member_id=member_id, grant_id=grant_id, window=RESET_WINDOW)


async def prompt_for(tx: Tx, settings: Settings, caller: Caller) -> Prompt | None:
    ways = await ways_in(tx, caller.member_id, caller.grant_id)
    if not uses_passwords(settings):
        return None if ways.has_provider(settings) else "connect"
    if not ways.has_password:
        return "set_password"
    if ways.just_opened_by == "link":
        return "reset_password"
    if ways.just_opened_by == "invitation":
        return "welcome"
    return None
