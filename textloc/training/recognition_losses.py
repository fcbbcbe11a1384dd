"""Batches and losses of the recognition networks.

As in inference, crops of any width are concatenated into strips, which avoids padding.
"""

import math
from collections.abc import Callable, Mapping
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from textloc.core.array_types import Array
from textloc.recognition.crop_normalization import (
    CROP_GAP,
    CROP_HEIGHT,
    EDGE_UNIT,
    TEXT_HEIGHT,
    TIMESTEP_WIDTH,
    standardize_crop,
)
from textloc.recognition.scripts import to_visual_form
from textloc.training.layers import use_half_precision
from textloc.training.recognition_network import RecognitionNetwork
from textloc.training.synthesis.line_samples import LineSample, assign_timesteps_to_words
from textloc.training.trainer import Batch

ROW_COUNT, ROW_WIDTH = 8, 1024  # a batch's strip is folded into rows
CLASSES_PER_ROW = 192  # with a larger alphabet, the softmax is sampled: a batch's characters and random others
MASKED_LOG_PROBABILITY = -1e4


def _fill_rows(next_sample: Callable[[], LineSample], rows: int) -> tuple[Array, list[tuple[int, LineSample]]]:
    """Return the strip, and each sample with its first column. No sample crosses the end of a row."""
    strip, positioned_samples = np.zeros((CROP_HEIGHT, rows * ROW_WIDTH), np.float32), []
    used_widths = [0] * rows
    miss_count = 0
    while miss_count < 3:
        sample = next_sample()
        columns = sample.gray.shape[1]
        row = next((row for row in range(rows) if used_widths[row] + columns <= ROW_WIDTH), None)
        if row is None:
            miss_count += 1
            continue
        start = row * ROW_WIDTH + used_widths[row]
        standardize_crop(sample.gray, strip, start)
        positioned_samples.append((start, sample))
        used_widths[row] += columns + CROP_GAP
    return strip.reshape(CROP_HEIGHT, rows, 1, ROW_WIDTH).transpose(1, 2, 0, 3).copy(), positioned_samples


def _build_text_targets(
    texts: list[list[int]], class_count: int, max_class_count: int, random: Random
) -> dict[str, Array]:
    """Select the classes of the sampled softmax, and encode each text by indices into its own distinct classes."""
    present = sorted({code for text in texts for code in text})
    absent = sorted(set(range(class_count)).difference(present))
    negatives = random.sample(absent, min(len(absent), max(max_class_count - len(present), 1)))
    column = {code: index for index, code in enumerate(present)}
    sample_classes = [list(dict.fromkeys(text)) for text in texts]
    width = max([1, *map(len, sample_classes)])
    # The log of the number of classes that each negative represents.
    log_correction = [0.0] * len(present) + [math.log(len(absent) / len(negatives)) for _ in negatives]
    return {
        "characters": np.array(present + negatives),
        "log_correction": np.array(log_correction, np.float32),
        "sample_classes": np.array(
            [[column[code] for code in codes] + [-1] * (width - len(codes)) for codes in sample_classes]
        ),
        "codes": np.array(
            [codes.index(code) + 1 for codes, text in zip(sample_classes, texts, strict=True) for code in text], int
        ),
    }


def create_batch(
    generate_sample: Callable[[Random], LineSample], codes: Mapping[str, int], random: Random, size: int = 1
) -> dict[str, Array]:
    """Generate a batch. A sample with a character that `codes` lacks trains only the class and edge outputs."""
    strip, positioned_samples = _fill_rows(lambda: generate_sample(random), rows := size * ROW_COUNT)
    timestep_count = rows * ROW_WIDTH // TIMESTEP_WIDTH
    class_ids, word = np.full(timestep_count, -1), np.full(timestep_count, -1)
    boxes: list[list[float]] = []
    spans, texts = [], []
    for start, sample in positioned_samples:
        first, count = start // TIMESTEP_WIDTH, sample.gray.shape[1] // TIMESTEP_WIDTH
        class_ids[first : first + count] = sample.classes
        text = to_visual_form(sample.text or "")
        if sample.text is not None and all(character in codes for character in text):
            spans.append((first, count, len(text)))
            texts.append([codes[character] for character in text])
        if len(sample.boxes):
            word[first : first + count] = len(boxes) + assign_timesteps_to_words(sample.boxes, sample.gray.shape[1])
            boxes += (sample.boxes + np.array([start, 0, start, 0])).tolist()
    return {
        "strip": strip,
        "spans": np.array(spans),
        "class": class_ids,
        "word": word,
        "boxes": np.array(boxes, np.float32).reshape(-1, 4),
        **_build_text_targets(texts, len(codes), rows * CLASSES_PER_ROW, random),
    }


