"""Vectors in pgvector's text form."""

from collections.abc import Sequence

from kapacitor_server.text.embedding import Embedder, Vector


def as_text(vector: Vector) -> str:
    return "[" + ",".join(f"{number:.4f}" for number in vector.tolist()) + "]"


def as_vector(embedder: Embedder, text: str) -> str:
    return as_text(embedder.embed(text))


def as_vectors(embedder: Embedder, texts: Sequence[str]) -> list[str]:
    return [as_vector(embedder, text) for text in texts]
