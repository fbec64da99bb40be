import pytest

from kapacitor.contract.recall import REPO_HEADER
from kapacitor_server.mcp.loose_arguments import as_meant
from kapacitor_server.mcp.tools import TOOLS
from tests.support.transcripts import Thinking

REQUIRED = {"session_id": "abcd1234", "content": "note", "id": "m1", "state": "done"}


@pytest.mark.parametrize("placeholder", ["", " ", "null", "undefined", []])
def test_a_placeholder_counts_as_left_out_in_every_tool(placeholder):
    for tool in TOOLS.values():
        fields = tool.arguments.model_fields
        required = {name: REQUIRED[name] for name, field in fields.items() if field.is_required()}
        filled_in = dict.fromkeys(fields.keys() - {"query"}, placeholder) | required
        assert tool.arguments.parse(as_meant(tool.arguments, filled_in)) == tool.arguments.parse(required)


def test_loose_calls_find_what_strict_ones_do(ada):
    session = ada.upload("why is the total null on 404", Thinking("medlar"), "Fixed.")

    def found(**arguments):
        return [hit["session_id"] for hit in ada.tool("search_sessions", **arguments)["hits"]]

    assert found(query="medlar", include='["thinking"]') == [session] and not found(query="medlar", include="[]")
    assert found(query="total", author="null", since="", speaker="", author_github_id=0, budget="") == [session]
    assert found(query="null") == found(query=404) == [session]
    assert not found(query="total", exclude='["fixed", "other"]') and not found(query="total", exclude=["null"])
    assert ada.tool("get_session_transcript", session_id=session, agent_id="null", generation=0)["events"]
    refusal = ada.call_tool("search_sessions", query="total", since="soon").json()["result"]
    assert refusal["isError"] and "since" in refusal["content"][0]["text"]


def test_a_handoff_takes_its_lists_as_text(ada):
    here = {REPO_HEADER: "acme/shop"}
    ada.tool("memory_handoff", here, done='["tests", "docs"]', risks="null", audience="", repo="null")
    (memory,) = ada.tool("memory_recall", here, kind="", id="null")["memories"]
    assert "tests; docs" in memory["content"] and "null" not in memory["content"]
