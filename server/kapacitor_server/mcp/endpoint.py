"""`/mcp`: the tools over stateless streamable HTTP, through the MCP SDK."""

from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Request, asgi
from litestar.types import Receive, Scope, Send
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from kapacitor_server.gateway.bodies import small_body
from kapacitor_server.gateway.callers import HttpRequest, bearer_context, services_of
from kapacitor_server.gateway.errors import as_problem
from kapacitor_server.mcp.origins import require_known_origin
from kapacitor_server.mcp.tools import TOOLS, TOOLSETS
from kapacitor_server.problems import Invalid

_CONTEXT = "kapacitor.context"


async def _list_tools(call: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[types.Tool.model_validate(tool.listing()) for tool in TOOLS.values()])


async def _call_tool(call: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    try:
        tool = TOOLS.get(params.name)
        if tool is None or call.request is None:
            raise Invalid(f"There is no such tool. The tools are: {', '.join(TOOLS)}.")
        result = await tool.call(call.request.scope[_CONTEXT], params.arguments or {})
    except Exception as error:
        return types.CallToolResult(content=[types.TextContent(text=as_problem(error).message)], is_error=True)
    text = msgspec.json.encode(result).decode()
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=result)


def new_session_manager() -> StreamableHTTPSessionManager:
    server: Server[Any] = Server(
        "kapacitor",
        version=version("kapacitor"),
        instructions="\n\n".join(toolset.instructions for toolset in TOOLSETS.values()),
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
    )
    # The SDK's check of `Origin` stays off. Ours comes before the token is looked at, and leaves `Host` to the proxy.
    return StreamableHTTPSessionManager(server, json_response=True, stateless=True)


@asgi("/mcp", copy_scope=True)
async def mcp_endpoint(scope: Scope, receive: Receive, send: Send) -> None:
    request: HttpRequest = Request(scope, receive)
    require_known_origin(services_of(request).settings, request.headers.get("origin"))
    ctx = await bearer_context(request, "mcp")
    if request.method != "POST":
        refusal = Invalid("This endpoint is stateless. Send each message with POST.")
        refusal.status = 405
        raise refusal
    # The SDK reads the body itself. It is read here first, within our limits, and then handed over again.
    unread = [{"type": "http.request", "body": await small_body(request)}]

    async def replay() -> Any:
        return unread.pop() if unread else await receive()

    await request.app.state.mcp.handle_request({**scope, _CONTEXT: ctx}, replay, send)
