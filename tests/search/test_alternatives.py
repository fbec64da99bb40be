"""Other wordings, written notes and weak results, by keyword."""

VAGUE = "customers paid for the same thing again"


def test_alternatives_find_what_the_question_misses_and_agreement_ranks_first(ada):
    both = ada.upload("Add an idempotency key", "The webhook retry no longer charges twice.")
    one = ada.upload("Log each webhook", "Done.")
    ada.upload("Rename the helper", "Done.")
    assert ada.found(VAGUE) == []
    answer = ada.search(VAGUE, alternatives=["idempotency key", "webhook retry", "zzyzx"])
    assert [hit["session_id"] for hit in answer["hits"]] == [both, one]
    assert "**" in answer["hits"][0]["snippet"] and "weak" not in answer["coverage"]
    turns = ada.get("/sessions/turns", q=VAGUE, alternatives=["idempotency", "retry"])["hits"]
    assert {(hit["session_id"], hit["hit_event_index"]) for hit in turns} == {(both, 0), (both, 1)}


def test_the_querys_exclusions_bind_every_wording_and_a_phrase_only_its_own(ada):
    phrase = ada.upload("Drain the dead letter queue", "Done.")
    short = ada.upload("Drain the DLQ", "Done.")
    kafka = ada.upload("Drain the DLQ in Kafka", "Done.")
    ada.upload("The letter was dead on arrival", "Done.")
    assert set(ada.found('"dead letter"', alternatives=["DLQ"])) == {phrase, short, kafka}
    assert set(ada.found("DLQ -kafka", alternatives=['"dead letter"', "drain queue"])) == {phrase, short}


def test_pages_of_a_fused_ranking_stay_in_step(ada):
    for number in range(30):
        ada.upload(f"cache {'miss ' * (number % 7)}", f"eviction {'policy ' * (number % 5)} {number}")
    alternatives = ["eviction policy", "miss"]
    whole = ada.found("cache", alternatives=alternatives, limit=30)
    pages = [ada.found("cache", alternatives=alternatives, limit=7, offset=start) for start in range(0, 30, 7)]
    assert [session for page in pages for session in page] == whole and len(set(whole)) == 30


def test_a_hit_that_holds_a_stray_word_is_weak_and_one_that_holds_the_question_is_not(ada):
    ada.upload("Why is the nightly export slow?", "The export lacked an index on created_at.")
    ada.upload("Rename the helper", "Done.")
    weak = ada.search("slow checkout animation stutters on tablets")
    assert weak["hits"] and weak["coverage"]["weak"]
    assert any("alternatives" in note for note in weak["coverage"]["notes"])
    for query in ("why is the nightly export slow", "index", '"lacked an index" tablets animation stutters'):
        assert "weak" not in ada.search(query)["coverage"], query


def test_a_topic_is_found_outranks_a_passing_mention_and_goes_when_it_is_replaced(ada, bob):
    passing = ada.upload("Tidy the signup form", "Done. The signup button is blue, and the avatars are round.")
    noted = ada.upload("Patch resize_png", "Patched.")
    path = f"/sessions/{noted}/summary"
    ada.api("PUT", path, {"summary_text": "Resizing was fixed.", "topics": ["Avatars came out blurry"]})
    assert ada.found("avatars") == [noted, passing]
    assert "**Avatars**" in ada.search("avatars")["hits"][0]["snippet"]
    assert ada.found('"came out blurry"') == [noted] and bob.found("avatars") == []
    ada.api("PUT", path, {"summary_text": "Resizing was fixed."})
    assert ada.found("avatars") == [passing]


def test_alternatives_find_nothing_where_there_is_no_session(ada):
    for route in ("search", "turns"):
        assert ada.get(f"/sessions/{route}", q="curl", alternatives=["docker"])["hits"] == []


def test_a_common_word_among_the_alternatives_vouches_for_no_session_or_turn(ada):
    for number in range(6):
        ada.upload(f"Run test {number}", "The test passes.")
    for route in ("search", "turns"):
        assert ada.get(f"/sessions/{route}", q="chocolate cake", alternatives=["test"])["coverage"]["weak"]
        assert "weak" not in ada.get(f"/sessions/{route}", q="test", alternatives=["chocolate cake"])["coverage"]
