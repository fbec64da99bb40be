"""Names that must stay in step: the aliases of moved names, and the tools."""

import importlib

import pytest

from kapacitor.aliases import MOVED
from kapacitor.contract.tools import ALL_TOOLS
from kapacitor_server.mcp.tools import TOOLS, TOOLSETS


def resolve(path):
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name) if name else importlib.import_module(module)


def test_each_old_name_gives_the_very_thing_that_it_moved_to():
    assert [old for old, new in MOVED.items() if resolve(old) is not resolve(new)] == []


def test_a_name_that_never_existed_is_still_an_error():
    with pytest.raises(AttributeError, match="has no attribute 'Nowhere'"):
        resolve("kapacitor_server.context:Nowhere")
    with pytest.raises(ModuleNotFoundError):
        resolve("kapacitor_server.search.nowhere")


def test_the_server_serves_each_tool_of_the_contract_in_its_toolset():
    served = [(tool.name, toolset_name) for toolset_name, toolset in TOOLSETS.items() for tool in toolset.tools]
    assert served == [(tool.name, tool.toolset) for tool in ALL_TOOLS] and len(TOOLS) == len(ALL_TOOLS)
