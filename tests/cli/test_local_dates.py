import os
from datetime import UTC, datetime

from tests.support.transcripts import claude_records

SYDNEY = "AEST-10AEDT,M10.1.0,M4.1.0/3"


def test_dates_are_read_and_printed_in_the_local_zone(ada):
    def upload(*utc):
        return ada.upload(records=claude_records("prune the quince", "ok", start=datetime(*utc, tzinfo=UTC)))

    just_after_midnight = upload(2026, 1, 31, 13, 30)
    upload(2026, 1, 31, 12, 30)
    upload(2026, 2, 1, 13, 30)
    one_day = ("--all", "--since", "2026-02-01", "--until", "2026-02-01")

    shown = ada.cli("find", "quince", *one_day, TZ=SYDNEY).stdout
    assert just_after_midnight in shown and "2026-02-01 00:30" in shown and "Searched 1 session " in shown
    assert "Since: 2026-02-01 00:00." in shown and "Until: 2026-02-01 23:59." in shown
    with_offset = ada.cli("turns", "quince", "--all", "--ids", "--since", "2026-01-31T13:00Z", TZ=SYDNEY)
    assert len(with_offset.stdout.split()) == 2
    assert ada.found("quince", since="2026-02-01", until="2026-02-01") != [just_after_midnight]
    months = ada.cli("when", "quince", "--all", TZ=SYDNEY).stdout
    assert "1 turn in 1 session\n2026-02" in months and "2 turns in 2 sessions" in months


def test_import_reads_its_date_in_the_local_zone(ada):
    for word, hour in (("before", 12), ("after", 14)):
        time = datetime(2026, 1, 31, hour, tzinfo=UTC)
        path = ada.write_transcript(claude_records(f"quince {word}", "ok", start=time))
        os.utime(path, (time.timestamp(), time.timestamp()))
    ada.cli("import", "--all", "--yes", "--since", "2026-02-01", "--assign-repo", "acme/shop", TZ=SYDNEY)
    assert [hit["snippet"] for hit in ada.search("quince")["hits"]] == ["**quince** after"]
