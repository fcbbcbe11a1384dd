"""Minibatch training of the perceptrons with AdamW."""

import numpy as np

from textloc.core.array_types import Array
from textloc.methods.crf.mlp import Mlp, apply_sigmoid

BETA_1, BETA_2 = 0.9, 0.99  # decay rates of the first and second moment of the gradient
BATCH_SIZE = 256


class AdamW:
    """Updates a copy of a perceptron in place, with a learning rate that decays linearly to zero over `steps`."""

    def __init__(self, mlp: Mlp, steps: int, rate: float, decay: float) -> None:
        self.mlp = Mlp(*(parameter.copy() for parameter in mlp))
        self._parameters = self.mlp[2:]
        self._first_moments = [np.zeros_like(parameter) for parameter in self._parameters]
        self._second_moments = [np.zeros_like(parameter) for parameter in self._parameters]
        self._steps, self._rate, self._decay, self._step_count = steps, rate, decay, 0

    def update_weights(self, activations: list[Array], output_gradient: Array) -> None:
        """Apply one update, given a batch's activations and the loss gradient (n, outputs) at the outputs."""
        self._step_count += 1
        rate = self._rate * (1 - self._step_count / (self._steps + 1))
        bias_correction = float(np.sqrt(1 - BETA_2**self._step_count)) / (1 - BETA_1**self._step_count)
        gradients = compute_gradients(self.mlp, activations, output_gradient)
        for parameter, gradient, mean, square in zip(
            self._parameters, gradients, self._first_moments, self._second_moments, strict=True
        ):
            mean += (1 - BETA_1) * (gradient + 1e-12 - mean)  # the offset prevents decay into slow denormals
            square += (1 - BETA_2) * (gradient * gradient + 1e-16 - square)
            parameter -= rate * (bias_correction * mean / np.sqrt(square) + self._decay * parameter)


def compute_gradients(mlp: Mlp, activations: list[Array], output_gradient: Array) -> list[Array]:
    """Backpropagate; return the loss gradient of each layer's weights and bias, from the first layer to the last."""
    gradients: list[Array] = []
    output_gradient = output_gradient.astype(np.float32)
    for weights, inputs in zip((mlp.last, mlp.second, mlp.first), activations[-2::-1], strict=True):
        gradients = [inputs.T @ output_gradient, output_gradient.sum(axis=0), *gradients]
        if weights is not mlp.first:
            output_gradient = (output_gradient @ weights.T) * (inputs > 0)
    return gradients


def initialize_mlp(features: Array, hidden: int, outputs: int, random: np.random.Generator) -> Mlp:
    """Return a random perceptron that standardizes `features`, with `hidden` and `hidden // 2` hidden units."""
    arrays = [features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float) + 1e-3]
    for inputs, units, gain in ((features.shape[1], hidden, 1), (hidden, hidden // 2, 1), (hidden // 2, outputs, 0.1)):
        arrays += [random.normal(0, gain / np.sqrt(inputs), (inputs, units)), np.zeros(units)]
    return Mlp(*(parameter.astype(np.float32) for parameter in arrays))


def fit_classifier(
    features: Array,
    target: Array,
    random: np.random.Generator,
    *,
    hidden: int,
    steps: int,
    decay: float = 0.1,
    weight: Array | None = None,
) -> Mlp:
    """Train a perceptron whose output is the log odds of `target`.

    Args:
        features: (n, inputs).
        target: (n,), in [0, 1].
        random: Source of the initial weights and the batches.
        hidden: Width of the first hidden layer.
        steps: Number of batches.
        decay: Weight decay.
        weight: (n,), relative sampling probabilities; uniform by default.
    """
    optimizer = AdamW(initialize_mlp(features, hidden, 1, random), steps, 5e-3, decay)
    probabilities = None if weight is None else weight / weight.sum()
    for batch in random.choice(len(features), (steps, BATCH_SIZE), p=probabilities):
        activations = optimizer.mlp.compute_activations(features[batch])
        optimizer.update_weights(activations, (apply_sigmoid(activations[-1]) - target[batch, None]) / BATCH_SIZE)
    return optimizer.mlp
