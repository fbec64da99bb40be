"""Probes and metrics, which need no member's login."""

from litestar import get
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from kapacitor_server.access.roles import require_metrics_token
from kapacitor_server.gateway.callers import HttpRequest, bearer_token, services_of
from kapacitor_server.metrics import exposition


@get("/healthz", summary="The process is up")
async def healthz() -> dict[str, str]:
    return {"status": "ok"}


@get("/readyz", summary="The database answers; Redis is reported but not required")
async def readyz(request: HttpRequest) -> dict[str, str]:
    services = services_of(request)
    await services.db.ping()
    redis_answers = await services.redis.attempt(lambda redis: redis.ping())
    return {"status": "ok", "redis": "ok" if redis_answers else "down"}


@get("/metrics", media_type=CONTENT_TYPE_PLAIN_0_0_4, include_in_schema=False)
async def metrics(request: HttpRequest) -> bytes:
    require_metrics_token(bearer_token(request), services_of(request).settings.metrics_token)
    return exposition()


ROUTES = [healthz, readyz, metrics]
