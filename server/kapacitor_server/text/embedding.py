"""Turns text into vectors with a small model, on ONNX Runtime. Only the `semantic` extra has what this needs."""

import ctypes
import functools
import json
import platform
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kapacitor_server.text.model_files import CONFIG, POOLING, TOKENIZER, model_folder, weights_in

MAX_TOKENS = 512

# Their similarity to each other shows what this model gives to texts that have nothing in common.
# Stored signs are relative to their mean, so a change here needs a new `recipe_of`.
_UNRELATED_TEXTS = (
    "Why does the login page redirect twice?",
    "The invoice total is rounded before tax is added.",
    "Add an index to speed up the nightly report.",
    "Slice the onions thinly and fry them in butter.",
    "The compiler warns about an unused variable.",
    "Which train goes to the airport on Sundays?",
)

Vector = NDArray[np.float32]


class Embedder:
    def __init__(self, model: str, cache_dir: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.name = model
        folder = model_folder(model, cache_dir)
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        self._pools_first_token = _pools_first_token(folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are for requests
        self._session: Any = onnxruntime.InferenceSession(_onnx_model(folder), options)
        # The session keeps the model's bytes only in order to fall back on another kind of processor.
        self._session.disable_fallback()
        self._session._model_bytes = None
        _return_free_memory()
        self._input_names = [wanted.name for wanted in self._session.get_inputs()]
        unrelated = [self.embed(text) for text in _UNRELATED_TEXTS]
        self._unrelated_similarity = _mean_similarity(unrelated)
        self.centre: Vector = np.mean(unrelated, axis=0)
        """What this model's vectors have in common, whatever the text."""

    def embed(self, text: str) -> Vector:
        """One text at a time: padding a batch is no faster on a CPU, and changes a quantised model's output."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        hidden_states, *_ = self._session.run(None, {name: inputs[name] for name in self._input_names})
        (token_vectors,) = hidden_states  # The batch holds one text.
        vector: Vector = token_vectors[0] if self._pools_first_token else token_vectors.mean(axis=0)
        return vector / np.float32(np.linalg.norm(vector))

    def closeness(self, similarities: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """Cosines on a scale that suits every model: about 0 for unrelated texts, and 1 for the same text.

        Unrelated texts have a cosine near 0 with MiniLM, but near 0.7 with granite.
        """
        above_unrelated = np.asarray(similarities, np.float64) - self._unrelated_similarity
        return above_unrelated / (1 - self._unrelated_similarity)


def _pools_first_token(folder: Path) -> bool:
    """Sentence Transformers' file says so. A model without it is pooled by the mean."""
    if not (folder / POOLING).exists():
        return False
    pooling = json.loads((folder / POOLING).read_bytes())
    return bool(pooling.get("pooling_mode_cls_token")) or pooling.get("pooling_mode") == "cls"


def _onnx_model(folder: Path) -> Path | bytes:
    weights = weights_in(folder)
    if weights.suffix == ".onnx":
        return weights
    from kapacitor_server.text.modernbert import as_onnx

    return as_onnx(json.loads((folder / CONFIG).read_bytes()), weights, MAX_TOKENS)


def _return_free_memory() -> None:
    """Building the model takes far more memory than running it, and glibc would keep that."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _mean_similarity(vectors: list[Vector]) -> float:
    similarities = np.array(vectors) @ np.array(vectors).T
    return float(similarities[np.triu_indices(len(vectors), 1)].mean())


load_embedder = functools.cache(Embedder)
