"""Writes an ONNX graph, for nets that are published as bare weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSET = 13


class Graph:
    """An ONNX graph builder. Calling it adds an operator and returns the name of that operator's output."""

    def __init__(self, **inputs: Sequence[int | str]) -> None:
        """Declare the inputs by their shapes, in which a string names a dynamic dimension."""
        self._inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()]
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, values: np.ndarray) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values.astype("f4" if values.dtype.kind == "f" else "i8"), name))
        return name

    def convolve(
        self, image: str, filters: np.ndarray, biases: np.ndarray, stride: int = 1, padded: bool = True
    ) -> str:
        """Add a convolution with (out, in, k, k) `filters`. `padded` selects "same" padding."""
        side = filters.shape[-1]
        pads = [padded * (side // 2)] * 4
        return self("Conv", image, filters, biases, kernel_shape=[side] * 2, strides=[stride] * 2, pads=pads)

    def pool(self, operator: str, image: str, side: int) -> str:
        """Add a pooling layer with a stride of 2."""
        return self(operator, image, kernel_shape=[side] * 2, strides=[2, 2])

    def finish(self, outputs: Mapping[str, str]) -> bytes:
        """Serialise the model. `outputs` maps each public output name to a value in the graph."""
        nodes = [*self._nodes, *(helper.make_node("Identity", [value], [name]) for name, value in outputs.items())]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in outputs]
        graph = helper.make_graph(nodes, "net", self._inputs, results, self._constants)
        return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)]).SerializeToString())
