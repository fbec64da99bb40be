"""Breaks two real servers in each way that docs/reliability.md lists, and checks what they promise. Linux only."""

import argparse
import logging
import sys
import traceback

from tests.bench.harness import hardware
from tests.faults import crashes, fuzzing, limits, links, load, outages, packing, races, upkeep

FAULTS = {
    "kills": crashes.kills,
    "packing": packing.kills,
    "failover": crashes.failover,
    "redis": outages.redis_down,
    "disk": outages.disk_full,
    "pool": outages.pool_exhausted,
    "slow-link": links.slow_link,
    "proxy-limit": links.proxy_limit,
    "dead-connection": links.dead_connection,
    "races": races.revocations,
    "upkeep": upkeep.under_traffic,
    "neighbour": load.noisy_neighbour,
    "soak": load.soak,
    "limits": limits.limits,
    "schema": fuzzing.openapi,
    "fuzz": fuzzing.parsers,
}


def main():
    parser = argparse.ArgumentParser(prog="make faults", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--soak-seconds", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # this process's own connections suffer the outages too
    print(hardware(), flush=True)
    failed = []
    for name in options.only:
        try:
            print(f"{name}: passed. {FAULTS[name](options)}", flush=True)
        except Exception:
            print(f"{name}: FAILED.\n{traceback.format_exc()}", flush=True)
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
