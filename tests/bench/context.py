"""What it costs an agent to learn why something was done: the working tree against the latest release, through MCP.

A scripted agent stands in for a model, so that every run makes the same calls. It searches for the question as it was
asked, and opens the first three hits in turn. It stops as soon as a transcript or a summary holds the reason.
It does not know which session is right, and a snippet or a gist does not count as having read the reason.
"""

import json
from contextlib import ExitStack
from dataclasses import dataclass, field

from kapacitor_server.mcp.budget import BYTES_PER_TOKEN
from tests.bench.harness import fresh_server, table
from tests.bench.team import REPO, timed_import
from tests.release.releases import RELEASES, build_release
from tests.support.servers import BIN

_HITS_OPENED = 3
_SPEECH = ["user", "assistant"]


@dataclass(frozen=True)
class Habits:
    """What a version's tool descriptions and skills tell an agent to do."""

    search: dict = field(default_factory=dict)
    window: dict = field(default_factory=dict)
    reads_summary_first: bool = False


TAUGHT_BY_RELEASE = Habits(reads_summary_first=True)
TAUGHT_NOW = Habits(search={"limit": _HITS_OPENED}, window={"speakers": _SPEECH, "before": 2, "after": 4})
DEFAULTS_ONLY = Habits()


class Agent:
    def __init__(self, person, habits):
        self._person, self._habits = person, habits
        self.calls = self.bytes_read = self.tool_bytes = self.spoken_top_hits = 0

    def learns_why(self, question):
        hits = self._call("search_sessions", query=question["q"], repo=REPO, **self._habits.search)["hits"]
        self.spoken_top_hits += bool(hits) and hits[0].get("speaker") in _SPEECH
        for hit in hits[:_HITS_OPENED]:
            for text in self._texts_behind(hit):
                if hit["session_id"] in question["sessions"] and question["reason"] in text:
                    return True
        return False

    def _texts_behind(self, hit):
        """Makes each call only when the texts before it were not enough."""
        is_in_header = hit["hit_event_index"] is None
        if self._habits.reads_summary_first or is_in_header:
            summary = self._call("get_session_summary", session_id=hit["session_id"])
            yield f"{summary['summary_text']}\n{summary['plan']}"
        if not is_in_header:
            place = {"session_id": hit["session_id"], "agent_id": hit["agent_id"]}
            window = self._call(
                "get_session_transcript", **place, around_event=hit["hit_event_index"], **self._habits.window
            )
            of_tools = [event for event in window["events"] if event["speaker"].startswith("tool")]
            self.tool_bytes += sum(len(json.dumps(event, separators=(",", ":"))) for event in of_tools)
            yield "\n".join(event["text"] for event in window["events"])

    def _call(self, tool, **arguments):
        result = self._person.call_tool(tool, **arguments).json()["result"]
        assert not result.get("isError"), result
        self.calls += 1
        self.bytes_read += len(result["content"][0]["text"].encode())
        return result["structuredContent"]


def _member_with_corpus(stack, programs, corpus):
    operator, folder = stack.enter_context(fresh_server(program=programs / "kapacitor-server"))
    person = operator.team(folder).member("bench")
    timed_import(person, corpus, programs)
    return person


def measure(person, habits, questions):
    agent = Agent(person, habits)
    answered = sum(map(agent.learns_why, questions))
    tokens = agent.bytes_read // BYTES_PER_TOKEN
    return [answered, agent.calls, f"{tokens:,}", f"{agent.tool_bytes / agent.bytes_read:.0%}", agent.spoken_top_hits]


def run(options):
    """`--why-questions` is JSON: [{"q", "sessions", "reason"}], where the reason is a few words of the transcript."""
    questions = json.loads(options.why_questions.read_text())
    version, commit = list(RELEASES.items())[-1]
    with ExitStack() as stack:
        released = _member_with_corpus(stack, build_release(commit).programs, options.corpus)
        current = _member_with_corpus(stack, BIN, options.corpus)
        rows = [
            [f"{version}, as its tools teach", *measure(released, TAUGHT_BY_RELEASE, questions)],
            ["Working tree, as its tools teach", *measure(current, TAUGHT_NOW, questions)],
            [f"{version}, default arguments", *measure(released, DEFAULTS_ONLY, questions)],
            ["Working tree, default arguments", *measure(current, DEFAULTS_ONLY, questions)],
        ]
    header = ["", "Reasons read", "Calls", "Tokens", "Of them tool traffic", "Top hits that are speech"]
    table(f'{len(questions)} "why" questions, by keyword', header, rows)
