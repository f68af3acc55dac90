"""Inference with a multilayer perceptron in NumPy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .weight_files import Arrays

type FloatArray = NDArray[np.float32]


@dataclass(frozen=True)
class Perceptron:
    """Linear layers with ReLU between them. A layer is a weight matrix (inputs, outputs) and a bias."""

    layers: tuple[tuple[FloatArray, FloatArray], ...]

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str) -> Self:
        """Return the perceptron that `to_arrays` stored under `prefix`."""
        layer_count = sum(name.startswith(f"{prefix}.weight.") for name in arrays)
        names = [(f"{prefix}.weight.{index}", f"{prefix}.bias.{index}") for index in range(layer_count)]
        return cls(tuple((arrays[w].astype(np.float32), arrays[b].astype(np.float32)) for w, b in names))

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Return the parameters under names that start with `prefix`, with the matrices in float16."""
        arrays: dict[str, NDArray[Any]] = {}
        for index, (weight, bias) in enumerate(self.layers):
            arrays |= {f"{prefix}.weight.{index}": weight.astype(np.float16), f"{prefix}.bias.{index}": bias}
        return arrays

    def compute_logits(self, inputs: FloatArray) -> FloatArray:
        """Return the logits, with shape (rows, outputs), for `inputs` with shape (rows, features)."""
        *hidden_layers, (output_weight, output_bias) = self.layers
        for weight, bias in hidden_layers:
            inputs = np.maximum(inputs @ weight + bias, 0)
        logits: FloatArray = inputs @ output_weight + output_bias
        return logits
