"""A worker's memory as it serves more and more tenants, each with a packed index."""

import functools

from tests.bench.harness import table
from tests.bench.large.loading import copy_batch, in_processes, loading, planned_batches
from tests.bench.large.queries import Sample
from tests.bench.large.serving import Asker, all_of, installation, megabytes
from tests.support.servers import scratch_dir

_EVENTS_OF_A_TENANT = 5000


def run(options):
    count = max(min(options.events, 500_000) // _EVENTS_OF_A_TENANT, 4)
    with scratch_dir() as folder:
        with loading(folder, with_meaning=False) as loader:
            tenants = [loader.new_tenant(_EVENTS_OF_A_TENANT, members=2) for _ in range(count)]
            batches = [
                each for tenant, _ in tenants for each in planned_batches(tenant, _EVENTS_OF_A_TENANT, options.seed)
            ]
            list(in_processes(functools.partial(copy_batch, loader.admin_url, options.seed, None), batches))
        with installation(folder) as stores, stores.server(packed_from_events=0) as server:
            queries = all_of(Sample(stores.admin, tenants[0][0].id).queries(options.seed, of_a_kind=2)["mix"])
            for tenant, _ in tenants:
                stores.wait_until_packed(tenant.id)
            rows = []
            for served, (_, token) in enumerate(tenants, 1):
                list(map(Asker(server, token), queries))
                if served in (1, count // 4, count // 2, count):
                    rows.append([served, f"{megabytes(server)[0]:.0f}"])
    table(f"Tenants of {_EVENTS_OF_A_TENANT:,} events", ["Tenants searched", "The worker's MB"], rows)
