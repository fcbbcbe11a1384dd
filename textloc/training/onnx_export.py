"""Writing a network as ONNX, with 8-bit convolutions."""

import copy
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import from_array, to_array
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_dynamic, quantize_static
from torch import Tensor, nn

from textloc.core.array_types import Array
from textloc.methods.hybrid.output_channels import PIXEL_GROUP_SIZE, STRIDE
from textloc.recognition.crop_normalization import CROP_HEIGHT, TIMESTEP_WIDTH


def to_onnx(network: nn.Module, example: Tensor, dynamic_axes: dict[str, dict[int, str]]) -> onnx.ModelProto:
    """Trace `network`. `dynamic_axes` names the input, then the outputs, each with its axes of variable size."""
    input_name, *outputs = dynamic_axes
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but it folds batch normalisation and takes a fraction of a second.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            copy.deepcopy(network).cpu().eval(),
            (example,),
            file,  # type: ignore[arg-type]
            input_names=[input_name],
            output_names=outputs,
            dynamic_axes=dynamic_axes,
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


@dataclass
class _QuantizationDataReader(CalibrationDataReader):
    inputs: Iterator[dict[str, Array]]

    def get_next(self) -> dict[str, Array] | None:
        return next(self.inputs, None)


def quantize_model(model: onnx.ModelProto, examples: Iterator[Array]) -> onnx.ModelProto:
    """Quantize all but the head to 8 bits, with activation ranges calibrated on `examples`.

    Weights use 7 bits, since CPUs without VNNI add pairs of products in 16 bits, which would overflow.
    """
    logging.disable(logging.WARNING)  # suppresses preprocessing advice, which this graph does not need
    try:
        with tempfile.TemporaryDirectory() as directory:
            quantize_static(
                model,
                path := Path(directory, "model.onnx"),
                _QuantizationDataReader({model.graph.input[0].name: example} for example in examples),
                quant_format=QuantFormat.QDQ,
                op_types_to_quantize=["Conv", "Relu", "Add", "Resize"],
                nodes_to_exclude=[node.name for node in model.graph.node if node.name.startswith("/head")],
                per_channel=True,
                reduce_range=True,
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
                extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
            )
            # Matrix products are quantized dynamically, and keep 32-bit outputs.
            if any(node.op_type == "Gemm" for node in model.graph.node):
                quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def rewrite_pixel_input(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make a quantized network of RGB planes minus 128 take an image's bytes directly, as (1, rows, groups, 12).

    Those bytes are already the quantized input, in the layout of onnxruntime's 8-bit convolutions. Their fast path
    needs a multiple of four channels, so the first convolution is rewritten to take a group of adjacent pixels as one.
    Its padding is added to each row first, so that a window spans two groups instead of three.
    """
    graph, name, make_node = model.graph, model.graph.input[0].name, onnx.helper.make_node
    node = next(node for node in graph.node if name in node.input)
    constants = {tensor.name: tensor for tensor in graph.initializer}
    if not np.allclose([to_array(constants[constant]) for constant in node.input[1:]], [1, 128]):
        raise ValueError("the calibration examples do not span the pixel range 0 to 255")
    shape: list[str | int] = [1, "rows", "groups", 3 * PIXEL_GROUP_SIZE]
    graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, shape))

    first_conv = next(node for node in graph.node if node.op_type == "Conv")
    tensor = constants[next(node for node in graph.node if first_conv.input[1] in node.output).input[0]]
    attributes = {attribute.name: attribute.ints for attribute in first_conv.attribute}
    (rows, columns), padding = attributes["kernel_shape"], attributes["pads"][0]
    weights = np.zeros((tensor.dims[0], 3, rows, 2 * PIXEL_GROUP_SIZE), np.int8)
    weights[..., :columns] = to_array(tensor)
    weights = (
        weights.reshape(-1, 3, rows, 2, PIXEL_GROUP_SIZE)
        .transpose(0, 4, 1, 2, 3)
        .reshape(-1, 3 * PIXEL_GROUP_SIZE, rows, 2)
    )
    tensor.CopyFrom(from_array(weights, tensor.name))
    attributes["kernel_shape"][1], attributes["strides"][1] = 2, 1
    attributes["pads"][:] = [padding, 0, padding, 0]

    sizes = {
        "by_rows": [1, 0, -1],
        "by_groups": [1, 0, -1, 3 * PIXEL_GROUP_SIZE],
        "margins": [0, 0, 3 * padding, 0, 0, 3 * (PIXEL_GROUP_SIZE - padding)],
    }
    graph.initializer.extend(from_array(np.array(values), label) for label, values in sizes.items())
    steps = [
        make_node("Reshape", [name, "by_rows"], ["rows_of_bytes"]),
        make_node("Pad", ["rows_of_bytes", "margins", node.input[2]], ["padded_rows"]),
        make_node("Reshape", ["padded_rows", "by_groups"], ["groups_last"]),
        make_node("Transpose", ["groups_last"], node.output, perm=[0, 3, 1, 2]),
    ]
    _insert_nodes(graph, steps, list(graph.node).index(node))
    graph.node.remove(node)
    del graph.value_info[:]
    return model


def rewrite_strip_input(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make a recognition network's first convolution take a timestep's columns as one pixel, and output two cells."""
    graph, make_node = model.graph, onnx.helper.make_node
    constants = {tensor.name: tensor for tensor in graph.initializer}
    first_conv = next(node for node in graph.node if node.op_type == "Conv")
    dequantize, weights, bias = (next(node for node in graph.node if name in node.output) for name in first_conv.input)
    quantize = next(node for node in graph.node if first_conv.output[0] in node.input)
    filters = to_array(constants[weights.input[0]])[:, 0]
    count, rows, columns = filters.shape
    expanded_filters = np.zeros((2, count, rows, 3 * TIMESTEP_WIDTH), np.int8)  # over a timestep and its two neighbors
    for cell, left in enumerate((TIMESTEP_WIDTH - 1, TIMESTEP_WIDTH + 1)):
        expanded_filters[cell, ..., left : left + columns] = filters
    expanded_filters = expanded_filters.reshape(-1, rows, 3, TIMESTEP_WIDTH).transpose(0, 3, 1, 2)
    for name in *weights.input, *bias.input:
        values = expanded_filters if name == weights.input[0] else np.tile(to_array(constants[name]), 2)
        constants[name].CopyFrom(from_array(values, name))
    attributes = {attribute.name: attribute.ints for attribute in first_conv.attribute}
    attributes["kernel_shape"][1], attributes["strides"][1] = 3, 1

    shapes = {"by_frames": [1, CROP_HEIGHT, -1, TIMESTEP_WIDTH], "by_cells": [1, CROP_HEIGHT // 2, -1, count]}
    graph.initializer.extend(from_array(np.array(shape), name) for name, shape in shapes.items())
    before = [
        make_node("Reshape", [dequantize.input[0], "by_frames"], ["frames_last"]),
        make_node("Transpose", ["frames_last"], ["frames_first"], perm=[0, 3, 1, 2]),
    ]
    after = [
        make_node("Transpose", ["pairs_first"], ["pairs_last"], perm=[0, 2, 3, 1]),
        make_node("Reshape", ["pairs_last", "by_cells"], ["cells_last"]),
        make_node("Transpose", ["cells_last"], quantize.output, perm=[0, 3, 1, 2]),
    ]
    dequantize.input[0], quantize.output[0] = "frames_first", "pairs_first"
    _insert_nodes(graph, before, list(graph.node).index(dequantize))
    _insert_nodes(graph, after, list(graph.node).index(quantize) + 1)
    del graph.value_info[:]
    return model


def _insert_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto], index: int) -> None:
    for node in reversed(nodes):
        graph.node.insert(index, node)


def replace_resize_nodes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Replace each 8-bit Resize, which repeats cells 2 x 2, with concatenations, which run ten times faster.

    The result is cropped to the size of the skip connection, which may then be odd. An image thus needs padding only to
    whole cells of the head, which the metadata key `alignment` records.
    """
    graph, make_node = model.graph, onnx.helper.make_node
    types = {value.name: value.type for value in onnx.shape_inference.infer_shapes(model).graph.value_info}
    graph.initializer.extend([from_array(np.array([0, 0]), "corner"), from_array(np.array([1, 2]), "across")])
    onnx.helper.set_model_props(model, {"alignment": str(2 * STRIDE)})
    for resize in [node for node in graph.node if node.op_type == "Resize"]:
        dequantize = next(node for node in graph.node if resize.input[0] in node.output)
        quantize = next(node for node in graph.node if resize.output[0] in node.input)
        summand = next(node for node in graph.node if quantize.output[0] in node.input).output[0]
        skip_input = next(
            name for node in graph.node if summand in node.input for name in node.input if name != summand
        )
        skip_input = next(node for node in graph.node if skip_input in node.output).input[0]
        cells, wide, tiled, shape, doubled, size, cropped = (f"{resize.name}/{step}" for step in range(7))
        channels = types[resize.input[0]].tensor_type.shape.dim[1].dim_value
        graph.initializer.append(from_array(np.array([1, -1, 0, channels]), shape))
        copies = [
            make_node("Transpose", dequantize.input[:1], [cells], perm=[0, 2, 3, 1]),
            make_node("Concat", [cells, cells], [wide], axis=3),
            make_node("Concat", [wide, wide], [tiled], axis=2),
            make_node("Reshape", [tiled, shape], [doubled]),
            make_node("Shape", [skip_input], [size], start=2),
            make_node("Slice", [doubled, "corner", size, "across"], [cropped]),
            make_node("Transpose", [cropped], quantize.output, perm=[0, 3, 1, 2]),
        ]
        _insert_nodes(graph, copies, list(graph.node).index(quantize))
        for node in dequantize, resize, quantize:
            graph.node.remove(node)
    return model
