"""What the real agents' sample transcripts must come out as."""

import pytest

CLAUDE = "11111111-1111-4111-8111-111111111111"
CLAUDE_FORK = "22222222-2222-4222-8222-222222222222"
CLAUDE_PLAN = "33333333-3333-4333-8333-333333333333"
CLAUDE_CLEARED = "5ae351bd-ac4d-4cd1-be72-6c66a937397f"
CODEX = "01a2ab75-49e4-7271-8c3f-803bb235b0bd"
CODEX_SUBAGENT = "01a2ab75-5187-75b2-a3a3-725b49a00b19"
CODEX_FORK = "01a2ab75-6e80-7a42-8c63-d469dd0e5f44"
CODEX_DIRECT = "01a2ab75-85ce-75c3-9925-cefedf792dd1"
CODEX_TUI = "01a2ab74-166b-7f32-82a8-a2ed38c3f526"
CODEX_OLD = "01a2ab74-bd99-7662-b8c5-c85511730269"
CODEX_OLD_SUBAGENT = "01a2ab74-bf78-7e32-ac23-839bcf77950b"
GEMINI = "921d3065-1c14-4187-b53a-78e31c474dd4"
GEMINI_SUBAGENT = "fc21be6b-761d-4e67-8038-aeafea08474e"
OPENCODE = "ses_d548a5a71ffeVh4b2sgy8Ws935"
OPENCODE_SUBAGENT = "ses_d548a4d96ffeNIaVxUFWY2nhkH"
OPENCODE_FORK = "ses_d548a416affeOZYN91m3X5k7wq"

