"""A form that is sent twice, by a double click or a reload, acts once. The repeat gets the first one's answer.

Each page gives its forms a random id. The answer is kept in Redis for some minutes. It may hold a cookie or a new token,
so it is encrypted with a key that only the same request gives. While Redis is down, a repeat acts again.
"""

import asyncio
import base64

import msgspec
from cryptography.fernet import Fernet
from litestar import Request
from litestar.middleware import ASGIMiddleware
from litestar.types import ASGIApp, Message, Receive, Scope, Send
from msgspec import Struct
from redis.asyncio import Redis

from kapacitor_server.gateway.bodies import form_body
from kapacitor_server.gateway.callers import HttpRequest, services_of
from kapacitor_server.identity.secrets import hashed
from kapacitor_server.problems import Unavailable
from kapacitor_server.web.browser import FORM_ID_FIELD, SESSION_COOKIE, browser_context, cookie, csrf_token, local_path

_REMEMBER_SECONDS = 900
_WORKING_SECONDS = 90
_WAIT_SECONDS = 30
_LOOK_AGAIN_SECONDS = 0.05
_WORKING = b"working"


class _Answer(Struct):
    login: str
    """The CSRF token that the browser's cookies gave when it first sent the form."""
    status: int = 500
    headers: list[tuple[bytes, bytes]] = []
    body: bytes = b""

    @property
    def leads_to_our_page(self) -> bool:
        locations = [value.decode() for name, value in self.headers if name in (b"location", b"x-location")]
        return any(local_path(location) == location for location in locations)

    def without_cookies(self) -> "_Answer":
        return msgspec.structs.replace(self, headers=[pair for pair in self.headers if pair[0] != b"set-cookie"])


class _Submission:
    """One form with its values, and what Redis knows of it."""

    def __init__(self, request: HttpRequest, fields: list[tuple[str, str]]) -> None:
        how_sent = [request.headers.get(name) for name in ("x-form", "x-fragment")]
        content = repr([request.url.path, request.url.query, how_sent, fields])
        self._redis = services_of(request).redis
        self._key = f"kapacitor:form:{hashed(f'name {content}').hex()}"
        self._cipher = Fernet(base64.urlsafe_b64encode(hashed(f"key {content}")))

    async def _claim(self, redis: Redis) -> bytes | None:
        """Marks the form as being worked on, unless it is known already. Returns what was known."""
        steps = redis.pipeline()
        steps.get(self._key)
        steps.set(self._key, _WORKING, ex=_WORKING_SECONDS, nx=True)
        known: bytes | None = (await steps.execute())[0]
        return known

    async def earlier_answer(self) -> _Answer | None:
        """Waits for a first request that is still at work. None means that this one is the first."""
        for _ in range(int(_WAIT_SECONDS / _LOOK_AGAIN_SECONDS)):
            known = await self._redis.attempt(self._claim)
            if known is None:
                return None
            if known != _WORKING:
                return msgspec.msgpack.decode(self._cipher.decrypt(known), type=_Answer)
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        raise Unavailable("This form was sent already, and the server is still at it. Reload the page in a moment.")

    async def finish(self, answer: _Answer) -> None:
        """A refusal is not kept, so that the person can try again."""
        if answer.status >= 400:
            await self._redis.attempt(lambda redis: redis.delete(self._key))
            return
        sealed = self._cipher.encrypt(msgspec.msgpack.encode(answer))
        await self._redis.attempt(lambda redis: redis.set(self._key, sealed, ex=_REMEMBER_SECONDS))


class ActOnce(ASGIMiddleware):
    async def handle(self, scope: Scope, receive: Receive, send: Send, next_app: ASGIApp) -> None:
        request: HttpRequest = Request(scope, receive)
        fields = await form_body(request) if request.method == "POST" else []
        if not dict(fields).get(FORM_ID_FIELD):
            await next_app(scope, receive, send)
            return
        submission = _Submission(request, fields)
        earlier = await submission.earlier_answer()
        if earlier is None:
            await _act(request, submission, next_app, send)
        elif repeat := await _answer_to_repeat(request, earlier):
            await _send(repeat, send)
        else:
            await next_app(scope, receive, send)  # The form is of another login, which the CSRF check will say.


async def _act(request: HttpRequest, submission: _Submission, handler: ASGIApp, send: Send) -> None:
    answer = _Answer(csrf_token(request))

    async def keep(message: Message) -> None:
        if message["type"] == "http.response.start":
            answer.status = message["status"]
            answer.headers = list(message["headers"])
        elif message["type"] == "http.response.body":
            answer.body += message["body"]

    try:
        await handler(request.scope, request.receive, keep)
    finally:
        await submission.finish(answer)
    await _send(answer, send)


async def _answer_to_repeat(request: HttpRequest, earlier: _Answer) -> _Answer | None:
    if earlier.login != csrf_token(request):
        # The form itself may have signed the browser in. Being sent on to a page of ours reveals nothing.
        return earlier.without_cookies() if earlier.leads_to_our_page else None
    if cookie(request, SESSION_COOKIE) and not earlier.leads_to_our_page:
        await browser_context(request)  # Refuses a login that has ended since.
    return earlier


async def _send(answer: _Answer, send: Send) -> None:
    await send({"type": "http.response.start", "status": answer.status, "headers": answer.headers})
    await send({"type": "http.response.body", "body": answer.body, "more_body": False})
