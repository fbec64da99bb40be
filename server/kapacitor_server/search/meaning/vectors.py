"""Vectors in pgvector's text form."""

from collections.abc import Sequence

from kapacitor_server.text.embedding import Embedder


def as_vector(embedder: Embedder, text: str) -> str:
    return "[" + ",".join(f"{number:.4f}" for number in embedder.embed(text).tolist()) + "]"


def as_vectors(embedder: Embedder, texts: Sequence[str]) -> list[str]:
    return [as_vector(embedder, text) for text in texts]
