import pytest

from kapacitor_server.insights.failure_causes import FailedCall, cause_of

TRACEBACK = 'Traceback (most recent call last):\n  File "/srv/{0}.py", line {1}, in <module>\n    raise_error()\n{2}'


def shared(output, command="make check", tool="Bash"):
    cause = cause_of(FailedCall(tool, command, output))
    return cause and cause.shared


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Exit code 1\n" + TRACEBACK.format("a", 3, "KeyError: 'sku'"), "KeyError: 'sku'"),
        ("app.py:3: DeprecationWarning: old\n" + TRACEBACK.format("a", 3, "queue.Empty"), "queue.Empty"),
        ("t.py:9: in test_a\nE   OSError: [Errno 28] No space left\n1 failed in 2s", "OSError: [Errno 28] No space left"),
        ("FAILED t.py::test_a - RuntimeError: pool closed after 12 tries", "RuntimeError: pool closed after <n> tries"),
        ("E   AssertionError: 1 != 2\nt.py:4: AssertionError\nFAILED t.py::test_tax - Assert", "FAILED t.py::test_tax"),
        ("Exit code 1\nError: connect ECONNREFUSED 127.0.0.1:5432\n    at x", "Error: connect ECONNREFUSED <n>"),
        ("[ci] ERROR task failed\n# shop\ncart/a.go:4:2: undefined: total\nFAIL\tshop [build failed]", "undefined: <name>"),
        ("[lint:go] a.go:4:2: Error return value of `Close` is not checked (errcheck)", "Breaks the rule errcheck"),
        ("a.go:1:2: string `one\ntwo` has 3 occurrences (goconst)", "Breaks the rule goconst"),
        ("    a_test.go:9: error is expected here\n--- FAIL: TestTax (0.31s)\nFAIL", "FAIL: TestTax"),
        ("CONFLICT (content): Merge conflict in a/b.py\nerror: could not apply", "CONFLICT (content): Merge conflict in <path>"),
        ("Exit code 127\n/bin/bash: line 1: pnpm: command not found", "pnpm: command not found"),
        ("fatal: bad object 4be1f00d", "fatal: bad object <id>"),
        ("error: job 0b6f6d52-31a7-4c0e-9d55-6a0c1f1e2a3b died at 2026-03-01T09:00:00Z", "error: job <id> died at <time>"),
        (r"error: cannot open C:\work\shop\db.lock", "error: cannot open <path>"),
        ("gh: Not Found (HTTP 404)", "gh: Not Found (HTTP 404)"),
    ],
)  # fmt: skip
def test_the_line_that_names_the_cause_is_chosen_and_normalised(output, cause):
    assert shared(output) == cause


def test_a_tools_advice_is_no_part_of_the_cause():
    output = "<tool_use_error>File does not exist. Did you mean a.yaml?</tool_use_error>"
    assert shared(output, "", "Read") == "File does not exist"


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("rm -r build", "The user doesn't want to proceed with this tool use."),
        ("rm -r build", "Permission to use Bash with command rm -r build has been denied."),
        ("rm -r build", "exec command rejected by user"),
        ("make", "<tool_use_error>Sibling tool call errored</tool_use_error>"),
        ("make", "Exit code 137\n[Request interrupted by user for tool use]"),
        ("grep -rn retries src", "Exit code 1"),
        ("cat log | grep -c error", "Exit code 1\n0"),
        ("grep -n rror a.go && grep -n retries a.go", "Exit code 1\na.go:3: error: cannot parse"),
        ("diff a b", "Exit code 1\n< error: one\n> error: two"),
        ("go test ./... | tail -2", "FAIL\tshop/cart\t3.7s\nFAIL"),
    ],
)
def test_what_is_no_failure_or_names_no_cause_is_left_out(command, output):
    assert shared(output, command) is None


def test_a_search_that_could_not_run_is_a_failure():
    assert shared("Exit code 2\ngrep: src/x: No such file or directory", "grep a src/x") == (
        "grep: <path>: No such file or directory"
    )
    assert shared("--- FAIL: TestTax (1s)", "go test ./... | grep FAIL") == "FAIL: TestTax"
