"""The detection network (locator.onnx), its loss and its training."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from textloc.core.array_types import Array
from textloc.methods.hybrid.output_channels import PIXEL_GROUP_SIZE, OutputChannel
from textloc.training.datasets import TrainingDataset
from textloc.training.detection_targets import KERNEL_WEIGHT, SHAPE_WEIGHT, SMALL_WEIGHT, build_target_maps
from textloc.training.layers import ResidualBlock, create_conv_block, use_half_precision
from textloc.training.onnx_export import quantize_model, replace_resize_nodes, rewrite_pixel_input, to_onnx
from textloc.training.onnx_import import load_convolutions, read_convolutions
from textloc.training.synthesis.scene_synthesis import SCENE_SIZE, generate_scene
from textloc.training.trainer import Batch, TrainingSchedule, fit_network

SCENES_PER_BATCH = 16
QUANTIZATION_BATCH_COUNT = 8


class DetectionNetwork(nn.Module):
    """Maps RGB minus 128 (batch, 3, rows, columns) to (batch, rows / 4, columns / 4, len(OutputChannel)).

    Convolutions at full resolution cost most and add least, so the first has stride 4, and the head works at stride 8
    and outputs four cells at once.
    """

    def __init__(self) -> None:
        super().__init__()
        self.at8 = nn.Sequential(create_conv_block(3, 32, 6, 4), create_conv_block(32, 48, stride=2), ResidualBlock(48))
        self.at16 = nn.Sequential(create_conv_block(48, 80, stride=2), ResidualBlock(80))
        self.at32 = nn.Sequential(
            create_conv_block(80, 112, stride=2),
            ResidualBlock(112),
            ResidualBlock(112),
            create_conv_block(112, 80, 1, 1, 0),
        )
        self.back16 = create_conv_block(80, 48)
        self.back8 = create_conv_block(48, 48)
        self.head = nn.Conv2d(48, 4 * len(OutputChannel), 1)
        with torch.no_grad():
            self.head.weight *= 0.2
            self.head.get_parameter("bias").view(4, -1).zero_()[
                :, [OutputChannel.TEXT_KERNEL, OutputChannel.SMALL_TEXT]
            ] = -3

    def forward(self, pixels: Tensor) -> Tensor:
        with use_half_precision(pixels, self.training):
            at8 = self.at8(pixels)
            at16 = self.at16(at8)
            at16 = self.back16(at16 + functional.interpolate(self.at32(at16), scale_factor=2.0))
            at8 = self.back8(at8 + functional.interpolate(at16, scale_factor=2.0))
        cells = self.head(at8.to(pixels.dtype)).permute(0, 2, 3, 1)
        batch, rows, columns, _ = cells.shape
        return cells.reshape(batch, rows, columns, 2, -1).transpose(2, 3).reshape(batch, 2 * rows, 2 * columns, -1)


def create_batch(dataset: TrainingDataset, random: Random, size: int = 1) -> dict[str, Array]:
    """Generate `size * SCENES_PER_BATCH` scenes with their target maps."""
    scenes = [generate_scene(random, dataset) for _ in range(size * SCENES_PER_BATCH)]
    return {
        "pixels": np.stack([scene.pixels for scene in scenes]),
        "maps": np.stack(
            [
                build_target_maps(scene.quads, scene.curve_offset, scene.label_weight, SCENE_SIZE, SCENE_SIZE)
                for scene in scenes
            ]
        ),
    }


def import_network(path: Path, dataset: TrainingDataset) -> DetectionNetwork:
    """Load a locator.onnx for further training. One batch of `dataset` sets the batch normalization statistics."""
    network, layers = DetectionNetwork(), read_convolutions(path)
    weight, bias = next(layers)
    # Undo `rewrite_pixel_input`.
    filters, _, side, _ = weight.shape
    weight = (
        weight.reshape(filters, PIXEL_GROUP_SIZE, 3, side, 2)
        .transpose(0, 2, 3, 4, 1)
        .reshape(filters, 3, side, 2 * PIXEL_GROUP_SIZE)
    )
    pixels = _to_centered_planes(torch.tensor(create_batch(dataset, Random(0))["pixels"]))
    load_convolutions(network, chain([(weight[..., :side], bias)], layers), lambda: network(pixels))
    return network


def _to_centered_planes(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float().sub_(128)


def _compute_mask_loss(logit: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Cross entropy for calibration, and Dice for the rare positive cells."""
    entropy = functional.binary_cross_entropy_with_logits(logit, target, weight)
    probability = logit.sigmoid()
    dice = 1 - (2 * (weight * probability * target).sum() + 1) / ((weight * (probability**2 + target**2)).sum() + 1)
    return 10 * entropy + dice


