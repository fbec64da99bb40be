import json
import socket
import subprocess
import sys

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

from tests.support.mcp_client import assert_recall_chain, connected, proxy
from tests.support.people import make_checkout
from tests.support.servers import BIN, SAMPLES, free_port

THREE = ["search_sessions", "get_session_summary", "get_session_transcript"]


def test_the_chain_over_stdio_in_a_checkout(samples, tmp_path):
    with proxy(samples.environment(), make_checkout(tmp_path, "git@github.com:acme/checkout-svc.git")) as agent:
        assert [(tool.name, tool.annotations.read_only_hint) for tool in agent.tools()] == [
            (name, True) for name in THREE
        ]
        assert 'repo: "all"' in agent.client.instructions
        assert_recall_chain(agent, "why was Kafka rejected?", "too heavy")
        assert agent.call("search_sessions", query="queue", repo="")["coverage"]["repo"] == "acme/checkout-svc"
        assert "between 1 and 50" in agent.result("search_sessions", query="queue", limit=0).content[0].text


def test_the_chain_over_http_agrees_with_rest(samples):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {samples.token}"})
    with connected(streamable_http_client(f"{samples.url}/mcp", http_client=http)) as agent:
        assert_recall_chain(agent, "why was Kafka rejected?", "too heavy")
        over_rest = samples.search("queue")
        assert over_rest["hits"] and agent.call("search_sessions", query="queue") == over_rest


def test_logging_in_needs_no_restart(ada):
    with proxy(ada.environment(logged_in=False), ada.home) as agent:
        refused = agent.result("search_sessions", query="x")
        assert refused.is_error and refused.content[0].text == "Not logged in. Run 'kapacitor login' on the host shell."
        ada.cli("login", "--token", "--server-url", ada.url, stdin=ada.token, logged_in=False)
        assert agent.call("search_sessions", query="x")["coverage"]["repo"] == "all"


def test_a_server_that_is_down_is_a_tool_error(ada):
    with proxy(ada.environment(KAPACITOR_URL=f"http://127.0.0.1:{free_port()}"), ada.home) as agent:
        result = agent.result("search_sessions", query="x")
        assert result.is_error and "Cannot reach" in result.content[0].text


def test_calls_run_concurrently(ada):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(10)
        environment = ada.environment(KAPACITOR_URL=f"http://127.0.0.1:{silent.getsockname()[1]}")
        with subprocess.Popen(
            [BIN / "kapacitor", "mcp", "sessions"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            bufsize=0,
        ) as process:
            for number, method in enumerate(["tools/call", "tools/call", "ping"]):
                process.stdin.write(
                    json.dumps({"id": number, "method": method, "params": {"name": THREE[0]}}).encode() + b"\n"
                )
            waiting = [silent.accept()[0] for _ in range(2)]
            assert json.loads(process.stdout.readline())["id"] == 2
            for connection in waiting:
                connection.close()
            assert {json.loads(process.stdout.readline())["id"] for _ in waiting} == {0, 1}


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_real_agents_messages_get_only_protocol_back(samples, agent):
    messages = (SAMPLES / "mcp" / f"{agent}.jsonl").read_text()
    answers = [
        json.loads(line) for line in samples.cli("mcp", "sessions", stdin=f"not json\n{messages}").stdout.splitlines()
    ]
    assert [answer["id"] for answer in answers[1:]] == [
        m["id"] for m in map(json.loads, messages.splitlines()) if "id" in m
    ]
    assert answers[0]["error"]["code"] == -32700 and answers[-1]["result"]["structuredContent"]["hits"]


def test_the_handshake_imports_nothing_heavy():
    script = (
        "import sys, kapacitor.entry; sys.argv[1:] = ['mcp', 'sessions']; kapacitor.entry.main(); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], input='{"id":1,"method":"initialize"}', capture_output=True, text=True
    ).stdout
    assert "kapacitor.mcp.proxy" in loaded and not {"click", "rich", "ssl", "mcp"} & set(loaded.split())
