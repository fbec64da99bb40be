"""Generated text with the statistics of agents' sessions: Zipf's law, recurring phrases and a topic for each session."""

import re
import sysconfig
from collections import Counter
from pathlib import Path

import numpy as np

from kapacitor_server.text.tokens import STOP_WORDS

TOPIC_WORDS = range(30, 3000)
"""The ranks of the words that a session can be about. Only these count towards a generated vector."""

_STOP_WORDS_BY_USE = "the to a and is in of it that for on with not this be as but so are if from at now by or no an"
_INVENTED_WORDS = 80_000
_NAMES_IN_CODE = 25_000
_PHRASES = 60_000
_SHARES = {"stop words": 0.27, "words": 0.58, "names in code": 0.05, "phrases": 0.10}
_TOPICAL_SHARE = 0.22
_LOTTERY_TICKETS = 1 << 23


def _zipf(count, flatness):
    weights = 1 / (np.arange(count) + flatness) ** 1.1
    return weights / weights.sum()


def _programmers_words():
    """English as programmers write it, commonest first, counted in Python's own library."""
    counts = Counter()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        counts.update(re.findall(r"\b[a-z]{3,14}\b", path.read_text(errors="replace")))
    return [word for word, _ in counts.most_common() if word not in STOP_WORDS]


def _invented_words(rng):
    syllables = np.array([consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aiou"])
    return ["".join(parts) for parts in rng.choice(syllables, (_INVENTED_WORDS, 4))]


def _names_in_code(rng, words):
    forms = ["{0}_{1}", "{0}{2}", "src/{0}/{1}.py", "{0}.{1}()", "--{0}-{1}"]
    pairs = rng.choice(len(words), (_NAMES_IN_CODE, 2), p=_zipf(len(words), 30))
    return [
        forms[number % len(forms)].format(words[first], words[second], words[second].title())
        for number, (first, second) in enumerate(pairs)
    ]


def _phrases(rng, words, stop_words):
    weights = np.concatenate([0.7 * _zipf(len(words), 10), 0.3 * _zipf(len(stop_words), 2)])
    drawn = rng.choice(np.array([*words, *stop_words], object), (_PHRASES, 5), p=weights)
    return [" ".join(row[:length]) for row, length in zip(drawn, rng.integers(2, 6, _PHRASES), strict=True)]


class Language:
    """A text is a row of units. A unit is a word, a name in code or a phrase, and a word's number is its rank."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.words = list(dict.fromkeys([*_programmers_words(), *_invented_words(rng)]))
        stop_words = list(dict.fromkeys([*_STOP_WORDS_BY_USE.split(), *sorted(STOP_WORDS)]))
        names = _names_in_code(rng, self.words[:5000])
        self.phrases = _phrases(rng, self.words, stop_words)
        self._units = np.array([*self.words, *stop_words, *names, *self.phrases], object)
        weights = [
            _SHARES["words"] * _zipf(len(self.words), 10),
            _SHARES["stop words"] * _zipf(len(stop_words), 2),
            _SHARES["names in code"] * _zipf(len(names), 30),
            _SHARES["phrases"] * _zipf(len(self.phrases), 10),
        ]
        # Drawing a ticket is several times faster than a search of the cumulative weights.
        tickets = np.ceil(np.concatenate(weights) * _LOTTERY_TICKETS).astype(int)
        self._lottery = np.repeat(np.arange(len(self._units), dtype=np.int32), tickets)

    def topic(self, rng):
        """The units that one session dwells on, each as often as it should be drawn."""
        subjects = rng.integers(TOPIC_WORDS.start, TOPIC_WORDS.stop, 8)
        return np.concatenate([np.repeat(subjects, 6), self._draw(rng, 150), rng.integers(len(self._units), size=12)])

    def units(self, rng, topic, count):
        units = self._draw(rng, count)
        is_topical = rng.random(count) < _TOPICAL_SHARE
        units[is_topical] = rng.choice(topic, is_topical.sum())
        return units

    def spell(self, units):
        return self._units[units].tolist()

    def _draw(self, rng, count):
        return self._lottery[rng.integers(len(self._lottery), size=count)]
