"""A line keeps its hash through a formatter, and a plain one has none."""

from kapacitor.contract.lines import NO_HASH, changed_hashes, line_hash


def test_layout_quotes_and_final_punctuation_do_not_change_a_hash():
    forms = ["send('order', delay)", '\t\tsend("order",delay);\r', "\ufeff  send( 'order', delay ),"]
    assert {line_hash(form) for form in forms} == {4238166598}  # hashes are stored, so this must never change
    assert line_hash("send('order', delays)") != line_hash(forms[0])


def test_a_plain_line_and_one_that_only_moved_have_no_hash():
    assert line_hash("    } else {") == line_hash("") == line_hash("-" * 100_000) == NO_HASH
    added, removed = changed_hashes(["    retry_later(order)", "log_failure(order)"], ["retry_later(order)"])
    assert (added, removed) == ([NO_HASH, line_hash("log_failure(order)")], [NO_HASH])
