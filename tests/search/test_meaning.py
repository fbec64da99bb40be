"""Search by meaning, with the real model and pgvector."""

import uuid

import pytest

from tests.support.people import Operator
from tests.support.servers import Server, wait_for
from tests.support.transcripts import as_lines, claude_records

pytestmark = pytest.mark.xdist_group("meaning")  # so that only one process loads the model

DECISION = (
    "Customers were billed twice, so each payment now carries an idempotency key that is derived from the order number."
)
IMAGES = "The landing page now loads its hero image lazily, which took about a second off the first paint on phones."
QUESTION = "duplicate credit card charges"
VECTORS = "SELECT session_id FROM embeddings UNION ALL SELECT session_id FROM session_vectors"


@pytest.fixture
def team(operator_with_meaning, tmp_path):
    return operator_with_meaning.team(tmp_path)


def embedded(*people):
    wait_for(lambda: not any(person.get("/status")["embeddings_pending"] for person in people))


def test_meaning_finds_a_paraphrase_and_only_among_what_the_caller_sees(operator_with_meaning, team, tmp_path):
    ada, bob, stranger = team.member("ada"), team.member("bob"), operator_with_meaning.team(tmp_path).member("ada")
    session = ada.upload("hm", DECISION, visibility="org")
    other = bob.upload("hm", IMAGES)
    embedded(bob)
    assert bob.found(QUESTION, mode="keyword") == [] and bob.found(QUESTION, mode="meaning") == [session]
    answer = bob.search(f"{QUESTION} paint")
    assert [hit["session_id"] for hit in answer["hits"]] == [session, other] and answer["coverage"]["mode"] == "both"
    assert bob.found(f"{QUESTION} -idempotency") == stranger.found(QUESTION) == bob.found("xqzvbnwrt") == []
    assert bob.found(f'{QUESTION} "first paint"') == [other] and bob.found("-idempotency") == []
    assert bob.found("DuplicateCreditCardCharges") == [] != bob.found("DuplicateCreditCardCharges", mode="meaning")
    for speaker, index in (("user", 0), ("assistant", 1)):
        (hit,) = bob.get("/sessions/turns", q=QUESTION, speaker=speaker)["hits"]
        assert (hit["speaker"], hit["hit_event_index"]) == (speaker, index)
    assert bob.found(QUESTION, speaker="tool_call") == []
    ada.api("PUT", f"/sessions/{session}/hidden", {"hidden": True})
    assert bob.found(QUESTION) == [] and ada.search(QUESTION)["hits"][0]["hit_event_index"] == 1
    ada.api("DELETE", f"/sessions/{session}")
    assert len(set(team.sql(VECTORS))) == 1


def test_invisible_sessions_change_no_answer_in_any_mode(team):
    ada, bob = team.member("ada"), team.member("bob")
    for reply in (DECISION, IMAGES, *(f"The payment page shows order number {number} now." for number in range(5))):
        session = ada.upload("Look at the payment page", reply)
    ada.api("PUT", f"/sessions/{session}/summary", {"summary_text": "Orders are listed.", "topics": ["Payment list"]})
    embedded(ada)

    def answers():
        return [
            ada.get(f"/sessions/{route}", q=query, mode=mode, alternatives=alternatives)
            for route in ("search", "turns")
            for query in (QUESTION, "payment was taken twice")
            for mode in ("keyword", "meaning", "both")
            for alternatives in ([], ["idempotency key", "order"])
        ]

    before = answers()
    for number in range(3):
        private = bob.upload(f"{QUESTION} {number}", "The payment was taken twice, for want of an idempotency key.")
        bob.api("PUT", f"/sessions/{private}/summary", {"summary_text": QUESTION, "topics": ["Payment taken twice"]})
    assert answers() == before
    embedded(bob)
    assert answers() == before and len(bob.found(QUESTION, mode="meaning")) == 3


