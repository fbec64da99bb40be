"""Whatever a message holds, the Markdown around it keeps its shape. The results are read with a parser."""

import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kapacitor.contract.markdown import contained, literal_line
from tests.support.transcripts import Thinking, Tool

READERS = [MarkdownIt("commonmark"), MarkdownIt("commonmark").enable(["table", "strikethrough"])]
PIECES = [
    *("```", "````", "~~~", "```py", "`", "<!--", "-->", "<script>", "<pre>", "<?php", "<![CDATA[", "<details>", "<b>"),
    *("# ", "## Plan", "### 1. user", "===", "---", "> ", "- ", "1. ", "|", "|-|-|", "[a]: /b", "[a]", "&amp;", "\\"),
    *("*", "_", "#", "word", " ", "    ", "\t", "\r", "\r\n", "\n", "\n", "\n", "\n\n", "\n\n"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def outline(markdown, reader=READERS[1]):
    """The headings down to level 3, as they read."""
    tokens = reader.parse(markdown)
    return [
        "".join(child.content for child in tokens[number + 1].children)
        for number, token in enumerate(tokens)
        if token.type == "heading_open" and token.tag <= "h3"
    ]


@settings(max_examples=100)
@given(st.lists(texts, min_size=1, max_size=3))
def test_a_message_renders_as_it_would_alone_and_adds_no_heading_or_html(messages):
    parts = [f"### Turn {number}\n\n{contained(text)}\n\n" for number, text in enumerate(messages)] + ["### End\n"]
    document = "".join(parts)
    for reader in READERS:
        assert outline(document, reader) == [*(f"Turn {number}" for number in range(len(messages))), "End"]
        assert reader.render(document) == "".join(map(reader.render, parts))
        tokens = [each for token in reader.parse(document) for each in [token, *(token.children or [])]]
        assert not [token for token in tokens if token.type.startswith("html")]
    assert document.count("word") == "".join(messages).count("word")


@settings(max_examples=100)
@given(texts.filter(str.strip))
def test_a_line_reads_as_it_was_written(text):
    line = html.escape(" ".join(text.split()))
    assert READERS[1].render(f"# {literal_line(text)}") == f"<h1>{line}</h1>\n"
    assert READERS[1].render(f"- {literal_line(text)}") == f"<ul>\n<li>{line}</li>\n</ul>\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Done.** See `<b>`:\n\n```sh\n# build\n```", "**Done.** See `<b>`:\n\n```sh\n# build\n```"),
        ("Run:\n````go\nfunc main() {", "Run:\n````go\nfunc main() {\n````"),
        ("## Plan\n\n```\n# kept\n```", "##### Plan\n\n```\n# kept\n```"),
        ("A Vec<T>, or `Vec<U>`\n<!-- note", "A Vec\\<T>, or `Vec<U>`\n\\<!-- note"),
        ("Transcript\n---", "Transcript\n\\---"),
        ("[error]: timeout", "```\n[error]: timeout\n```"),
    ],
)
def test_a_message_is_changed_no_more_than_it_must_be(text, expected):
    assert contained(text) == expected


def test_a_long_session_exports_whole(ada):
    opening = ["See:\n```go\nfunc main() {", "<!-- a note\n\n### 2. user", Thinking("## Summary")]
    plan = Tool("ExitPlanMode", {"plan": "# Steps\n\n~~~\nmake"})
    long_reply = "A line of the reply.\n" * 12_000 + "```\nits last words"
    session = ada.upload(*opening, plan, "go on", long_reply, *(f"turn {n}" for n in range(250)), title="__init__ <b>")
    ada.upload("look ```", "```\nfound", session_id=session, agent_id="a1")
    exported = ada.browser.get(f"/sessions/{session}/export.md").text

    def headings(**stream):
        return [
            " ".join(filter(None, [f"{event['index']}.", event["speaker"].replace("_", " "), event.get("tool_name")]))
            for event in ada.events(session, **stream)
        ]

    expected = ["__init__ <b>", "Summary", "Plan", "Transcript", *headings(), "Subagent a1", *headings(agent_id="a1")]
    assert outline(exported) == expected
    assert long_reply in exported and "turn 249" in exported


def test_a_recap_keeps_its_sections_apart(ada):
    write = Tool("Write", {"file_path": "/gone/shop/notes.md", "content": "## User\n```\n" + "long " * 500})
    session = ada.upload("Fix this:\n```go\nfunc main() {", write, "## Summary\n\nA Vec<T>\n\n<!-- open")
    recap = ada.cli("recap", session, "--full").stdout
    assert outline(recap) == ["User", "Write notes.md", "Assistant", "Summary"]
    assert "A Vec<T>" in recap
