"""Stands in for embedding half a million texts, which would take most of a day."""

import struct

import numpy as np

from kapacitor_server.settings import Settings
from kapacitor_server.text.embedding import load_embedder
from tests.bench.large.language import TOPIC_WORDS

_NOISE = 0.5


class WordVectors:
    """A text's vector is the sum of the real model's vectors of its topic words, plus noise."""

    def __init__(self, model, vectors):
        self.model = model
        self._centre = vectors.mean(axis=0)
        self._offsets = vectors - self._centre
        self._radius = np.linalg.norm(self._offsets, axis=1).mean()

    @classmethod
    def embed(cls, words):
        """`words` are in the order of their ranks."""
        settings = Settings()
        embedder = load_embedder(settings.semantic_model, settings.cache_dir)
        return cls(
            embedder.name, np.array([embedder.embed(word) for word in words[TOPIC_WORDS.start : TOPIC_WORDS.stop]])
        )

    def halfvec(self, rng, units):
        """In pgvector's binary form."""
        words = units[(units >= TOPIC_WORDS.start) & (units < TOPIC_WORDS.stop)] - TOPIC_WORDS.start
        noise = rng.standard_normal(len(self._centre), np.float32)
        direction = _of_length_one(self._offsets[words].sum(axis=0)) + _NOISE * _of_length_one(noise)
        vector = _of_length_one(self._centre + self._radius * _of_length_one(direction))
        return struct.pack(">hh", len(vector), 0) + vector.astype(">f2").tobytes()


def _of_length_one(vector):
    return vector / (np.sqrt(vector @ vector) or 1)
