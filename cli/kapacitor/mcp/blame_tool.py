"""The `code_blame` tool."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from kapacitor.code.site import Site
from kapacitor.contract.tools import CODE_BLAME
from kapacitor.mcp.local_tools import LocalTool


class BlameArguments(Struct):
    path: Annotated[str, Meta(description="PATH, PATH:LINE or PATH:LINE-LINE.")]
    limit: Annotated[int, Meta(ge=1, le=200)] = 10


def _code_blame(site: Site, arguments: BlameArguments) -> dict[str, Any]:
    # The agent waits for the proxy to start, and may never call this.
    from kapacitor.code.blame import blame, shortened
    from kapacitor.code.blame_target import parse_target

    return shortened(blame(site, parse_target(site, arguments.path)), arguments.limit)


BLAME_TOOL = LocalTool(
    CODE_BLAME,
    "Which session wrote these lines, and why: each range's edit, prompt and explanation.",
    BlameArguments,
    _code_blame,
)
