"""Finding the session behind a commit, asked in the project's own words and by someone who recalls only the symptom."""

import json
import statistics
from typing import NamedTuple

from tests.bench.harness import fresh_server, in_turn, quality, searcher, spread, table, wait_until_embedded
from tests.bench.peers import Fts5, agentsview
from tests.bench.team import REPO, searched_events, timed_import

STYLES = ("vague", "natural")
_TIMED_ROUNDS = 3


class Answer(NamedTuple):
    sessions: list[str]
    is_weak: bool | None = None
    """None for a system that does not say."""


def halves(questions):
    """The positions of each part's questions. They come in pairs about one commit, and a pair stays together."""
    positions = range(len(questions))
    return {
        "The tuning half": [position for position in positions if position // 2 % 2 == 0],
        "The other half": [position for position in positions if position // 2 % 2 == 1],
        "All": list(positions),
    }


def _ask(search, questions, with_alternatives=False, **arguments):
    answers = []
    for question in questions:
        alternatives = question.get("alternatives", []) if with_alternatives else []
        found = search(q=question["q"], alternatives=alternatives, repo=REPO, **arguments)
        answers.append(Answer([hit["session_id"] for hit in found["hits"]], found["coverage"].get("weak", False)))
    return answers


def _store_notes(person, notes):
    for note in notes:
        written = {"title": note["title"], "summary_text": note["summary"], "topics": note["topics"]}
        person.api("PUT", f"/sessions/{note['session_id']}/summary", written)


def _time_both_ways(search, questions):
    """The questions have been asked before, so the caches are warm."""
    ways = {
        "keyword": lambda question: search(q=question["q"], repo=REPO, mode="keyword"),
        "meaning": lambda question: search(q=question["q"], repo=REPO),
    }
    return in_turn(ways, questions * _TIMED_ROUNDS)


def _measure_kapacitor(options, questions):
    """Each system's answers, and the times of searches. The notes are stored last, so that no other row has them."""
    has_meaning = not options.no_meaning
    times = {}
    with fresh_server(meaning=has_meaning, semantic_model=options.model) as (operator, folder):
        team = operator.team(folder)
        person = team.member("bench")
        search = searcher(person)
        timed_import(person, options.corpus)
        if has_meaning:
            print(f"\nEmbedding the corpus took {wait_until_embedded(person):.0f} s after the import.")
        fts5 = Fts5(event[:2] for event in searched_events(team))
        answers = {"SQLite FTS5": [Answer(fts5(question["q"])) for question in questions]}
        answers["Keyword"] = _ask(search, questions, mode="keyword")
        if has_meaning:
            answers["Default install"] = _ask(search, questions)
            times["No notes"] = _time_both_ways(search, questions)
        answers["Alternatives, by keyword"] = _ask(search, questions, with_alternatives=True, mode="keyword")
        if has_meaning:
            answers["Alternatives, default install"] = _ask(search, questions, with_alternatives=True)
        if options.notes:
            _store_notes(person, json.loads(options.notes.read_text()))
            answers["Notes, by keyword"] = _ask(search, questions, mode="keyword")
        if options.notes and has_meaning:
            print(f"\nEmbedding the notes took {wait_until_embedded(person):.0f} s more.")
            answers["Notes, default install"] = _ask(search, questions)
            times["With notes"] = _time_both_ways(search, questions)
    return answers, times


def _print_quality(title, questions, answers_by_system, positions):
    by_style = {style: [at for at in positions if questions[at]["style"] == style] for style in STYLES}
    by_style = {style: chosen for style, chosen in by_style.items() if chosen}
    rows = []
    for system, answers in answers_by_system.items():
        figures = []
        for chosen in by_style.values():
            figures += quality([questions[at] for at in chosen], [answers[at].sessions for at in chosen])
        rows.append([system, *(f"{figure:.2f}" for figure in figures)])
    counts = " and ".join(f"{len(chosen)} {style}" for style, chosen in by_style.items())
    header = [f"{measure}, {style}" for style in by_style for measure in ("hit@1", "hit@5", "MRR@10")]
    table(f"{title}: {counts} questions", ["", *header], rows)


def _print_weakness(questions, answers_by_system):
    rows = []
    for system, answers in answers_by_system.items():
        if answers[0].is_weak is None:
            continue
        when_right, when_wrong = [], []
        for question, answer in zip(questions, answers, strict=True):
            is_right = any(session in question["sessions"] for session in answer.sessions[:5])
            (when_right if is_right else when_wrong).append(answer.is_weak)
        rows.append([system, *(f"{sum(flags)} of {len(flags)}" for flags in (when_right, when_wrong))])
    table("Answers that coverage calls weak", ["", "The session is in the first five", "It is not"], rows)


def _print_times(times_by_stage):
    rows = []
    for stage, times in times_by_stage.items():
        ratio = statistics.median(times["meaning"]) / statistics.median(times["keyword"])
        rows.append([stage, spread(times["keyword"]), spread(times["meaning"]), f"{ratio:.1f}"])
    table("A search over HTTP, p50 / p95 ms", ["", "Keyword", "Keyword and meaning", "Ratio of the medians"], rows)


def run(options):
    questions = json.loads(options.commit_questions.read_text())
    answers, times = _measure_kapacitor(options, questions)
    if options.agentsview:
        peer = agentsview(options.agentsview, options.corpus, [question["q"] for question in questions], {})
        answers = {"agentsview, OR": [Answer(sessions) for sessions in peer["found"]]} | answers
    for title, positions in halves(questions).items():
        _print_quality(title, questions, answers, positions)
    _print_weakness(questions, answers)
    if times:
        _print_times(times)
