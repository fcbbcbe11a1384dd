"""Train the pre-filter, and the CRF potentials with the log-likelihood of margin (LOGM) loss.

A stroke's margin is the log probability of the labelings that give it its true label, minus that of the others.
Belief propagation computes the margin, and the loss is log(1 + exp(-margin)).
"""

from collections.abc import Sequence

import numpy as np

from textloc.core.array_types import Array
from textloc.methods.crf.belief_propagation import BOTH_NOISE, BOTH_TEXT, DIFFERENT, SWEEP_COUNT, propagate_beliefs
from textloc.methods.crf.mlp import Mlp, apply_sigmoid
from textloc.methods.crf.strokes import Strokes
from textloc.methods.crf.verification import CrfGraph
from textloc.training.crf.ground_truth import AMBIGUOUS, NOISE, TEXT
from textloc.training.crf.optimizer import AdamW, fit_classifier, initialize_mlp

UNARY_HIDDEN, BINARY_HIDDEN = 96, 48
# Pre-filter sampling weights: text strokes are rare and need high recall, and errors on large strokes cost more.
TEXT_WEIGHT = 3.0
HEIGHT_POWER = 0.4


def train_prefilter(
    candidates: Sequence[Strokes], labels: Sequence[Array], random: np.random.Generator, steps: int
) -> Mlp:
    """Train the per-stroke classifier on each image's `candidates` and `labels`; AMBIGUOUS strokes are excluded."""
    label = np.concatenate(labels)
    weight = np.concatenate([strokes.height for strokes in candidates]) ** HEIGHT_POWER
    weight = weight * np.where(label == TEXT, TEXT_WEIGHT, label == NOISE)
    features = np.concatenate([strokes.features for strokes in candidates])
    return fit_classifier(features, label == TEXT, random, hidden=UNARY_HIDDEN, steps=steps, weight=weight)


def train_potentials(
    graphs: Sequence[CrfGraph], labels: Sequence[Array], prefilter: Mlp, random: np.random.Generator, steps: int
) -> tuple[Mlp, Mlp]:
    """Train the unary potential, initialized from `prefilter`, and the binary potential. Each step uses one image."""
    sampled_pairs = np.concatenate([graph.pair_features[::10] for graph in graphs])
    unary = AdamW(prefilter, steps, 3e-4, 0.1)
    binary = AdamW(initialize_mlp(sampled_pairs, BINARY_HIDDEN, 3, random), steps, 4e-3, 0.05)
    for index in random.choice([index for index, label in enumerate(labels) if len(label)], steps):
        graph, label = graphs[index], labels[index]
        unary_activations = unary.mlp.compute_activations(graph.strokes.features)
        binary_activations = binary.mlp.compute_activations(graph.pair_features)
        weight = graph.weight[:, None]
        unary_gradient, binary_gradient = compute_margin_gradients(
            unary_activations[-1][:, 0].astype(np.float64), graph.pairs, binary_activations[-1] * weight, label
        )
        # Limits the influence of images with many strokes.
        image_weight = 1 / np.sqrt(len(label) + 50)
        unary.update_weights(unary_activations, image_weight * unary_gradient[:, None])
        binary.update_weights(binary_activations, image_weight * binary_gradient * weight)
    return unary.mlp, binary.mlp


def compute_margin_gradients(unary: Array, pairs: Array, binary: Array, label: Array) -> tuple[Array, Array]:
    """Return the loss gradients of the unary (n,) and binary (m, 3) log potentials.

    Each message is differentiated back to its sender only, which is exact if no path has two edges.
    """
    belief, messages = propagate_beliefs(unary, pairs, binary, SWEEP_COUNT)
    error = np.where(label == AMBIGUOUS, 0, apply_sigmoid(belief) - (label == TEXT))
    sender = (belief[pairs] - messages)[:, ::-1]
    # Probability that the sender is text, given that the receiver is text or noise.
    if_text = apply_sigmoid(sender + (binary[:, BOTH_TEXT] - binary[:, DIFFERENT])[:, None])
    if_noise = apply_sigmoid(sender + (binary[:, DIFFERENT] - binary[:, BOTH_NOISE])[:, None])
    receiver_error = error[pairs]
    binary_gradient = np.empty_like(binary)
    binary_gradient[:, BOTH_TEXT] = (receiver_error * if_text).sum(axis=1)
    binary_gradient[:, DIFFERENT] = (receiver_error * (1 - if_text - if_noise)).sum(axis=1)
    binary_gradient[:, BOTH_NOISE] = (receiver_error * (if_noise - 1)).sum(axis=1)
    sender_gradient = np.bincount(pairs[:, ::-1].ravel(), (receiver_error * (if_text - if_noise)).ravel(), len(unary))
    return error + sender_gradient, binary_gradient
