"""Finds an embedding model's files: in a folder, in the cache, or on Hugging Face."""

from pathlib import Path

TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
CONFIG = "config.json"
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx", "model.safetensors")
"""In order of preference."""


def model_folder(model: str, cache_dir: Path) -> Path:
    """A model that is in the cache needs no network."""
    if Path(model).is_dir():
        return Path(model)
    return _cached(model, cache_dir / "models") or _downloaded(model, cache_dir / "models")


def weights_in(folder: Path) -> Path:
    for name in _WEIGHTS:
        if (folder / name).exists():
            return folder / name
    raise OSError(f"{folder} has none of {', '.join(_WEIGHTS)}")


def _cached(model: str, cache: Path) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for name in _WEIGHTS:
        path = try_to_load_from_cache(model, name, cache_dir=cache)
        if isinstance(path, str):
            return Path(path.removesuffix(name))
    return None


def _downloaded(model: str, cache: Path) -> Path:
    """The weights come last, so a folder that has them is complete."""
    from huggingface_hub import hf_hub_download, list_repo_files

    offered = list_repo_files(model)
    weights = next((name for name in _WEIGHTS if name in offered), None)
    if weights is None:
        raise OSError(f"{model} has none of {', '.join(_WEIGHTS)}")
    tokenizer = hf_hub_download(model, TOKENIZER, cache_dir=cache)
    for name in (POOLING, CONFIG, weights):
        if name in offered:
            hf_hub_download(model, name, cache_dir=cache)
    return Path(tokenizer).parent
