"""A slow link, a proxy's size limit, and a database connection that dies without a word."""

import base64
import json
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.faults.cluster import cluster, stored_texts
from tests.support.daemons import Postgres
from tests.support.links import Link, Proxy
from tests.support.people import Person
from tests.support.servers import wait_for
from tests.support.transcripts import as_lines, claude_records


def _incompressible_turns(rng, count):
    return [" ".join(rng.randbytes(4).hex() for _ in range(2000)) for _ in range(count)]


def _end_turn(person, path):
    payload = {"session_id": path.stem, "transcript_path": str(path), "cwd": "/", "hook_event_name": "Stop"}
    person.cli("hook", stdin=json.dumps(payload))


def _seconds_until_stored(running, path, turns, started):
    def is_stored():
        time.sleep(0.5)
        return len(stored_texts(running.team).get(path.stem, [])) >= turns

    wait_for(is_stored, 600, "the session")
    assert len(stored_texts(running.team)[path.stem]) == turns, "a batch is doubled"
    return time.monotonic() - started


def slow_link(options):
    rng = random.Random(options.seed)
    with cluster() as running, Link(running.servers[0].port, bytes_per_second=30_000) as link:
        direct = running.team.member("remote")
        person = Person(link.url, direct.token, "remote", direct.home)
        large = person.write_transcript(claude_records(*_incompressible_turns(rng, 240)))
        small = person.write_transcript(claude_records("a short question", "a short answer"))
        started = time.monotonic()
        _end_turn(person, large)
        _end_turn(person, small)
        small_seconds = _seconds_until_stored(running, small, 2, started)
        large_seconds = _seconds_until_stored(running, large, 240, started)
        person.cli("sync")
        size = large.stat().st_size / 1e6
    return (
        f"At 240 kbit/s, {size:.1f} MB arrived in {large_seconds:.0f} s, and a later session in {small_seconds:.0f} s."
    )


def proxy_limit(options):
    rng = random.Random(options.seed)
    refusals = []
    with cluster() as running:
        for number, refusal in enumerate(("html", "json", "hang up")):
            with Proxy(running.servers[0].port, limit=2**20, refusal=refusal) as proxy:
                direct = running.team.member(f"proxied{number}")
                person = Person(proxy.url, direct.token, direct.username, direct.home)
                paths = [_session_with_screenshots(person, rng) for _ in range(2)]
                _end_turn(person, paths[0])
                _seconds_until_stored(running, paths[0], 300, time.monotonic())
                person.cli("import", "--all", "--yes")
                _seconds_until_stored(running, paths[1], 300, time.monotonic())
                assert proxy.refusals
                refusals.append(f"{refusal}: {proxy.refusals}")
    return f"Behind a 1 MB limit, all 300 turns of 6 sessions arrived, by hook and import. Refusals: {', '.join(refusals)}."


def _session_with_screenshots(person, rng):
    records = claude_records(*_incompressible_turns(rng, 300))
    for record in records[101::100]:
        data = base64.b64encode(rng.randbytes(1_500_000)).decode()
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        record["message"]["content"].append(image)
    records[50]["message"]["content"] = " ".join(_incompressible_turns(rng, 150))  # no batch can hold this line
    return person.write_transcript(records)


def dead_connection(options):
    links = []

    def behind_a_link(stack, folder):
        postgres = stack.enter_context(Postgres(folder / "postgres"))
        links.append(stack.enter_context(Link(postgres.port)))
        return postgres, postgres.url.replace(str(postgres.port), str(links[0].port))

    def upload(person, session, lines):
        """Retries as the CLI does. Returns the seconds from the fault."""
        while (status := person.send_lines(session, lines).status_code) != 200:
            assert status == 503 and time.monotonic() - started < 120
            time.sleep(1)
        return time.monotonic() - started

    with cluster(behind_a_link) as running, ThreadPoolExecutor(10) as pool:
        (ada, _), (bob, _) = running.member("ada"), running.member("bob")
        session, lines = str(uuid.uuid4()), as_lines(claude_records("a zanzibarquail", "noted"))
        ada.upload("this prepares the statements")
        ada.http.timeout = 120
        links[0].dies_at = b"zanzibarquail"
        started = time.monotonic()
        stuck = pool.submit(upload, ada, session, lines)
        assert links[0].died.wait(30)
        own = [pool.submit(upload, ada, session, lines) for _ in range(4)]
        own += [pool.submit(upload, ada, uuid.uuid4(), as_lines(claude_records("another"))) for _ in range(4)]
        teammates = []
        while not all(future.done() for future in own):
            asked = time.monotonic()
            bob.upload("a teammate's turn")
            teammates.append(time.monotonic() - asked)
            time.sleep(0.2)
        own_seconds = max(future.result() for future in own)
        stuck_seconds = stuck.result()
        assert own_seconds < 40 and max(teammates) < 4, (own_seconds, max(teammates))
        assert stored_texts(running.team)[session] == ["a zanzibarquail", "noted"]
    return (
        f"The member's 8 other uploads were stored within {own_seconds:.0f} s, and the stuck one answered in "
        f"{stuck_seconds:.0f} s. The slowest of a teammate's {len(teammates)} took {max(teammates):.1f} s."
    )