def compute_losses(network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Return the loss terms of `batch`, by name."""
    predicted = network(_to_centered_planes(batch["pixels"])).flatten(0, 2)
    targets = batch["maps"].flatten(0, 2)
    text_cells = ((targets[:, SHAPE_WEIGHT] > 0) | (targets[:, OutputChannel.SMALL_TEXT] > 0)).nonzero()[:, 0]
    text_targets = targets[text_cells]
    weight, small = (
        text_targets[:, SHAPE_WEIGHT],
        text_targets[:, OutputChannel.SMALL_TEXT]
        * text_targets[:, SMALL_WEIGHT]
        * (text_targets[:, OutputChannel.LOG_HEIGHT] < 0),
    )
    error = functional.smooth_l1_loss(
        predicted[text_cells], text_targets[:, : len(OutputChannel)], reduction="none", beta=0.03
    )
    shape = 1.5 * error[
        :, [OutputChannel.LOG_HEIGHT, OutputChannel.CENTER_OFFSET_X, OutputChannel.CENTER_OFFSET_Y]
    ].sum(dim=1) + 0.7 * error[:, [OutputChannel.LOG_NARROWNESS, OutputChannel.COS, OutputChannel.SIN]].sum(dim=1)
    kernel_logits, small_logits = predicted[:, :2].T.contiguous()
    return {
        "core": _compute_mask_loss(
            kernel_logits, targets[:, OutputChannel.TEXT_KERNEL].contiguous(), targets[:, KERNEL_WEIGHT].contiguous()
        ),
        "small": 0.3
        * _compute_mask_loss(
            small_logits, targets[:, OutputChannel.SMALL_TEXT].contiguous(), targets[:, SMALL_WEIGHT].contiguous()
        ),
        "shape": (weight * shape + 0.5 * small * error[:, OutputChannel.LOG_HEIGHT]).sum() / (weight.sum() + 1),
    }


def train_detection_network(
    dataset: TrainingDataset, output_directory: Path, schedule: TrainingSchedule, initial_directory: Path | None = None
) -> None:
    """Train and write locator.onnx, from the weights in `initial_directory`, or from random ones if it is None."""
    torch.manual_seed(schedule.seed)
    network = import_network(initial_directory / "locator.onnx", dataset) if initial_directory else DetectionNetwork()
    network = fit_network(
        network, partial(create_batch, dataset), compute_losses, output_directory / "locator.checkpoint", schedule
    )
    axes = {"pixels": {2: "rows", 3: "columns"}, "maps": {1: "cell_rows", 2: "cell_columns"}}
    model = to_onnx(network, torch.zeros(1, 3, 64, 64), axes)
    model = quantize_model(model, _generate_quantization_inputs(dataset, Random(0)))
    onnx.save(rewrite_pixel_input(replace_resize_nodes(model)), output_directory / "locator.onnx")


def _generate_quantization_inputs(dataset: TrainingDataset, random: Random) -> Iterator[Array]:
    for _ in range(QUANTIZATION_BATCH_COUNT):
        pixels = np.hstack(list(create_batch(dataset, random)["pixels"]))
        pixels[0, :2] = [[0], [255]]
        yield pixels.transpose(2, 0, 1)[None] - np.float32(128)
