"""Redis down, a full disk and an exhausted pool."""

import signal
import subprocess
import time
from contextlib import suppress

import psycopg

from tests.faults.cluster import Traffic, cluster, repeating
from tests.support.daemons import Postgres
from tests.support.servers import wait_for


def redis_down(options):
    with cluster() as running:
        traffic, valkey = Traffic(running, options.seed), running.valkey

        def guess():
            """By a new member each time, so that the limit on guesses is never the reason."""
            guesser = running.team.member(f"guesser{time.monotonic_ns()}")
            return guesser.browser.get("/device", user_code="BCDF-GHJK").status_code

        with repeating(*traffic.clients):
            for fail, mend in (
                (valkey.kill, valkey.start),
                (lambda: valkey.signal_all(signal.SIGSTOP), lambda: valkey.signal_all(signal.SIGCONT)),
            ):
                fail()
                time.sleep(4)
                assert guess() == 503
                mend()
                wait_for(lambda: guess() == 410, 10, "device codes to work again")
        assert set(traffic.statuses) == {200}, traffic.statuses
        traffic.verify()
    return f"Killed, then frozen: {traffic.statuses[200]} of {traffic.statuses.total()} requests succeeded; guesses got 503."


def disk_full(options):
    outcomes = []
    for room_for_log in (True, False):

        def on_tmpfs(stack, folder, room_for_log=room_for_log):
            (disk := folder / "disk").mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m,mode=755", "tmpfs", disk], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", disk])
            postgres = Postgres(disk / "postgres")
            postgres.log = folder / "postgres.log"
            if room_for_log:  # the write-ahead log on a disk of its own
                subprocess.run(["mv", postgres.folder / "pg_wal", folder / "wal"], check=True)
                (postgres.folder / "pg_wal").symlink_to(folder / "wal")
            return stack.enter_context(postgres), postgres.url

        with cluster(on_tmpfs) as running:
            traffic, ballast = Traffic(running, options.seed), running.folder / "disk" / "ballast"
            with repeating(*traffic.clients):
                time.sleep(2)
                with suppress(OSError), ballast.open("wb", buffering=0) as file:
                    while True:
                        file.write(bytes(1 << 20))
                if not room_for_log:  # PostgreSQL stops altogether when it cannot write that log
                    with suppress(psycopg.Error):
                        for _ in range(3):
                            running.postgres.admin("SELECT pg_logical_emit_message(true, 'x', ''), pg_switch_wal()")
                wait_for(lambda traffic=traffic: traffic.statuses[503] > 50)
                ballast.unlink()
                running.postgres.start()  # as its supervisor would, if it has stopped
                seconds = traffic.seconds_until_served()
            outcomes.append(
                f"{'Tables' if room_for_log else 'Tables and log'} full: {traffic.statuses[503]} refusals, the slowest "
                f"{traffic.slowest_refusal:.2f} s; {traffic.verify()}; served {seconds:.1f} s after there was room."
            )
    return " ".join(outcomes)


def pool_exhausted(options):
    with cluster(pool_size=4) as running:
        traffic = Traffic(running, options.seed)

        def read_a_session():
            """Searches and uploads wait at gates, and leave connections free. This takes them all."""
            traffic.people[0].http.get("/api/sessions/unknown-session/summary")
            time.sleep(0.1)

        with repeating(*traffic.clients * 5, *[read_a_session] * 6):
            time.sleep(2)
            with psycopg.connect(running.postgres.url) as blocker:
                blocker.execute("LOCK TABLE sessions")
                wait_for(lambda: traffic.statuses[503] > 20)
                started = time.monotonic()
                assert traffic.people[0].http.get("/api/me").status_code == 503
                refusal = time.monotonic() - started
            seconds = traffic.seconds_until_served()
        return f"A locked table held every connection: 503 in {refusal:.1f} s; {traffic.verify()}; served after {seconds:.1f} s."