def test_a_topic_is_found_by_meaning_until_it_is_replaced(team):
    ada = team.member("ada")
    session = ada.upload("Patch handler_v2 in the usual way, please", "Patched.")
    for topics, expected in ((["Shoppers were billed twice for one purchase"], [session]), ([], [])):
        ada.api("PUT", f"/sessions/{session}/summary", {"summary_text": "A handler was patched.", "topics": topics})
        embedded(ada)
        assert ada.found(QUESTION) == expected


def test_a_session_that_arrives_in_parts_gets_the_vectors_of_one_that_arrives_whole(team):
    ada = team.member("ada")
    records = claude_records("Why were customers charged again?", DECISION * 2, "go on", IMAGES)
    del records[2]  # The second reply then continues the first turn.
    lines = as_lines(records)
    ada.upload(records=records)
    in_parts = uuid.uuid4()
    bob = team.member("bob")
    for start, end in ((0, 2), (2, 3)):
        assert bob.send_lines(in_parts, lines[start:end], after=lines[:start]).is_success
        embedded(ada, bob)
    stored = team.sql("SELECT event_index, piece, vector::text FROM embeddings ORDER BY session_id, event_index")
    assert stored[:2] == stored[2:] and [row[:2] for row in stored[:2]] == [(1, 1), (2, 0)]


def test_the_vectors_of_an_earlier_release_or_another_model_are_replaced_in_the_background(team):
    ada = team.member("ada")
    session = ada.upload("hm", DECISION)
    embedded(ada)
    vectors = team.sql("SELECT event_index, vector::text FROM embeddings")
    team.sql(
        """WITH turns AS (UPDATE embeddings SET vector = '[1,0]', piece = 3),
                progress AS (UPDATE embedding_progress SET model = 'Xenova/all-MiniLM-L6-v2'),
                digests AS (UPDATE session_vectors SET vector = '[1,0]', text_hash = 'other')
           UPDATE session_vector_progress SET model = 'other' RETURNING 1"""
    )
    assert ada.found("idempotency") == [session]
    embedded(ada)
    assert team.sql("SELECT event_index, vector::text FROM embeddings") == vectors and ada.found(QUESTION) == [session]


def test_a_rewritten_session_is_at_once_not_found_by_what_it_used_to_say(team):
    ada = team.member("ada")
    session = ada.upload("hm", DECISION)
    embedded(ada)
    assert ada.found(QUESTION) == [session]
    ada.upload("hm", IMAGES, session_id=session, replaces=1)
    assert ada.texts(session) == ["hm", IMAGES] and ada.found(QUESTION) == []


def test_without_it_the_mode_is_refused_with_the_way_to_turn_it_on(operator, tmp_path):
    ada = operator.team(tmp_path).member("ada")
    assert "KAPACITOR_SEMANTIC" in ada.http.get("/api/sessions/search?q=x&mode=meaning").json()["message"]


def test_embeddings_survive_a_restore_and_not_a_redaction(stores, tmp_path):
    settings = {"redis_url": stores.redis_url, "semantic": "on", "semantic_model": "Xenova/all-MiniLM-L6-v2"}
    source, target = (
        Server(tmp_path, database_url=stores.new_database(with_pgvector=True), **settings) for _ in range(2)
    )
    with source, Operator.of(source) as operator:
        team = operator.team(tmp_path)
        ada = team.member("ada")
        session = ada.upload("hm", DECISION)
        embedded(ada)
        vectors = team.sql("SELECT vector::text FROM embeddings UNION ALL SELECT vector::text FROM session_vectors")
        assert len(vectors) == 2 and ada.found(QUESTION) == [session]
    source.command("backup", tmp_path / "backup.zip")
    assert target.command("restore", tmp_path / "backup.zip").returncode == 0
    operator.server = target
    assert team.sql("SELECT vector::text FROM embeddings UNION ALL SELECT vector::text FROM session_vectors") == vectors
    assert target.command("redact", "--value", stdin="idempotency").stdout
    assert team.sql(f"{VECTORS} UNION ALL SELECT 1 FROM embedding_progress") == []
