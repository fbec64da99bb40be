"""Draws the queries from a sample of the stored sessions."""

import random
import re
from collections import Counter, defaultdict

from kapacitor_server.search.keyword.passages import PASSAGE_EVENTS
from kapacitor_server.text.tokens import STOP_WORDS, stem

_SAMPLE = """
    SELECT stream_id, index, kind, text FROM events
    WHERE tenant_id = %(tenant)s AND kind IN ('user', 'assistant', 'tool_call') AND stream_id = ANY(ARRAY(
        SELECT main_stream_id FROM sessions WHERE tenant_id = %(tenant)s AND visibility = 'org' ORDER BY public_key LIMIT 150))
    ORDER BY stream_id, index"""
_PLAIN_WORD = re.compile(r"(?<!\S)[a-z]+(?!\S)")
_PHRASE_LENGTHS = (2, 3, 4)


class Sample:
    def __init__(self, admin, tenant_id):
        windows = defaultdict(set)
        self._speech = []
        for stream_id, index, kind, text in admin.execute(_SAMPLE, {"tenant": tenant_id}):
            windows[stream_id, index // PASSAGE_EVENTS].update(_PLAIN_WORD.findall(text))
            if kind != "tool_call" and len(words := text.split()) >= 12:
                self._speech.append(words)
        counts = Counter(word for words in windows.values() for word in words - STOP_WORDS)
        self._by_use = sorted(counts, key=lambda word: (-counts[word], word))
        stem_counts = Counter(term for words in windows.values() for term in set(map(stem, words)))
        self._common = sorted(self._by_use, key=lambda word: abs(stem_counts[stem(word)] - len(windows) / 2))[:30]
        self._phrases = {length: self._counted_phrases(length) for length in _PHRASE_LENGTHS}

    def queries(self, seed, of_a_kind=20):
        """The mix, by kind, and the queries that are measured apart from it."""
        rng = random.Random(seed)

        def rare():
            return rng.choice(self._by_use[len(self._by_use) // 2 :])

        def common():
            return rng.choice(self._common)

        def words(count):
            return " ".join(rng.sample(self._by_use[:2000], count))

        def phrase(part):
            return f'"{rng.choice(self._phrases[rng.choice(_PHRASE_LENGTHS)][part])}"'

        def some(draw, count=of_a_kind):
            return [draw() for _ in range(count)]

        # Phrases are a sixth of the mix, as in that of the team corpus.
        half, quarter = max(of_a_kind // 2, 1), max(of_a_kind // 4, 1)
        mix = {
            "no match": some(lambda: "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=9))),
            "rare": some(rare),
            "common": some(common),
            "three words": some(lambda: words(3)),
            "question": some(lambda: " ".join(["why", *(word.lstrip("-") for word in rng.choice(self._speech)[:10])])),
            "frequent phrase": some(lambda: phrase(slice(20)), half),
            "rare phrase": some(lambda: phrase(slice(-2000, None)), half),
        }
        exclusions = {
            "two words, without a common one": some(lambda: f"{words(2)} -{common()}", quarter),
            "a common word, without another": some(lambda: f"{common()} -{words(1)}", quarter),
        }
        when = {kind: mix[kind][:quarter] for kind in ("rare", "common", "frequent phrase")}
        return {"mix": mix, "exclusions": exclusions, "when": when}

    def _counted_phrases(self, length):
        """Commonest first. Each has a word that is no stop word."""
        runs = (words[start : start + length] for words in self._speech for start in range(len(words) - length + 1))
        counts = Counter(" ".join(run) for run in runs if all(map(str.isalpha, run)) and not STOP_WORDS.issuperset(run))
        return [phrase for phrase, _ in counts.most_common()]
