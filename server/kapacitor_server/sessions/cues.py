"""Finds the sentences of one message that give a cause, a decision, a rejected alternative or an outcome. Pure.

The cues are English. An outcome is found by its place in the reply, so other languages still get those.
"""

import re
from typing import NamedTuple

from kapacitor_server.sessions.prose import Sentence, announces_more, passage
from kapacitor_server.sessions.sections import Label

_LEAST_SCORE = 3.0
_REMARK_CHARS = 260

# A sentence scores the sum of the cues that it holds, so a weak cue counts only beside another.
_CUES: dict[Label, list[tuple[float, str]]] = {
    Label.CAUSE: [
        (5, r"root cause(?: is| was|:)|caused by|the culprit"),
        (5, r"(?:real|actual|underlying) (?:issue|problem|bug|cause)(?: is| was|:)"),
        (4, r"(?:the|this) (?:issue|problem|bug|cause|reason|failure)(?: here)?(?: is| was|:)"),
        (4, r"^(?:bug|problem|cause):"),
        (3.5, r"turns out|turned out|that's why|which is why|this is why|this explains|(?:happens|happened) (?:because|when)"),
        (3, r"(?:fails?|failed|failing|broke|breaks|hangs?|crashe[sd]) (?:because|since)|(?:was|were) causing"),
        (2, r"because|due to|causing|causes"),
        (1, r"never|wasn't|weren't|didn't|silently|stale|race|wrong|incorrectly|missing"),
    ],
    Label.DECIDED: [
        (5, r"decided|decision(?: is|:)|(?:we|i) (?:chose|picked|went with|opted|settled on)|going with"),
        (5, r"(?:let's|i'll|we'll) (?:go|stick) with|(?:let's|we'll) (?:use|keep|drop|switch to)"),
        (4, r"the (?:\w+ )?(?:fix|solution)(?: is to| was to| was \w+ing|:)"),
        (4, r"i(?:'d| would)? (?:recommend|lean towards?)|recommendation(?: is|:)|verdict:"),
        (3, r"the (?:right|best|better|simplest|cleanest|safest|correct) (?:approach|option|way|choice|place)"),
        (3, r"safe to merge|ready to merge|intentionally|deliberately|by design|on purpose|trade-?off"),
        (2, r"instead of|rather than|in favou?r of|switched (?:to|from)"),
        (1, r"because|so that|to avoid|avoids|this way|simpler|safer"),
    ],
    Label.RULED_OUT: [
        (5.5, r"ruled out|(?:we|i) (?:rejected|considered)|decided against|(?:was|were) rejected"),
        (4, r"(?:won't|wouldn't) (?:work|help)|not worth|overkill|(?:a|are) false positives?|not (?:a real|an) (?:issue|bug)"),
        (2, r"reverted|no need (?:to|for)|(?:don't|doesn't) need|would (?:break|require|mean)|we (?:can't|cannot)"),
        (1, r"because"),
    ],
}  # fmt: skip
_HEADINGS = {
    Label.CAUSE: re.compile(r"(?:the )?(?:root cause|cause|problem|bug|issue|why\b.*|what was wrong|diagnosis):?$"),
    Label.DECIDED: re.compile(
        r"(?:the |my )?(?:fix|solution|(?:design )?decisions?|recommendation|verdict|conclusion):?$"
    ),
    Label.RULED_OUT: re.compile(r"(?:alternatives?|rejected|why not)\b"),
}
_HEADING_SCORE = 4.5
_PATTERNS = {
    label: [(score, re.compile(rf"\b(?:{cue})(?!\w)")) for score, cue in cues] for label, cues in _CUES.items()
}
# Most sentences hold no cue. One search for any that could lead to a quote spares them the others.
_ANY_CUE = re.compile(r"\b(?:" + "|".join(cue for cues in _CUES.values() for score, cue in cues if score >= 2) + ")")

