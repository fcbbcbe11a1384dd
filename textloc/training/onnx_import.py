"""Importing a shipped ONNX network into PyTorch for further training, so that the weights ship only once."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn

from textloc.core.array_types import Array

TRAINED_WEIGHT_RMS = 0.06


def read_convolutions(path: Path) -> Iterator[tuple[Array, Array]]:
    """Yield the float32 weights and bias of each convolution of an ONNX file, in execution order."""
    graph = onnx.load(path).graph
    values = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in values:
            levels, scale = values[node.input[0]], values[node.input[1]]
            values[node.output[0]] = (levels.T * scale).T.astype(np.float32)
        elif node.op_type == "Conv":
            yield values[node.input[1]], values[node.input[2]]


@torch.no_grad()
def load_convolutions(
    network: nn.Module, layers: Iterator[tuple[Array, Array]], run_batch: Callable[[], object]
) -> None:
    """Load `layers`, into which export folded batch normalization, and recover the normalization parameters.

    `run_batch` passes a typical batch through the network. Each normalization measures its input there, and takes the
    scale and shift that reproduce the folded convolution.
    """
    modules = [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    with ExitStack() as hooks:
        for index, module in enumerate(modules):
            if not isinstance(module, nn.Conv2d):
                continue
            weight, bias = (torch.tensor(array) for array in next(layers))
            if module.bias is not None:
                module.weight.copy_(weight), module.bias.copy_(bias)
                continue
            # Any norm gives the same output, but the optimizer's steps suit filters with the norm of trained ones.
            gain = weight.flatten(1).norm(dim=1).clamp_min(1e-8) / (TRAINED_WEIGHT_RMS * weight[0].numel() ** 0.5)
            module.weight.copy_(weight / gain[:, None, None, None])
            hooks.enter_context(
                modules[index + 1].register_forward_pre_hook(partial(_unfold_normalization, gain, bias))
            )
        network.eval()
        run_batch()
        network.train()


def _unfold_normalization(gain: Tensor, bias: Tensor, norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
    affine_state = {"weight": gain * (variance + norm.eps).sqrt(), "bias": gain * mean + bias}
    norm.load_state_dict({"running_mean": mean, "running_var": variance, **affine_state}, strict=False)
