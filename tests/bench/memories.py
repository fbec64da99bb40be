"""How long storing a memory takes, as a repo's memories grow in number."""

import random
import statistics
import time

from kapacitor_server.memory.model import terms_of_memory
from kapacitor_server.memory.store import fingerprint_some_older_memories
from kapacitor_server.sessions.repos import repo_key
from tests.bench.harness import fresh_server

REPO = "acme/shop"
SIZES = (1000, 10_000)
WORDS = [f"word{chr(97 + n % 26)}{chr(97 + n // 26 % 26)}{chr(97 + n // 676)}" for n in range(5000)]
FREQUENCIES = [1 / rank for rank in range(1, len(WORDS) + 1)]
INSERT = """
    INSERT INTO memories (tenant_id, author_id, public_id, kind, content, terms, audience, repo, repo_key, everywhere)
    SELECT tenant_id, id, left(md5(content), 12), 'fact', content, string_to_array(terms, ' '), 'org', %s, %s, false
    FROM members, unnest(%s::text[], %s::text[]) AS given (content, terms)"""
PENDING = "SELECT count(*) FROM memories WHERE fingerprinted_at IS NULL"


def note(chance):
    return " ".join(chance.choices(WORDS, FREQUENCIES, k=30))


async def fingerprint_some(ctx):
    async with ctx.write() as tx:
        await fingerprint_some_older_memories(tx)


def fill(team, notes):
    team.sql(INSERT, [REPO, repo_key(REPO), notes, [" ".join(terms_of_memory(each)) for each in notes]])
    while team.sql(PENDING) != [(0,)]:
        team.do(fingerprint_some)


def median_milliseconds(person, notes):
    """Also says how many of the notes were taken for duplicates."""
    times, duplicates = [], 0
    for content in notes:
        start = time.perf_counter()
        stored = person.api("POST", "/memories", {"content": content, "repo": REPO})
        times.append(1000 * (time.perf_counter() - start))
        duplicates += "near_duplicate" in stored
    return statistics.median(times), duplicates


def run(options):
    chance = random.Random(options.seed)
    print("\n| Memories | Storing one, p50 | Near-duplicates noticed |\n|---|---|---|")
    with fresh_server() as (operator, folder):
        for size in SIZES:
            team = operator.team(folder)
            person = team.member("ada")
            notes = [note(chance) for _ in range(size)]
            fill(team, notes)
            milliseconds, _ = median_milliseconds(person, [note(chance) for _ in range(40)])
            _, noticed = median_milliseconds(person, [f"{each} and three more words" for each in notes[:40]])
            print(f"| {size:,} | {milliseconds:.0f} ms | {noticed} of 40 |")
