"""Usage on a corpus of real Claude Code sessions, against a scan of its files that shares no code with the product."""

import json
from collections import Counter
from datetime import UTC, datetime

from genai_prices import Usage, calc_price

from tests.bench.harness import Endpoint, fresh_server, milliseconds, spread, table
from tests.bench.team import timed_import

COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
}


def replies_in(corpus):
    """Each reply once, in whichever files it is, by the record that states the most output."""
    replies = {}
    for path in sorted(corpus.rglob("*.jsonl")):
        for line in path.read_bytes().splitlines():
            try:
                record = json.loads(line)
            except ValueError:
                continue
            if record.get("type") == "progress":
                record = record["data"].get("message")
            if not isinstance(record, dict) or record.get("type") != "assistant":
                continue
            message = record["message"]
            known = replies.setdefault(message["id"], record)["message"]
            if message["usage"]["output_tokens"] > known["usage"]["output_tokens"]:
                replies[message["id"]] = record
    return replies.values()


def scan(corpus):
    """The totals, with each reply priced by itself by the library's own arithmetic."""
    totals = Counter()
    for record in replies_in(corpus):
        usage = record["message"]["usage"]
        counts = {ours: usage.get(theirs, 0) for ours, theirs in COUNTS.items()}
        if not any(counts.values()):
            continue
        totals.update(counts)
        billed = Usage(
            **counts | {"input_tokens": sum(counts.values()) - counts["output_tokens"]},
            cache_write_1h_tokens=usage.get("cache_creation", {}).get("ephemeral_1h_input_tokens", 0),
        )
        at = datetime.fromisoformat(record["timestamp"]).astimezone(UTC)
        totals["cost"] += float(calc_price(billed, record["message"]["model"], genai_request_timestamp=at).total_price)
    return totals


def compare(person, corpus):
    expected = scan(corpus)
    usage = Endpoint(f"{person.url}/api/usage", person.token)
    total = usage()["total"]
    errors = {name: abs(total[name] - value) / value for name, value in expected.items()}
    rows = [
        [f"`{name}`", f"{round(expected[name], 2):,}", f"{round(total[name], 2):,}", f"{error:.3%}"]
        for name, error in errors.items()
    ]
    table("Usage against a scan of the files", ["Total", "Scan", "Kapacitor", "Difference"], rows)
    times = [[by, spread(milliseconds(lambda by: usage(by=by), [by], rounds=10))] for by in ("day", "member", "model")]
    table("Time of `GET /api/usage`", ["By", "Median / p95, ms"], times)
    assert max(errors.values()) < 0.01


def run(options):
    with fresh_server() as (operator, folder):
        person = operator.team(folder).member("bench")
        timed_import(person, options.corpus)
        compare(person, options.corpus)
