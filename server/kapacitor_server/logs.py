"""Logs as JSON lines that never hold a token, a query or a transcript's text."""

import logging
import traceback
from contextvars import ContextVar

from pythonjsonlogger.json import JsonFormatter

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_SAFE_MESSAGES = ("kapacitor_server", "uvicorn")


def _scrub(record: logging.LogRecord) -> bool:
    """An exception's message, or a library's, may quote its input. Only the type and the place are kept."""
    if not record.name.startswith(_SAFE_MESSAGES):
        record.msg = f"a message from {record.filename}:{record.lineno}"
        record.args = None
    _, error, _ = record.exc_info or (None, None, None)
    if error:
        frames = traceback.extract_tb(error.__traceback__)
        record.error = type(error).__name__
        record.stack = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    record.exc_info = record.exc_text = None
    if current := request_id.get():
        record.request_id = current
    return True


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_scrub)
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("kapacitor_server").setLevel(level.upper())