# Session: its predecessor and its subagents.
LINKS = {
    CLAUDE: (None, ["a6a7740fe097d2774", "a90db1dd4373fdb50"]),
    CLAUDE_FORK: (CLAUDE, []),
    CLAUDE_PLAN: (None, []),
    CLAUDE_CLEARED: (None, []),
    CODEX: (None, [CODEX_SUBAGENT]),
    CODEX_FORK: (CODEX, []),
    CODEX_DIRECT: (None, []),
    CODEX_TUI: (None, []),
    CODEX_OLD: (None, [CODEX_OLD_SUBAGENT]),
    GEMINI: (None, [GEMINI_SUBAGENT]),
    OPENCODE: (None, [OPENCODE_SUBAGENT]),
    OPENCODE_FORK: (OPENCODE, []),
}
SAID = [
    (CLAUDE, "", "user", "Checkout times out whenever the warehouse is slow"),
    (CLAUDE, "", "thinking", "ties checkout latency to the warehouse"),
    (CLAUDE, "", "assistant", "Kafka was rejected as too heavy"),
    (CLAUDE, "", "tool_result", "warehouse API did not answer"),
    (CLAUDE, "", "user", "How many times should the worker retry?"),
    (CLAUDE, "", "system", "Retries stop after five attempts"),
    (CLAUDE, "", "tool_result", "the lighthouse dashboard only tracks HTTP errors"),
    (CLAUDE, "a6a7740fe097d2774", "system", "Audit whether fulfilment.reserve is safe to retry"),
    (CLAUDE, "a6a7740fe097d2774", "assistant", "double-book the marmalade pallets"),
    (CLAUDE, "a90db1dd4373fdb50", "assistant", "the lighthouse dashboard only tracks HTTP errors"),
    (CLAUDE_FORK, "", "user", "Checkout times out whenever the warehouse is slow"),
    (CLAUDE_FORK, "", "user", "What if we used SQS instead?"),
    (CLAUDE_FORK, "", "assistant", "SQS would lose the single transaction"),
    (CLAUDE_PLAN, "", "user", "Plan how we record partial refunds"),
    (CLAUDE_PLAN, "", "assistant", "finance needs every partial refund"),
    (CLAUDE_PLAN, "", "tool_call", "Append-only, one row per refund"),
    (CLAUDE_PLAN, "", "tool_result", "Output too large"),
    (CLAUDE_CLEARED, "", "user", "Start fresh on coupons"),
    (CLAUDE_CLEARED, "", "assistant", "Coupons are validated once"),
    (CODEX, "", "user", "Customers get charged twice"),
    (CODEX, "", "thinking", "A retry without a stable key"),
    (CODEX, "", "assistant", "a lock can expire mid-payment"),
    (CODEX, "", "user", "How long do we keep the keys?"),
    (CODEX, "", "system", "Idempotency keys come from the order id"),
    (CODEX, CODEX_SUBAGENT, "assistant", "like a persistent woodpecker"),
    (CODEX_FORK, "", "user", "What if we used DynamoDB?"),
    (CODEX_FORK, "", "assistant", "a second datastore for one table"),
    (CODEX_DIRECT, "", "user", "Why is the reservation timeout two seconds?"),
    (CODEX_DIRECT, "", "tool_call", "python3 test_checkout.py"),
    (CODEX_DIRECT, "", "assistant", "the gateway's five-second budget"),
    (CODEX_TUI, "", "user", "Plan how abandoned carts expire"),
    (CODEX_TUI, "", "assistant", "timers do not survive a restart"),
    (CODEX_TUI, "", "tool_call", "git log"),
    (CODEX_TUI, "", "user", "Now draft the rollback"),
    (CODEX_TUI, "", "system", "interrupted"),
    (CODEX_OLD, "", "user", "Should receipts be emailed inline"),
    (CODEX_OLD, "", "assistant", "the mail relay throttles at peak"),
    (CODEX_OLD, CODEX_OLD_SUBAGENT, "system", "Check which mail templates exist"),
    (CODEX_OLD, CODEX_OLD_SUBAGENT, "assistant", "the tangerine promotion"),
    (GEMINI, "", "user", "Totals are off by a cent"),
    (GEMINI, "", "thinking", "Binary floats cannot hold most cent values"),
    (GEMINI, "", "assistant", "already speaks in minor units"),
    (GEMINI, "", "user", "Check the tax lines too"),
    (GEMINI, "", "system", "rounding is half-even per line"),
    (GEMINI, GEMINI_SUBAGENT, "assistant", "the gooseberry discount rule"),
    (OPENCODE, "", "user", "Tax lookups slow down every checkout"),
    (OPENCODE, "", "thinking", "Rates change rarely"),
    (OPENCODE, "", "assistant", "fits in a few kilobytes"),
    (OPENCODE, OPENCODE_SUBAGENT, "assistant", "the Heligoland exemption"),
    (OPENCODE_FORK, "", "user", "Tax lookups slow down every checkout"),
    (OPENCODE_FORK, "", "user", "What if we preloaded the rates?"),
    (OPENCODE_FORK, "", "assistant", "depend on the tax service"),
]


@pytest.mark.parametrize(("session", "agent", "speaker", "words"), SAID)
def test_it_is_said_once_by_the_right_speaker(samples, session, agent, speaker, words):
    assert [event["speaker"] for event in samples.events(session, agent_id=agent) if words in event["text"]] == [
        speaker
    ]


@pytest.mark.parametrize("session", LINKS)
def test_links(samples, session):
    transcript = samples.get(f"/sessions/{session}/transcript", chain=True)
    previous = {link["session_id"]: link["previous_session_id"] for link in transcript["chained_sessions"]}
    assert (previous.get(session), [agent["agent_id"] for agent in transcript["subagents"]]) == LINKS[session]
    for subagent in transcript["subagents"]:
        assert samples.events(session)[subagent["started_at_event"]]["speaker"] == "tool_call"


def test_exactly_these_sessions_are_stored_in_their_repo_and_every_record_is_known(samples):
    assert set(samples.found("", author="dev", repo="acme/checkout-svc", limit=50)) == set(LINKS)
    assert samples.get("/status")["set_aside"] == []


