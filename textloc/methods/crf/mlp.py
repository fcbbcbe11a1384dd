"""The multi-layer perceptron used by every learned stage after segmentation."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array


class Mlp(NamedTuple):
    """Standardized inputs, two hidden ReLU layers and linear outputs, all float32. Field names are keys in crf.npz."""

    mean: Array
    deviation: Array
    first: Array
    first_bias: Array
    second: Array
    second_bias: Array
    last: Array
    last_bias: Array

    def compute_activations(self, features: Array) -> list[Array]:
        """Return the activations of every layer, from the inputs to the outputs, for `features` (n, inputs)."""
        inputs = (features.astype(np.float32, copy=False) - self.mean) / self.deviation
        first = np.maximum(inputs @ self.first + self.first_bias, 0)
        second = np.maximum(first @ self.second + self.second_bias, 0)
        return [inputs, first, second, second @ self.last + self.last_bias]

    def __call__(self, features: Array) -> Array:
        return self.compute_activations(features)[-1]

    def predict_log_odds(self, features: Array) -> Array:
        """Return the first output (n,) for `features` (n, inputs)."""
        return self(features)[:, 0]


def apply_sigmoid(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)