def _compute_text_loss(network: RecognitionNetwork, features: Tensor, nonblank_logits: Tensor, batch: Batch) -> Tensor:
    first, count, length = batch["spans"].T
    characters, sample_classes = batch["characters"], batch["sample_classes"]
    with use_half_precision(features):
        logits = functional.linear(features, network.compute_character_weights(characters))
    character_log_probs = (logits + (network.head_bias[characters] + batch["log_correction"])).log_softmax(dim=1)
    timesteps = (first + torch.arange(int(count.max()), device=first.device)[:, None]).clamp_max(
        len(nonblank_logits) - 1
    )[..., None]
    # CTC needs only a sample's own classes; the rest are pooled into one, so that each timestep sums to 1.
    log_probs = character_log_probs.take(
        timesteps * len(characters) + sample_classes.clamp_min(0)
    ) + functional.logsigmoid(nonblank_logits).take(timesteps)
    log_probs = torch.cat(
        [
            functional.logsigmoid(-nonblank_logits).take(timesteps),
            log_probs.masked_fill(sample_classes < 0, MASKED_LOG_PROBABILITY),
        ],
        dim=2,
    )
    paths = torch.cat([log_probs, (1 - log_probs.exp().sum(dim=2, keepdim=True)).clamp_min(1e-6).log()], dim=2)
    total = functional.ctc_loss(paths, batch["codes"], count, length, reduction="sum", zero_infinity=True)
    return total / length.sum().clamp_min(1)


def _compute_edge_loss(edges: Tensor, batch: Batch) -> Tensor:
    """Return the error of each word's pooled box, plus that of the votes of timesteps near each edge."""
    timesteps = (batch["word"] >= 0).nonzero()[:, 0]
    word, boxes = batch["word"][timesteps], batch["boxes"]
    x = (timesteps + 0.5) * TIMESTEP_WIDTH
    origin = torch.stack(
        [
            x,
            torch.full_like(x, (CROP_HEIGHT - TEXT_HEIGHT) / 2),
            x,
            torch.full_like(x, (CROP_HEIGHT + TEXT_HEIGHT) / 2),
        ],
        1,
    )
    targets = boxes[word] - origin
    error, weight = edges[timesteps, :4] * EDGE_UNIT - targets, edges[timesteps, 4:].clamp(-15, 15).exp()
    total = torch.zeros_like(boxes).index_add(0, word, weight).clamp_min(1e-9)
    pooled = torch.zeros_like(boxes).index_add(0, word, weight * error) / total
    is_near = targets.abs() < 2 * TIMESTEP_WIDTH
    box_error = pooled.abs().clamp_max(TEXT_HEIGHT).sum() / max(len(boxes), 1)
    return (1.2 * box_error + 1.0 * (error.abs() * is_near).sum() / is_near.sum().clamp_min(1)) / TEXT_HEIGHT


def compute_losses(network: RecognitionNetwork, batch: Batch) -> dict[str, Tensor]:
    """Return the loss terms of `batch`, by name."""
    nonblank_logits, class_logits, edges = network.predict_timesteps(
        features := network.extract_features(batch["strip"])
    )
    return {
        "text": _compute_text_loss(network, features, nonblank_logits, batch),
        "class": 1.2 * functional.cross_entropy(class_logits, batch["class"], ignore_index=-1),
        "edges": _compute_edge_loss(edges, batch),
    }
