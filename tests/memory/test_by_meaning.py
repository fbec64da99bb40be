"""Memories are found by meaning, on a server with no setting for it."""

import pytest

from kapacitor_server.operations import backups
from kapacitor_server.operations.redacting import redact_other_records
from kapacitor_server.text.leaks import value_redactor
from tests.support.servers import wait_for

pytestmark = pytest.mark.xdist_group("meaning")  # so that only one process loads the model

BILLING = "Customers were billed twice, so each payment now carries an idempotency key."
IMAGES = "The landing page loads its hero image lazily, which took a second off the first paint."
ABOUT_BILLING = "duplicate credit card charges"
ABOUT_IMAGES = "faster website pictures"


@pytest.fixture
def team(operator_with_meaning, tmp_path):
    return operator_with_meaning.team(tmp_path)


def remember(person, content, **arguments):
    return person.api("POST", "/memories", {"content": content, "repo": "acme/shop", **arguments})["id"]


def found(person, query):
    return [memory["id"] for memory in person.get("/memories", q=query, repo="all")["memories"]]


def wait_until_embedded(team):
    waiting = "SELECT id FROM memories EXCEPT SELECT memory_id FROM memory_vectors WHERE model <> 'earlier'"
    wait_for(lambda: not team.sql(waiting), 180, "the memories' vectors")


def test_a_paraphrase_finds_a_memory_at_every_door_and_an_unrelated_query_does_not(team, ada):
    billing, images = remember(ada, BILLING), remember(ada, IMAGES)
    wait_until_embedded(team)
    assert ada.get("/status")["meaning"] == "ready" and ada.get("/status")["why_no_meaning"] is None
    assert found(ada, ABOUT_BILLING) == [billing] and found(ada, ABOUT_IMAGES) == [images]
    assert found(ada, "idempotency") == [billing]
    assert found(ada, "how long to roast a chicken") == found(ada, "zxqvbn") == found(ada, f'"{ABOUT_BILLING}"') == []
    assert [memory["id"] for memory in ada.tool("memory_recall", query=ABOUT_BILLING, repo="all")["memories"]] == [
        billing
    ]
    page = ada.browser.get(f"/memories?q={ABOUT_BILLING}").text
    assert BILLING in page and IMAGES not in page


def test_a_memory_that_the_caller_cannot_see_changes_no_answer(team, ada, bob):
    remember(bob, "Refunds go back to the card that paid.")
    shared, private = remember(ada, BILLING, audience="org"), remember(ada, "A card was charged two times in a row.")
    wait_until_embedded(team)
    before = bob.get("/memories", q=ABOUT_BILLING, repo="all")
    assert private in found(ada, ABOUT_BILLING) and shared in found(bob, ABOUT_BILLING)
    ada.api("PATCH", f"/memories/{private}", {"action": "erase"})
    assert bob.get("/memories", q=ABOUT_BILLING, repo="all") == before
    assert team.sql("SELECT count(*) FROM memory_vectors") == [(2,)]
    ada.api("PATCH", f"/memories/{shared}", {"audience": "private"})
    assert shared not in found(bob, ABOUT_BILLING) and shared in found(ada, ABOUT_BILLING)


def test_vectors_follow_a_correction_a_redaction_and_a_change_of_model(team, ada):
    corrected, redacted = remember(ada, BILLING), remember(ada, "The staging passphrase is marmalade-otter.")
    long = remember(ada, "Meeting rooms are booked through the front desk, a week ahead. " * 22 + f"\n\n{BILLING}" * 3)
    wait_until_embedded(team)
    assert set(found(ada, ABOUT_BILLING)) == {corrected, long}
    of_secret = """SELECT vector::text FROM memory_vectors v JOIN memories m ON m.tenant_id = v.tenant_id AND id = memory_id
                   WHERE public_id = %s"""
    with_secret = team.sql(of_secret, [redacted])

    ada.api("POST", f"/memories/{corrected}/corrections", {"content": IMAGES})
    team.do(redact_other_records, value_redactor("marmalade-otter"), False)
    assert found(ada, ABOUT_BILLING) == [long] and team.sql(of_secret, [redacted]) != with_secret

    team.sql("UPDATE memory_vectors SET model = 'earlier', vector = '[1,0]'")
    assert corrected in found(ada, "hero image")  # Vectors of another length are not compared.
    wait_until_embedded(team)
    assert found(ada, ABOUT_IMAGES) == [corrected] and found(ada, ABOUT_BILLING) == [long]


def test_a_backup_keeps_the_vectors_or_says_that_they_were_left_out(stores, team, ada, tmp_path):
    remember(ada, BILLING)
    wait_until_embedded(team)
    path = tmp_path / "backup.zip"
    with path.open("wb") as file:
        rows = backups.write_backup(team.operator.server.settings["database_url"], file).rows_of("memory_vectors")
    url = stores.new_database(with_pgvector=True)
    assert not backups.restore(url, path, semantic=None).vectors_left_out
    with (tmp_path / "again.zip").open("wb") as file:
        assert backups.write_backup(url, file).rows_of("memory_vectors") == rows > 0
    assert backups.restore(stores.new_database(), path, semantic=None).vectors_left_out