_GUESS = re.compile(r"\b(?:might|likely|maybe|perhaps|could be|may be|not sure|wait|hmm|let me|if the)\b")
_HOUSEKEEPING = re.compile(
    r"\b(?:lint\w*|gofmt|formatt\w+|unused|imports?|compil\w+|typo|nolint|diagnostics|test (?:case|setup)|my test|the edit)\b"
)
_LEANS_ON_PREVIOUS = re.compile(r"(?:this|that|it|these|they|which|so)\b", re.IGNORECASE)
_RETRACTION = re.compile(
    r"(?i)\bi was (?:wrong|mistaken)\b|\bmy (?:earlier|previous|first) \w+ was (?:wrong|incorrect)\b"
)
_SUMMING_UP = re.compile(r"(?:summary|conclusion|verdict|bottom line|tl;dr|overall(?: assessment)?):?$")
_WORK_DONE = re.compile(
    r"(?i)\b(?:fixed|added|removed|implemented|created|renamed|replaced|moved|updated|changed|reverted|refactored|now)\b"
)


class Remark(NamedTuple):
    label: Label
    score: float
    text: str


def remarks_in(sentences: list[Sentence]) -> list[Remark]:
    """The best one for each label, if it is good enough."""
    best: dict[Label, Remark] = {}
    for position, sentence in enumerate(sentences):
        if sentence.form == "heading":
            continue
        opens_section = position == 0 or sentences[position - 1].heading != sentence.heading
        opens_section = opens_section or sentences[position - 1].form == "heading"
        label, score = _classified(sentence.text.lower(), sentence.heading if opens_section else "")
        if score < _LEAST_SCORE or (label in best and best[label].score >= score):
            continue
        text = _in_context(sentences, position)
        if len(text) >= 25:
            best[label] = Remark(label, score, text)
    return list(best.values())


def _classified(text: str, heading: str) -> tuple[Label, float]:
    scores = {label: _HEADING_SCORE for label, pattern in _HEADINGS.items() if heading and pattern.match(heading)}
    if _ANY_CUE.search(text):
        for label, patterns in _PATTERNS.items():
            scores[label] = scores.get(label, 0) + sum(score for score, pattern in patterns if pattern.search(text))
    if not scores or text.endswith("?"):
        return Label.CAUSE, 0
    label = max(scores, key=scores.__getitem__)
    doubts = bool(_GUESS.search(text)) + bool(_HOUSEKEEPING.search(text))
    return label, scores[label] - 2 * doubts


def _in_context(sentences: list[Sentence], position: int) -> str:
    """A sentence such as "That's why it hung" needs the one before it, and a short one needs the next."""
    sentence = sentences[position]
    if position and _LEANS_ON_PREVIOUS.match(sentence.text):
        previous = sentences[position - 1]
        length = len(previous.text) + len(sentence.text)
        if previous.line == sentence.line and length < _REMARK_CHARS:
            return passage([previous, sentence], length, _REMARK_CHARS)
    following = [other for other in sentences[position : position + 5] if other.heading == sentence.heading]
    return passage(following, 110, _REMARK_CHARS)


def retracts(sentence: Sentence) -> bool:
    return bool(_RETRACTION.search(sentence.text))


def outcome_in(sentences: list[Sentence], limit: int) -> str:
    """A reply leads with its result, once the cheers and announcements are gone. A long one may sum it up at the end."""
    statements = [sentence for sentence in sentences if not sentence.text.endswith(("?", "？"))]
    statements = [sentence for sentence in statements if not retracts(sentence)]
    summing_up = [sentence for sentence in statements if _SUMMING_UP.match(sentence.heading)]
    is_summed_up = sum(len(sentence.text) for sentence in summing_up) >= 80
    leads_with_work = any(_WORK_DONE.search(sentence.text) for sentence in statements[:1])
    return passage(summing_up if is_summed_up and not leads_with_work else statements, limit * 2 // 3, limit)


def outcome_score(reply: str, sentences: list[Sentence]) -> float:
    """From 0, for a reply that says nothing, to 4 for a full report of work done."""
    length = sum(len(sentence.text) for sentence in sentences)
    reports_work = any(_WORK_DONE.search(sentence.text) for sentence in sentences[:4])
    score = min(length / 100, 2) + min(length / 1000, 1) + reports_work
    return score / 3 if announces_more(reply) else score
