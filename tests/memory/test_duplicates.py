from tests.memory.test_memories import SHOP, remember

RETRIES = "Payment retries stop after five attempts with jitter"


def duplicate_of(person, content, headers=SHOP):
    stored = person.tool("memory_memorize", headers, content=content)
    person.tool("memory_govern", id=stored["id"], action="erase")
    return stored.get("near_duplicate", {}).get("id")


def test_a_duplicate_is_a_visible_memory_in_scope_with_its_present_text(ada, bob):
    memory = remember(ada, RETRIES)
    assert duplicate_of(ada, f"{RETRIES} today") == memory
    assert duplicate_of(bob, RETRIES) is None and duplicate_of(ada, RETRIES, {"Kapacitor-Repo": "acme/blog"}) is None
    assert duplicate_of(ada, "Payment pages load slowly") is None and duplicate_of(ada, "?!") is None
    ada.tool("memory_correct", id=memory, content="Invoices are sent monthly")
    assert duplicate_of(ada, RETRIES) is None and duplicate_of(ada, "invoices are sent monthly") == memory


def test_what_an_earlier_release_wrote_is_found_and_gets_fingerprints(team, ada):
    memory = remember(ada, RETRIES)
    team.sql("DELETE FROM memory_fingerprints")
    team.sql("UPDATE memories SET updated_at = now()")
    assert duplicate_of(ada, RETRIES) == memory
    assert team.sql("SELECT count(*) FROM memory_fingerprints") == [(24,)]
