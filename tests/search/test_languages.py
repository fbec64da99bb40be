import pytest

from kapacitor_server.operations.reindexing import reindex_tenant

INFLECTED = {
    "Сколько новых деталей лежит на складах": ["деталь", "склад", "новый", "склада*"],
    "Ο έλεγχος των πελατών απέτυχε": ["πελάτης"],
    "وجدنا الخطأ في الكِتَاب": ["كتاب"],
    "सभी किताबों की सूची": ["किताबें"],
    "புதிய புத்தகங்கள் வந்தன": ["புத்தகம்"],
    "Նոր քաղաքներ ավելացան": ["քաղաք"],
    "בדקנו תשלומים חדשים": ["תשלום"],
}
UNSPACED = {
    "ระบบชำระเงินล่มเมื่อคืนนี้": "ชำระเงิน",
    "ຂ້ອຍຮຽນພາສາລາວທຸກມື້": "ພາສາ",
    "ខ្ញុំរៀនភាសាខ្មែររាល់ថ្ងៃ": "ខ្មែរ",
    "ကျွန်တော်မြန်မာစာသင်နေတယ်": "မြန်မာ",
    "ང་བོད་སྐད་སློབ་ཀྱི་ཡོད།": "སྐད",
    "支付系统昨晚崩溃了": "系统",
}


def test_a_word_finds_its_other_forms_in_each_script_that_has_a_stemmer(ada):
    sessions = {text: ada.upload(text, "ok") for text in INFLECTED}
    for text, queries in INFLECTED.items():
        for query in queries:
            answer = ada.search(query)
            assert [hit["session_id"] for hit in answer["hits"]] == [sessions[text]], query
            assert "**" in answer["hits"][0]["snippet"]
            assert "in place of" not in str(answer["coverage"]["notes"]), query
    assert ada.found('"новых деталей"') and ada.found("деталей", exact=True)
    assert not ada.found('"новая деталь"') and not ada.found("деталь", exact=True)


def test_a_word_is_found_inside_a_sentence_without_spaces(ada):
    sessions = {text: ada.upload(text, "walnut") for text in UNSPACED}
    for text, word in UNSPACED.items():
        for query in (word, f'"{word}"', f"{word}*"):
            (hit,) = ada.search(query)["hits"]
            assert hit["session_id"] == sessions[text] and f"**{word}**" in hit["snippet"], query
        assert set(ada.found(f"walnut -{word}")) == set(sessions.values()) - {sessions[text]}
    assert not ada.found("ฐานข้อมูล") and not ada.found('"เงินชำระ"')


@pytest.mark.parametrize(
    ("text", "old_term", "other_query"), [("деталей", "деталеи", "деталь"), ("ระบบล่ม", "ระบบล่ม", "ระบบ")]
)
def test_an_index_of_whole_words_still_answers_until_a_reindex_adds_the_other_forms(
    team, ada, text, old_term, other_query
):
    session = ada.upload(text, "walnut")
    ((lexeme,),) = team.sql(
        "SELECT DISTINCT lexeme FROM passages, unnest(tsvector_to_array(tsv)) lexeme WHERE lexeme LIKE '%walnut'"
    )
    old_lexeme = lexeme.replace("walnut", old_term)
    team.sql("UPDATE passages SET tsv = %s::tsvector", [f"{old_lexeme}:1"])
    assert ada.found(text) == [session] and not ada.found(other_query, exact=True)
    team.do(reindex_tenant)
    assert ada.found(text) == ada.found(other_query) == [session]
