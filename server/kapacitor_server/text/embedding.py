"""Turns text into vectors with a small ONNX model. Only the `semantic` extra has what this needs."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_TOKENS = 256
PIECE_CHARS = 700
MAX_PIECES = 4
CONTEXT_CHARS = 250
_SHORTEST = {"user": 40, "assistant": 100}
_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx")


def pieces_to_embed(kind: str, text: str, before: str) -> list[str]:
    """Splits what a person or an agent said into pieces. Other kinds of event, and short remarks, give none.

    The first piece starts with `before`, the text that this one answers.
    """
    if kind not in _SHORTEST:
        return []
    pieces: list[str] = []
    while len(text) >= _SHORTEST[kind] and len(pieces) < MAX_PIECES:
        end = _end_of_piece(text)
        pieces.append(text[:end])
        text = text[end:]
    if pieces:
        pieces[0] = f"{before}\n{pieces[0]}"
    return pieces


def _end_of_piece(text: str) -> int:
    """A piece ends at a line break if its second half has one."""
    if len(text) <= PIECE_CHARS:
        return len(text)
    line_break = text.rfind("\n", PIECE_CHARS // 2, PIECE_CHARS)
    return line_break + 1 if line_break >= 0 else PIECE_CHARS


def _model_file(model: str, cache_dir: Path, *names: str) -> str:
    """The path of the first of `names` that the model has: in its folder, in the cache, or from Hugging Face."""
    from huggingface_hub import hf_hub_download

    if os.path.isdir(model):
        paths = [os.path.join(model, name) for name in names]
        return next(filter(os.path.exists, paths), names[0])
    failure = None
    for only_cached in (True, False):
        for name in names:
            try:
                return str(hf_hub_download(model, name, cache_dir=cache_dir / "models", local_files_only=only_cached))
            except Exception as error:  # the hub's errors share no base class with those of its HTTP client
                failure = error
    raise OSError(f"{names[0]} of {model} could not be fetched: {failure}")


class Embedder:
    def __init__(self, model: str, cache_dir: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.name = model
        tokenizer = Tokenizer.from_file(_model_file(model, cache_dir, "tokenizer.json"))
        tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are for requests
        self._session: Any = onnxruntime.InferenceSession(_model_file(model, cache_dir, *_MODEL_FILES), options)

    def closeness(self, similarities: NDArray[np.float64]) -> NDArray[np.float64]:
        """About 0 is unrelated, 0.25 is the least worth showing, and 1 is identical."""
        return similarities

    def embed(self, text: str) -> NDArray[np.float32]:
        """One text at a time: padding a batch is no faster on a CPU, and changes a quantised model's output."""
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        accepted = {wanted.name: inputs[wanted.name] for wanted in self._session.get_inputs()}
        hidden_states, *_ = self._session.run(None, accepted)
        (token_vectors,) = hidden_states  # The batch holds one text.
        vector: NDArray[np.float32] = token_vectors.mean(axis=0)
        return vector / np.float32(np.linalg.norm(vector))


load_embedder = functools.cache(Embedder)
