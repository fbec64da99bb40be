"""One question to an OpenAI-compatible endpoint. Nothing that it answers is trusted, logged or waited for long."""

import asyncio
import functools
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx2
import msgspec

from kapacitor_server.settings import Settings

_MAX_ANSWER_BYTES = 256 * 1024
_ROUTE = "/chat/completions"
_REFUSALS_OF_A_PARAMETER = (400, 422)


class ModelFailure(Exception):
    """Its message is for the operator, and quotes neither the question nor the answer."""


class Question(NamedTuple):
    prompt: str
    answer_schema: Mapping[str, Any]
    max_tokens: int
    timeout: float


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: list[_Choice]


def endpoint_host(settings: Settings) -> str | None:
    """Where text goes, without the password or key that the rest of a URL may hold."""
    return httpx2.URL(settings.llm_url).netloc.decode() if settings.llm_url else None


async def ask(settings: Settings, question: Question) -> str:
    """The model's reply. The caller must hold no transaction, and must have counted the call."""
    try:
        # This bounds the whole exchange. A timeout for each read would let an answer trickle in for ever.
        async with asyncio.timeout(question.timeout):
            return _reply_in(await _exchange(settings, question))
    except TimeoutError:
        raise ModelFailure(f"it did not answer in {question.timeout:g} seconds") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        raise ModelFailure(f"it could not be reached ({type(error).__name__})") from None


async def _exchange(settings: Settings, question: Question) -> bytes:
    plain = {"model": settings.llm_model, "messages": [{"role": "user", "content": question.prompt}]}
    schema = {"name": "answer", "strict": True, "schema": question.answer_schema}
    guided = plain | {
        "max_tokens": question.max_tokens,
        "temperature": 0.2,
        "response_format": {"type": "json_schema", "json_schema": schema},
    }
    headers = {"Accept-Encoding": "identity"}  # a compressed answer could be of any size
    if settings.llm_key:
        headers["Authorization"] = f"Bearer {settings.llm_key}"
    async with httpx2.AsyncClient(headers=headers, timeout=None, verify=_tls_context()) as client:
        status, body = await _post(client, _completions_url(settings), guided)
        if status in _REFUSALS_OF_A_PARAMETER:  # not every endpoint or model accepts the optional ones
            status, body = await _post(client, _completions_url(settings), plain)
    if status != 200:
        raise ModelFailure(f"it answered with status {status}")
    return body


async def _post(client: httpx2.AsyncClient, url: httpx2.URL, request: Mapping[str, Any]) -> tuple[int, bytes]:
    """A redirect is not followed, because members were told where their text goes."""
    body = bytearray()
    async with client.stream("POST", url, json=request, follow_redirects=False) as response:
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > _MAX_ANSWER_BYTES:
                raise ModelFailure(f"its answer was over {_MAX_ANSWER_BYTES // 1024} KB")
    return response.status_code, bytes(body)


def _completions_url(settings: Settings) -> httpx2.URL:
    base = httpx2.URL(settings.llm_url or "")
    return base.copy_with(path=base.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE)


def _reply_in(body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=_Completion).choices[0].message.content or ""
    except (msgspec.DecodeError, UnicodeError, RecursionError, IndexError):
        raise ModelFailure("its answer was not a chat completion") from None


@functools.cache
def _tls_context() -> ssl.SSLContext:
    """Loading the certificates for each call would hold up the event loop."""
    return httpx2.create_ssl_context()
