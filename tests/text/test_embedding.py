"""The embedding models, run without PyTorch."""

import json

import numpy as np
import pytest

from kapacitor_server.settings import Settings
from kapacitor_server.text.embedding import Embedder, load_embedder
from kapacitor_server.text.model_files import model_folder

GRANITE = "ibm-granite/granite-embedding-small-english-r2"
MINILM = "Xenova/all-MiniLM-L6-v2"
SHORT = "Why did we pick a queue here?"
# Longer than a local layer's window.
LONG = " ".join(f"Step {n} retries the payment with the same idempotency key." for n in range(20))
# The start of each vector in thousandths, from the `transformers` library at full precision.
STARTS = {
    SHORT: "67 -61 -10 -11 35 -74 -9 -23 -19 -20 -3 -8 -10 -49 39 14 40 20 -27 35 -11 20 -7 -14",
    LONG: "31 -7 -6 33 29 -2 15 20 4 42 -2 0 -17 68 37 0 39 -23 -59 -20 33 18 -14 11",
}


@pytest.mark.parametrize("text", STARTS, ids=["short", "long"])
def test_granite_gives_the_vectors_of_its_reference_implementation(text):
    vector = load_embedder(GRANITE, Settings().cache_dir).embed(text)
    expected = np.array(STARTS[text].split(), float) / 1000
    assert vector[:24] == pytest.approx(expected, abs=0.015)
    assert np.corrcoef(vector[:24], expected)[0, 1] > 0.98


@pytest.mark.parametrize("model", [GRANITE, MINILM])
def test_closeness_has_one_scale_for_every_model(model):
    embedder = load_embedder(model, Settings().cache_dir)
    query = embedder.embed("the site feels slow on mobile")
    texts = ["The landing page now loads a second faster on phones.", "Customers were billed twice for one order."]
    related, unrelated = embedder.closeness(np.array([embedder.embed(text) @ query for text in texts]))
    assert related > 0.3 and abs(unrelated) < 0.2


def test_a_folder_is_pooled_by_its_first_token_if_its_pooling_file_says_so(tmp_path):
    for entry in model_folder(MINILM, Settings().cache_dir).iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    by_mean = Embedder(str(tmp_path), tmp_path).embed(SHORT)
    assert by_mean == pytest.approx(load_embedder(MINILM, Settings().cache_dir).embed(SHORT))
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert Embedder(str(tmp_path), tmp_path).embed(SHORT) @ by_mean < 0.9


def test_a_folder_without_weights_is_refused_with_the_files_that_would_do(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(model_folder(MINILM, Settings().cache_dir) / "tokenizer.json")
    with pytest.raises(OSError, match=r"none of onnx/model_quantized\.onnx"):
        Embedder(str(tmp_path), tmp_path)
