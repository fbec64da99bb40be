"""What the server counts. No label names a tenant, a member or a session."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

REQUESTS = Counter("kapacitor_requests", "Requests answered.", ["method", "route", "status"])
REQUEST_SECONDS = Histogram("kapacitor_request_seconds", "Time to the start of the answer.", ["method", "route"])
EVENTS_STORED = Counter("kapacitor_events_stored", "Events in acknowledged uploads.")
OUTAGES = Counter("kapacitor_outages", "Calls to a store that failed.", ["store"])
MODEL_CALLS = Counter("kapacitor_model_calls", "Calls to the language model.", ["purpose", "outcome"])
TRANSACTIONS = Gauge(
    "kapacitor_transactions", "Transactions that hold or wait for a connection.", multiprocess_mode="livesum"
)


def exposition() -> bytes:
    """Of every worker of this server, in Prometheus's text format."""
    if SHARED_FOLDER_VARIABLE not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
