"""Turns a ModernBERT checkpoint, such as granite's, into an ONNX model, so that running it needs no PyTorch.

The graph takes one text, with no padding. `tests/text/test_embedding.py` compares its vectors with those of the
`transformers` library.
"""

from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches numpy the bfloat16 in which the weights are stored)
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

_OPSET = 20
_IR_VERSION = 9
_RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators
_LARGEST_WEIGHT = 63  # with all 8 bits, sums overflow on processors that have AVX2 but not VNNI

Value = str
"""The name of a tensor in the graph."""


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, array: NDArray[Any]) -> Value:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name

    def integers(self, *numbers: int) -> Value:
        return self.constant(np.array(numbers, np.int64))

    def apply(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def split(self, value: Value, parts: int, axis: int) -> list[Value]:
        outputs = [f"Split_{len(self.nodes)}_{part}" for part in range(parts)]
        self.nodes.append(helper.make_node("Split", [value], outputs, axis=axis, num_outputs=parts))
        return outputs


class _Encoder:
    """Lays out the forward pass. Between layers, a value has one row for each token."""

    def __init__(self, config: dict[str, Any], weights: dict[str, NDArray[Any]], max_tokens: int) -> None:
        self.graph = _Graph()
        self._config = config
        self._weights = weights
        self._positions = np.arange(max_tokens)
        self._heads = config["num_attention_heads"]
        self._head_size = config["hidden_size"] // self._heads

    def encode(self, batch_of_ids: Value) -> Value:
        graph, config = self.graph, self._config
        ids = graph.apply("Reshape", batch_of_ids, graph.integers(-1))
        length = graph.apply("Shape", ids)
        global_rotation = self._rotation(config["global_rope_theta"], length)
        local_rotation = self._rotation(config["local_rope_theta"], length)
        window = self._window(length)

        hidden = self._normalised(self._looked_up(ids), "embeddings.norm")
        for number in range(config["num_hidden_layers"]):
            layer = f"layers.{number}"
            attended = self._normalised(hidden, f"{layer}.attn_norm") if number else hidden
            if number % config["global_attn_every_n_layers"] == 0:
                attention = self._attention(attended, f"{layer}.attn", global_rotation, window=None)
            else:
                attention = self._attention(attended, f"{layer}.attn", local_rotation, window)
            hidden = graph.apply("Add", hidden, attention)
            hidden = graph.apply("Add", hidden, self._feed_forward(hidden, layer))
        return graph.apply("Unsqueeze", self._normalised(hidden, "final_norm"), graph.integers(0))

    def _looked_up(self, ids: Value) -> Value:
        """The table is two fifths of the weights, so it is kept at half precision."""
        table = self.graph.constant(self._weights["embeddings.tok_embeddings.weight"].astype(np.float16))
        return self.graph.apply("Cast", self.graph.apply("Gather", table, ids), to=TensorProto.FLOAT)

    def _normalised(self, value: Value, name: str) -> Value:
        scale = self.graph.constant(self._weights[f"{name}.weight"].astype(np.float32))
        return self.graph.apply("LayerNormalization", value, scale, epsilon=self._config["norm_eps"])

    def _linear(self, value: Value, name: str) -> Value:
        """In whole numbers, which is twice as fast, and leaves a vector's cosine with the exact one above 0.99."""
        graph = self.graph
        matrix = self._weights[f"{name}.weight"].astype(np.float32).T
        column_scales = np.maximum(np.abs(matrix).max(axis=0), 1e-9) / _LARGEST_WEIGHT
        rounded = np.round(matrix / column_scales).astype(np.int8)
        inputs = [value, graph.constant(rounded), graph.constant(column_scales)]
        return graph.apply("DynamicQuantizeMatMul", *inputs, domain=_RUNTIME_DOMAIN)

    def _feed_forward(self, hidden: Value, layer: str) -> Value:
        widened = self._linear(self._normalised(hidden, f"{layer}.mlp_norm"), f"{layer}.mlp.Wi")
        signal, gate = self.graph.split(widened, 2, axis=1)
        gated = self.graph.apply("Mul", self.graph.apply("Gelu", signal), gate)
        return self._linear(gated, f"{layer}.mlp.Wo")

    def _attention(self, hidden: Value, name: str, rotation: tuple[Value, Value], window: Value | None) -> Value:
        graph = self.graph
        projected = self._linear(hidden, f"{name}.Wqkv")
        by_token = graph.apply("Reshape", projected, graph.integers(-1, 3 * self._heads, self._head_size))
        queries, keys, values = graph.split(graph.apply("Transpose", by_token, perm=[1, 0, 2]), 3, axis=0)
        scale = graph.constant(np.array(self._head_size**-0.5, np.float32))
        queries = graph.apply("Mul", self._rotated(queries, *rotation), scale)
        keys = graph.apply("Transpose", self._rotated(keys, *rotation), perm=[0, 2, 1])
        scores = graph.apply("MatMul", queries, keys)
        if window:
            scores = graph.apply("Add", scores, window)
        by_head = graph.apply("MatMul", graph.apply("Softmax", scores), values)
        by_token = graph.apply("Transpose", by_head, perm=[1, 0, 2])
        joined = graph.apply("Reshape", by_token, graph.integers(-1, self._heads * self._head_size))
        return self._linear(joined, f"{name}.Wo")

    def _rotated(self, value: Value, cosines: Value, sines: Value) -> Value:
        """Rotary position embedding: each number of the first half turns with its partner in the second."""
        graph = self.graph
        first, second = graph.split(value, 2, axis=2)
        quarter_turned = graph.apply("Concat", graph.apply("Neg", second), first, axis=2)
        return graph.apply("Add", graph.apply("Mul", value, cosines), graph.apply("Mul", quarter_turned, sines))

    def _rotation(self, theta: float, length: Value) -> tuple[Value, Value]:
        frequencies = theta ** (-np.arange(0, self._head_size, 2) / self._head_size)
        angles = np.tile(np.outer(self._positions, frequencies), 2)
        return self._cut(np.cos(angles), length, axes=[0]), self._cut(np.sin(angles), length, axes=[0])

    def _window(self, length: Value) -> Value:
        """Added to the scores of a local layer, this hides the tokens that are too far away."""
        distances = np.abs(self._positions[:, None] - self._positions)
        return self._cut(np.where(distances <= self._config["local_attention"] // 2, 0, -1e9), length, axes=[0, 1])

    def _cut(self, table: NDArray[Any], length: Value, axes: list[int]) -> Value:
        """A table that was made for the longest text, cut to this one's length."""
        graph = self.graph
        value = graph.constant(table.astype(np.float32))
        for axis in axes:
            value = graph.apply("Slice", value, graph.integers(0), length, graph.integers(axis))
        return value


def as_onnx(config: dict[str, Any], safetensors_file: Path, max_tokens: int) -> bytes:
    has_biases = any(config.get(name) for name in ("attention_bias", "mlp_bias", "norm_bias"))
    if config.get("model_type") != "modernbert" or config["hidden_activation"] != "gelu" or has_biases:
        raise ValueError("Only a ModernBERT with GELU and no biases can be run without an ONNX file.")
    encoder = _Encoder(config, load_file(safetensors_file), max_tokens)
    output = encoder.encode("input_ids")
    graph = helper.make_graph(
        encoder.graph.nodes,
        "modernbert",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, "tokens", config["hidden_size"]])],
        encoder.graph.constants,
    )
    operator_sets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
    model: bytes = helper.make_model(graph, opset_imports=operator_sets, ir_version=_IR_VERSION).SerializeToString()
    return model
