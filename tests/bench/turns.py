"""What one more turn costs in a short session and in one ten times as long, through the real hook."""

import json
import random
import statistics
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import psycopg

from tests.bench.harness import fresh_server, table
from tests.bench.team import cpu_seconds
from tests.release.releases import RELEASES, build_release
from tests.support.people import make_checkout
from tests.support.servers import BIN, wait_for
from tests.support.transcripts import Tool, as_lines, claude_records

_SIZES = {"turns": [(2_000, 0), (20_000, 0)], "subagents": [(50, 30), (50, 300)]}
_TURNS_OF_A_SUBAGENT = 10
_ROUNDS = 3
_WORDS = [f"{start}{end}" for start in ("re", "un", "pre", "de", "sub") for end in ("try", "load", "pack", "mount")]

# A hook detaches a worker. This adopts that orphan, which only Linux can do, and prints the CPU seconds of both.
_RUN_TO_THE_END = """
import contextlib, ctypes, os, resource, subprocess, sys
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
subprocess.run(sys.argv[2:], input=sys.argv[1].encode(), check=True)
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
"""


@dataclass
class Costs:
    client_seconds: list[float] = field(default_factory=list)
    server_seconds: list[float] = field(default_factory=list)
    log_bytes: list[int] = field(default_factory=list)

    def medians(self):
        return [statistics.median(each) for each in (self.client_seconds, self.server_seconds, self.log_bytes)]


class GrowingSession:
    """Each has a member and a home of its own, so that one's hook never sends another's turn."""

    def __init__(self, team, programs, turns, subagents):
        self.person = team.member(f"t{turns}s{subagents}")
        self.program = programs / "kapacitor"
        self.checkout = make_checkout(self.person.home / "shop")
        self.path = self.person.write_transcript(b"")
        self._random = random.Random(turns)
        self._turns_so_far = 0
        self.add_turns(self.path, turns)
        for _ in range(subagents):
            path = self.path.with_suffix("") / "subagents" / f"agent-{uuid.uuid4().hex[:16]}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".meta.json").write_text('{"agentType": "Explore", "description": "Look around"}')
            self.add_turns(path, _TURNS_OF_A_SUBAGENT)
        self.run("import", "--all", "--yes")

    def run(self, *arguments):
        subprocess.run([self.program, *arguments], env=self.person.environment(), check=True, capture_output=True)

    def add_turns(self, path, count):
        """A turn is a prompt and a reply, about 1 kB in all. Every fourth one, and any single one, also edits a file."""
        with path.open("ab") as file:
            for number in range(count):
                self._turns_so_far += 1
                prompt, reply = (" ".join(self._random.choices(_WORDS, k=words)) for words in (15, 50))
                edit = {"file_path": f"{self.checkout}/part{number % 300}.py", "old_string": "a", "new_string": prompt}
                calls = [] if number % 4 else [Tool("Edit", edit)]
                start = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=self._turns_so_far)
                records = claude_records(prompt, *calls, reply, start=start, cwd=str(self.checkout))
                file.writelines(line + b"\n" for line in as_lines(records))

    def start_hook(self):
        """Returns once the turn is acknowledged. The hook's worker goes on looking for a few seconds."""
        spool = self.person.home / ".config" / "kapacitor" / "spool"
        spool.mkdir(parents=True, exist_ok=True)
        untouched = spool.stat().st_mtime_ns
        payload = {
            "hook_event_name": "Stop",
            "session_id": self.path.stem,
            "transcript_path": str(self.path),
            "cwd": str(self.checkout),
        }
        command = [sys.executable, "-c", _RUN_TO_THE_END, json.dumps(payload), self.program, "hook"]
        hook = subprocess.Popen(command, env=self.person.environment(), stdout=subprocess.PIPE)
        wait_for(lambda: spool.stat().st_mtime_ns != untouched and not any(spool.iterdir()), what="the upload")
        return hook

    def is_stored_whole(self):
        stored = self.person.get(f"/uploads/{self.path.stem}")["files"][""]
        return (stored["generation"], stored["offset"]) == (1, self.path.read_bytes().count(b"\n"))


def _one_turn_each(operator, admin, sessions):
    """Yields each session's size, its CPU seconds on the client and on the server, and its log bytes."""

    def log_position():
        return int(admin.execute("SELECT pg_current_wal_insert_lsn() - '0/0'").fetchone()[0])

    started = []
    for size, session in sessions.items():
        session.add_turns(session.path, 1)
        cpu, position = cpu_seconds(operator).sum(), log_position()
        hook = session.start_hook()
        # The server does this within a second. Doing it now charges each turn for its own index entries.
        admin.execute("SELECT gin_clean_pending_list('passages_terms')")
        started.append((size, hook, cpu_seconds(operator).sum() - cpu, log_position() - position))
    for size, hook, server_seconds, log_bytes in started:
        yield size, float(hook.communicate()[0]), server_seconds, log_bytes


def _costs(operator, admin, sessions):
    costs = {size: Costs() for size in sessions}
    list(_one_turn_each(operator, admin, sessions))  # the first turn after an import fills what later ones reuse
    for _ in range(_ROUNDS):
        for size, client_seconds, server_seconds, log_bytes in _one_turn_each(operator, admin, sessions):
            costs[size].client_seconds.append(client_seconds)
            costs[size].server_seconds.append(server_seconds)
            costs[size].log_bytes.append(log_bytes)
    assert all(session.is_stored_whole() for session in sessions.values())
    return costs


def _row(name, case, short, long):
    (client, server, log), (long_client, long_server, long_log) = short.medians(), long.medians()
    return [
        case,
        name,
        f"{client * 1000:.0f} → {long_client * 1000:.0f}",
        f"{server * 1000:.0f} → {long_server * 1000:.0f}",
        f"{(long_client + long_server) / (client + server):.2f}",
        f"{log / 1000:.0f} → {long_log / 1000:.0f}",
        f"{long_log / log:.2f}",
    ]


def rows_of(name, programs):
    with fresh_server(program=programs / "kapacitor-server") as (operator, folder):
        team = operator.team(folder)
        sessions = {size: GrowingSession(team, programs, *size) for pair in _SIZES.values() for size in pair}
        url = operator.stores.as_superuser(operator.server.settings["database_url"])
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute("VACUUM ANALYZE")  # Otherwise autovacuum would write to the log during the turns.
            plain = _costs(operator, admin, sessions)
            for session in sessions.values():
                session.run("ignore", str(session.person.home / "clients"))
            with_exclusion = _costs(operator, admin, sessions)
    return [
        _row(name, f"10 times the {what}{note}", costs[short], costs[long])
        for note, costs in (("", plain), (", with an ignored folder", with_exclusion))
        for what, (short, long) in _SIZES.items()
    ]


def run(options):
    version, commit = list(RELEASES.items())[-1]
    # Most of the time is the hooks' waiting, and each contender has its own databases, so they run side by side.
    with ThreadPoolExecutor() as pool:
        pairs = zip(*pool.map(rows_of, [version, "Working tree"], [build_release(commit).programs, BIN]), strict=True)
    header = ["", "", "Hook and worker, ms", "Server and PostgreSQL, ms", "CPU ratio", "Log, kB", "Log ratio"]
    title = f"One more turn at 2,000 → 20,000 turns and 30 → 300 subagents, median of {_ROUNDS}"
    table(title, header, [row for pair in pairs for row in pair])
