"""The home page's dates, chart and controls, and the marks on a hit. None of these needs a browser."""

import html
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from markupsafe import Markup

from kapacitor.contract.times import parse_time
from kapacitor_server.web.marking import with_marks
from kapacitor_server.web.tool_text import tool_text
from tests.support.transcripts import claude_records


def upload_at(person, prompt, start, end=None):
    records = claude_records(prompt, "done", start=datetime.fromisoformat(start))
    if end:
        records[-1]["timestamp"] = end
    return person.upload(records=records)


def titles(page):
    return set(re.findall(r'class="title">([^<]+)', page.text))


def bars(page):
    return {label: int(count) for label, count in re.findall(r"<title>([-\d to]+): (\d+)</title>", page.text)}


def test_dates_are_those_of_the_browsers_zone(ada):
    upload_at(ada, "evening puffin", "2026-03-02T03:00Z")
    upload_at(ada, "morning puffin", "2026-03-02T17:00Z")
    day = {"since": "2026-03-01", "until": "2026-03-01"}
    assert titles(ada.browser.get("/", **day)) == set()
    ada.browser.http.cookies.set("kapacitor_zone", "America/Los_Angeles")
    for path, query in (("/", {}), ("/", {"q": "puffin"}), ("/repos/acme/shop", {})):
        assert titles(ada.browser.get(path, **day, **query)) == {"Evening puffin"}
    assert bars(ada.browser.get("/", since="2026-03-01", until="2026-03-02")) == {"2026-03-01": 1, "2026-03-02": 1}


def test_a_day_ends_after_an_hour_that_comes_twice():
    end = parse_time("2026-04-04", end_of_day=True, zone=ZoneInfo("America/Santiago"))
    assert end == datetime(2026, 4, 5, 3, 59, 59, 999_999, UTC)


def test_the_bars_cover_the_range_and_add_up_to_the_caption(ada):
    for start in ("2019-06-01", "2025-01-15", "2025-12-31", "2026-03-01"):
        upload_at(ada, "short", f"{start}T12:00Z")
    upload_at(ada, "goes on for months", "2026-02-27T12:00Z", end="2026-06-01T12:00Z")
    ada.browser.http.cookies.set("kapacitor_zone", "Asia/Calcutta")
    for since, until, period, total in [
        ("", "", "month", 5),
        ("2026-03-01", "2026-03-01", "day", 2),
        ("2026-02-01", "2026-02-28", "day", 1),
        ("2025-01-01", "2026-03-04", "week", 4),
        ("", "2025-06-01", "month", 2),
        ("2010-05-05", "", "year", 5),
        ("0001-01-01", "9999-12-31", "109 years", 5),
    ]:
        page = ada.browser.get("/", since=since, until=until)
        drawn = bars(page)
        assert sum(drawn.values()) == len(re.findall('class="row"', page.text)) == total
        assert f"<strong>{total} session" in page.text and f"Per {period}," in page.text
        assert min(drawn).startswith(since) and max(drawn).endswith(until)


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("repo=Gone/Away", '<option value="gone/away" selected>'),
        ("provider=Claude", '<option value="claude" selected>'),
        ("whose=shared&whose=mine", 'value="mine" checked'),
        ("since=2w", 'type="text" name="since" value="2w"'),
        ("q=a&exact=1", 'name="exact" value="true" checked'),
        ("q=a&include=thinking,tool_output", 'value="thinking" checked'),
        ("q=a&speaker=system", '<option value="system" selected>'),
        ("q=a&exclude=kafka", 'name="exclude" value="kafka" checked'),
        ("query=puffin", 'name="q" value="puffin"'),
        ("speaker=user", "Some filters apply only to a search"),
        ("since=2026-03-02&until=2026-03-01", "The From date is after the To date"),
        ("provider=other", '<option value="other" selected>'),
        ("offset=5000", "The list ends before this page"),
        ("repo=acme/checkout-svc&since=2001-01-01", 'href="/sharing?repo=acme%2Fcheckout-svc&amp;since=2001-01-01"'),
    ],
)
def test_the_page_shows_every_filter_in_its_address(samples, query, shown):
    assert shown in samples.browser.get(f"/?{query}").text


def test_a_hit_beyond_the_cut_of_a_very_long_turn_is_shown(ada):
    ada.upload(
        "go", "One puffin.\n" + "Nothing to see here.\n" * 4000 + "The puffin <b>burrows</b>.\n" + "More.\n" * 9000
    )
    address = re.search(r'class="row" href="([^"]+)', ada.browser.get("/", q="puffin burrow").text)[1]
    page = ada.browser.get(html.unescape(address)).text
    assert 'The <mark class="hit">puffin</mark> &lt;b&gt;<mark>burrows</mark>' in page
    start = re.search(r'href="([^"]+)">Show the start', page)[1]
    assert "One puffin." in ada.browser.get(html.unescape(start)).text.partition('id="e1"')[2]


def test_marks_cross_tags_and_leave_the_html_alone():
    rendered = Markup('<a href="/amp">dead</a> <em>letter</em> &amp; amp, ramp')
    assert with_marks(rendered, ["dead letter", "amp", "(", "href"]) == (
        '<a href="/amp"><mark class="hit">dead</mark></a><mark class="hit"> </mark>'
        '<em><mark class="hit">letter</mark></em> &amp; <mark>amp</mark>, ramp'
    )


def test_a_long_diff_keeps_its_colours():
    shown = tool_text("- in the message\ndiff --git a/x b/x\n" + "-<old>\n+new\n" * 2000, False, False)
    assert shown.count('<span class="gd">-&lt;old&gt;</span>') == shown.count('class="gi"') == 2000
    assert shown.startswith("- in the message\n")