@pytest.mark.parametrize("session", LINKS)
def test_injected_text_is_never_the_users(samples, session):
    events = [event for agent in ["", *LINKS[session][1]] for event in samples.events(session, agent_id=agent)]
    said = " ".join(event["text"] for event in events if event["speaker"] == "user")
    assert said
    for injected in (
        "[omitted]",
        "Recap the work on the outbox",
        "lighthouse",
        "tangerine",
        "Continue if you have",
        "<",
    ):
        assert injected not in said
    for never_stored in ("Recall context injected", "House rule", "No earlier session covers this"):
        assert never_stored not in str(events)


def test_a_subagent_does_not_inherit_its_parents_history(samples):
    subagents_events = samples.events(CODEX, agent_id=CODEX_SUBAGENT)
    assert "charged twice" in str(samples.events(CODEX))
    assert subagents_events and "charged twice" not in str(subagents_events)


@pytest.mark.parametrize(
    ("session", "agent", "speaker", "words"), [row for row in SAID if row[1] and row[2] != "system"]
)
def test_a_subagent_hit_opens_through_its_agent_id(samples, session, agent, speaker, words):
    hit = samples.tool("search_sessions", query=words)["hits"][0]
    assert (hit["session_id"], hit["agent_id"]) == (session, agent)
    window = samples.tool(
        "get_session_transcript",
        session_id=session,
        agent_id=agent,
        around_event=hit["hit_event_index"],
        before=0,
        after=0,
    )
    assert words in window["events"][0]["text"]


@pytest.mark.parametrize(
    ("session", "title"),
    [
        (CLAUDE_FORK, "SQS alternative"),
        (CLAUDE_PLAN, "Refund ledger design"),
        (CODEX_TUI, "Cart expiry sweep"),
        (OPENCODE, "Tax rate caching"),
        (CLAUDE, "Checkout times out whenever the warehouse is slow"),
        (CLAUDE_CLEARED, "Start fresh on coupons: when do we validate them?"),
    ],
)
def test_titles(samples, session, title):
    assert samples.get(f"/sessions/{session}/transcript")["title"] == title


def test_plans(samples):
    assert (
        "Derive the balance instead of mutating the order row"
        in samples.get(f"/sessions/{CLAUDE_PLAN}/summary")["plan"]
    )
    assert "Sweep expired carts hourly" in samples.get(f"/sessions/{CODEX_TUI}/summary")["plan"]
    assert samples.get(f"/sessions/{CLAUDE}/summary")["plan"] is None


@pytest.mark.parametrize(("session", "added"), [(CLAUDE, "outbox.py"), (CODEX, "idempotency.py")])
def test_the_summary_has_the_files_and_the_one_failure(samples, session, added):
    summary = samples.get(f"/sessions/{session}/summary")["summary_text"]
    assert f"**Files changed:** `{added}`, `checkout.py`" in summary
    assert (
        "**Failed:** 1 tool call\n- `python3 test_checkout.py`: TimeoutError: warehouse API did not answer" in summary
    )
    assert len(samples.get(f"/sessions/{session}/errors")) == 1


def test_an_unanswered_prompt_is_in_the_summary(samples):
    assert (
        "**Left unanswered:** Now draft the rollback" in samples.get(f"/sessions/{CODEX_TUI}/summary")["summary_text"]
    )


def test_only_a_forks_own_exchange_is_its_hit_and_its_summary(samples):
    assert samples.found("Kafka") == [CLAUDE]
    assert samples.found("SQS") == [CLAUDE_FORK]
    assert samples.get(f"/sessions/{CLAUDE_FORK}/summary")["summary_text"].startswith("**Asked:** What if we used SQS")


def test_a_replys_tokens_count_once(samples):
    events = samples.events(CLAUDE_PLAN)
    assert sum(event.get("output_tokens", 0) for event in events) == 5 * 80
    assert {event["model"] for event in events if event["speaker"] == "assistant"} == {"claude-opus-5-6"}


def test_a_failing_command_is_a_failure_although_gemini_calls_it_a_success(samples):
    assert [error["tool_name"] for error in samples.get(f"/sessions/{GEMINI}/errors")] == ["run_shell_command"]
    assert "`money.py`" in samples.get(f"/sessions/{GEMINI}/summary")["summary_text"]
