"""Search of the large tenant through HTTP, with the latest release serving the same database."""

import json
import statistics
from contextlib import ExitStack

from tests.bench.harness import p95, spread, table
from tests.bench.large.loading import MANIFEST, SHARED_BUFFERS, load
from tests.bench.large.queries import Sample
from tests.bench.large.serving import (
    Asker,
    all_of,
    installation,
    megabytes,
    print_cut_short,
    print_sameness,
    times_by_kind,
    verdict,
)
from tests.bench.large.sessions import repo_name
from tests.bench.team import latency_rows
from tests.release.releases import RELEASES, build_release
from tests.support.servers import scratch_dir

RELEASE, _COMMIT = list(RELEASES.items())[-1]
KEYWORD, MEANING = "By keyword", "With meaning"
_MOST_MEGABYTES = 600

_SIZES = """
    SELECT count(*), sum(event_count), pg_database_size(current_database()),
           (SELECT count(*) FROM passages WHERE tenant_id = %(tenant)s AND id & 3 = 0),
           (SELECT sum(text_bytes) FROM sources WHERE tenant_id = %(tenant)s), pg_total_relation_size('packed_blocks')
    FROM sessions WHERE tenant_id = %(tenant)s"""


def run(options):
    with ExitStack() as stack:
        folder = options.keep.resolve() if options.keep else stack.enter_context(scratch_dir())
        loaded = _loaded(folder, options)
        stores, token = stack.enter_context(installation(folder)), loaded["token"]
        sample = Sample(stores.admin, loaded["tenant_id"])
        queries, warm_up = sample.queries(options.seed), sample.queries(-options.seed - 1, of_a_kind=2)["mix"]
        (folder / "queries.json").write_text(json.dumps(queries, indent=1))

        packing = {"packed_from_events": min(loaded["events"], 100_000)}
        servers = {KEYWORD: stack.enter_context(stores.server(**packing))}
        seconds = stores.wait_until_packed(loaded["tenant_id"])
        _describe(stores.admin, loaded, seconds)
        if loaded["with_meaning"] and not options.no_meaning:
            servers[MEANING] = stack.enter_context(stores.server(semantic="on", **packing))
            stores.wait_for_meaning(servers[MEANING], token, loaded["tenant_id"])
        # This also brings into memory what the release will read, while the measured servers have yet to see a query.
        with stores.server(packed_index="off") as server:
            unpacked = Asker(server, token)
            times_by_kind({"unpacked": unpacked}, queries["mix"] | queries["exclusions"])
        # The release searches by keyword only. With meaning on, it would replace the vectors by its own kind.
        release = stores.server(program=build_release(_COMMIT).programs / "kapacitor-server")
        servers = {RELEASE: stack.enter_context(release)} | servers

        def askers(token=token, **arguments):
            return {name: Asker(server, token, **arguments) for name, server in servers.items()}

        everywhere, in_one_repo, neighbours = askers(), askers(repo=repo_name(3)), askers(loaded["neighbours_token"])
        for each in (everywhere, in_one_repo, neighbours):
            times_by_kind(each, warm_up)
        times = _measure("All repos", everywhere, queries["mix"])
        _measure("One repo", in_one_repo, queries["mix"])
        _measure("Exclusions, all repos", everywhere, queries["exclusions"])
        _measure("`when`, all repos", askers(route="when"), queries["when"])
        beside = times_by_kind(neighbours, queries["mix"])
        table(
            "The small tenant beside it, p50 / p95 ms",
            list(beside),
            [[spread(all_of(each)) for each in beside.values()]],
        )
        memory = {name: megabytes(server) for name, server in servers.items()}
    rows = [[name, f"{worker:.0f}", f"{helpers:.0f}"] for name, (worker, helpers) in memory.items()]
    table("Resident memory at the end, MB", ["", "The worker", "Its helper processes"], rows)
    table("Targets", ["Measure", "Result", "Target", ""], _targets(times, memory))
    print_sameness(everywhere[KEYWORD], unpacked)


def _loaded(folder, options):
    if not (folder / MANIFEST).exists():
        if folder.exists() and any(folder.iterdir()):
            raise SystemExit(
                f"{folder} is not empty, and holds no finished load. Remove it, or keep the data elsewhere."
            )
        load(folder, options.events, options.seed, with_meaning=not options.no_meaning)
    loaded = json.loads((folder / MANIFEST).read_text())
    if loaded["events"] != options.events:
        raise SystemExit(
            f"{folder} holds {loaded['events']} events. Pass --events {loaded['events']}, or another folder."
        )
    return loaded


def _describe(admin, loaded, packing_seconds):
    sessions, events, size, passages, text, packed = admin.execute(_SIZES, {"tenant": loaded["tenant_id"]}).fetchone()
    facts = {
        "Sessions": f"{sessions:,}",
        "Default passages": f"{passages:,}",
        "Text of an event": f"{text / events:.0f} B",
        "Database": f"{size / 1e9:.1f} GB",
        "Packed index": f"{packed / 1e6:.0f} MB",
        "Load, CPU": f"{loaded['load_cpu_seconds']} s",
        "Wait for packing": f"{packing_seconds:.0f} s",
        "`shared_buffers`": SHARED_BUFFERS,
    }
    table(f"{events:,} events", list(facts), [facts.values()])


def _measure(title, askers, queries):
    """Returns each server's times."""
    times = times_by_kind(askers, queries)
    table(f"{title}, p50 / p95 ms", ["", *times], latency_rows(times.values())[0])
    print_cut_short(askers, all_of(queries))
    return {name: all_of(by_kind) for name, by_kind in times.items()}


def _targets(times, memory):
    rows = []
    for name, figure, wanted in (("p50", statistics.median, 5), ("p95", p95, 15)):
        ratio = figure(times[RELEASE]) / figure(times[KEYWORD])
        rows.append(
            [f"{name}, times faster than {RELEASE}", f"{ratio:.1f}", f"at least {wanted}", verdict(ratio >= wanted)]
        )
        if MEANING in times:
            ratio = figure(times[MEANING]) / figure(times[KEYWORD])
            rows.append(
                [f"{name} with meaning, times that by keyword", f"{ratio:.1f}", "at most 2", verdict(ratio <= 2)]
            )
    slowest = p95(times[KEYWORD])
    rows.append(["p95 by keyword, ms", f"{slowest:.0f}", "aim for 60", verdict(slowest <= 60)])
    for name, (worker, _) in memory.items():
        if name != RELEASE:
            is_met = worker < _MOST_MEGABYTES
            rows.append(
                [f"The worker's MB, {name.lower()}", f"{worker:.0f}", f"under {_MOST_MEGABYTES}", verdict(is_met)]
            )
    return rows
