"""Sum-product belief propagation on a graph of binary labels."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel

BOTH_NOISE, DIFFERENT, BOTH_TEXT = range(3)  # the classes of the binary potential
SWEEP_COUNT = 4


@kernel
def propagate_beliefs(unary: Array, pairs: Array, binary: Array, sweep_count: int) -> tuple[Array, Array]:
    """Compute the marginals of equation 5. They are exact on a tree if `sweep_count` is at least its diameter.

    Args:
        unary: (n,) float64, the log potential of text minus that of noise.
        pairs: (m, 2) int64, the edges.
        binary: (m, 3) float64, each edge's weighted log potentials, by class.
        sweep_count: Number of passes over the edges, alternately forward and backward.

    Returns:
        Each node's log odds of text (n,), and the message (m, 2) that each edge sends to each of its endpoints.
    """
    belief, messages = unary.copy(), np.zeros((len(pairs), 2))
    for sweep in range(sweep_count):
        for step in range(len(pairs)):
            edge = len(pairs) - 1 - step if sweep & 1 else step
            for endpoint in range(2):
                sender_belief = belief[pairs[edge, 1 - endpoint]] - messages[edge, 1 - endpoint]
                message = _add_log_probabilities(binary[edge, BOTH_TEXT] + sender_belief, binary[edge, DIFFERENT])
                message -= _add_log_probabilities(binary[edge, DIFFERENT] + sender_belief, binary[edge, BOTH_NOISE])
                belief[pairs[edge, endpoint]] += message - messages[edge, endpoint]
                messages[edge, endpoint] = message
    return belief, messages


@kernel
def _add_log_probabilities(a: float, b: float) -> float:
    """Compute log(exp(a) + exp(b)) without overflow."""
    return max(a, b) + np.log(1 + np.exp(-abs(a - b)))
