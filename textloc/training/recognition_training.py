"""Training the recognition networks, which share an architecture and differ in size and sampling weights."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random

import cv2
import numpy as np
import onnx
import torch
from onnx.numpy_helper import to_array

from textloc.core.array_types import Array
from textloc.recognition.crop_normalization import CROP_HEIGHT, TIMESTEP_WIDTH
from textloc.recognition.scripts import (
    FIRST_PASS_SPEC,
    SCRIPTS,
    SECOND_PASS_SPECS,
    RecognizerSpec,
    TimestepClass,
    classify_text,
    to_visual_form,
)
from textloc.training.datasets import TrainingDataset
from textloc.training.onnx_export import quantize_model, rewrite_strip_input, to_onnx
from textloc.training.onnx_import import load_convolutions, read_convolutions
from textloc.training.recognition_losses import compute_losses, create_batch
from textloc.training.recognition_network import GLYPH_EMBEDDING_SIZE, NetworkConfig, RecognitionNetwork
from textloc.training.synthesis.sample_sources import SAMPLING_CONFIGS, generate_line_sample
from textloc.training.text.fonts import FontCollection
from textloc.training.trainer import BatchFactory, TrainingSchedule, fit_network

log = logging.getLogger(__name__)

QUANTIZATION_BATCH_COUNT = 4
_EUROPEAN_CONFIG = NetworkConfig((48, 96, 128, 288), (2, 3), (1, 2, 4, 1, 2, 4))
NETWORK_CONFIGS = {
    FIRST_PASS_SPEC: NetworkConfig((32, 48, 80, 176), (0, 1), (1, 2, 4, 1)),
    SECOND_PASS_SPECS[TimestepClass.EUROPEAN]: _EUROPEAN_CONFIG,
    SECOND_PASS_SPECS[TimestepClass.DOCUMENT]: _EUROPEAN_CONFIG,
    SECOND_PASS_SPECS[TimestepClass.CJK]: NetworkConfig((32, 64, 112, 256), (1, 2), (1, 2, 4, 1)),
    SECOND_PASS_SPECS[TimestepClass.COMPLEX]: NetworkConfig((32, 64, 96, 192), (1, 1), (1, 2, 4, 1, 2)),
}


def create_batch_factory(spec: RecognizerSpec, alphabet: str, dataset: TrainingDataset) -> BatchFactory:
    """Return the function that generates training batches for the network `spec`."""
    codes = {character: code for code, character in enumerate(alphabet)}
    if spec.script_class == TimestepClass.DOCUMENT and dataset.fonts.handwriting:
        dataset = dataset.include_handwriting_fonts()
    return partial(create_batch, partial(generate_line_sample, dataset=dataset, config=SAMPLING_CONFIGS[spec]), codes)


def _compute_glyph_embeddings(alphabet: str, fonts: FontCollection) -> Array:
    """Return each glyph's principal components, so that a rare character shares weights with similar ones."""
    side_length, random = 20, Random(0)
    pixels = np.zeros((len(alphabet), side_length * side_length), np.float32)
    for row, character in enumerate(alphabet):
        for _ in range(3):
            if font := fonts.select_font(random, character):
                mask = cv2.resize(
                    font.get_glyph(character).mask, (side_length, side_length), interpolation=cv2.INTER_AREA
                )
                pixels[row] += mask.ravel()
    components, singular_values, _ = np.linalg.svd(pixels - pixels.mean(axis=0), full_matrices=False)
    embeddings = components[:, :GLYPH_EMBEDDING_SIZE] * np.sqrt(singular_values[:GLYPH_EMBEDDING_SIZE])
    return 3 * embeddings / np.linalg.norm(embeddings, axis=1).mean()


def create_network(spec: RecognizerSpec, dataset: TrainingDataset) -> RecognitionNetwork:
    """Return a network with random weights, whose alphabet is chosen by the word lists of `dataset`."""
    script_class = TimestepClass.EUROPEAN if spec.script_class == TimestepClass.DOCUMENT else spec.script_class
    network = RecognitionNetwork(NETWORK_CONFIGS[spec], dataset.text_sampler.build_alphabet(script_class))
    embeddings = _compute_glyph_embeddings(network.alphabet, dataset.fonts)
    network.traits[:, -embeddings.shape[1] :] = torch.tensor(embeddings)
    return network


def _get_alphabet(model: onnx.ModelProto) -> str:
    return next(entry.value for entry in model.metadata_props if entry.key == "alphabet")


def import_network(spec: RecognizerSpec, path: Path, dataset: TrainingDataset) -> RecognitionNetwork:
    """Load an ONNX file for further training. One batch of `dataset` sets the batch normalization statistics."""
    model = onnx.load(path)
    network = RecognitionNetwork(NETWORK_CONFIGS[spec], _get_alphabet(model))
    arrays = {tensor.name: torch.tensor(to_array(tensor)) for tensor in model.graph.initializer}
    heads = {name: arrays[name] for name in ("head_bias", "head_frame.bias")}
    for name in "head_own", "head_frame.weight":
        heads[name] = (arrays[f"{name}_Transposed_quantized"] * arrays[f"{name}_Transposed_scale"]).T
    # A file without the class DOCUMENT gets it as a less probable copy of EUROPEAN, before the eight edge outputs.
    for name, offset in ("head_frame.weight", 0), ("head_frame.bias", 4):
        if len(rows := heads[name]) < network.head_frame.out_features:
            heads[name] = torch.cat([rows[:-8], rows[1:2] - offset, rows[-8:]])
    network.load_state_dict(heads, strict=False)
    strip = torch.tensor(create_batch_factory(spec, network.alphabet, dataset)(Random(0))["strip"])
    layers = read_convolutions(path)
    weight, bias = next(layers)
    # Undo `rewrite_strip_input`.
    first = weight.transpose(0, 2, 3, 1).reshape(len(weight), 1, -1, 3 * TIMESTEP_WIDTH)[: len(weight) // 2]
    first = first[..., TIMESTEP_WIDTH - 1 : TIMESTEP_WIDTH - 1 + weight.shape[2]]
    load_convolutions(network, chain([(first, bias[: len(first)])], layers), lambda: network.extract_features(strip))
    return network


def export_network(network: RecognitionNetwork, batch_factory: BatchFactory, path: Path) -> None:
    """Write `network` as 8-bit ONNX, calibrated on batches from `batch_factory`."""
    network.fold_traits()
    outputs = {"ink": {0: "frames"}, "kinds": {0: "frames"}, "edges": {0: "frames"}, "characters": {0: "inked"}}
    model = to_onnx(network, torch.zeros(1, 1, CROP_HEIGHT, 64), {"strip": {3: "columns"}, **outputs})
    model = quantize_model(
        model, (row[None] for seed in range(QUANTIZATION_BATCH_COUNT) for row in batch_factory(Random(seed))["strip"])
    )
    onnx.helper.set_model_props(model, {"alphabet": network.alphabet})
    onnx.save(rewrite_strip_input(model), path)


def train_recognition_network(
    spec: RecognizerSpec,
    dataset: TrainingDataset,
    output_directory: Path,
    schedule: TrainingSchedule,
    initial_path: Path | None = None,
) -> None:
    """Train and write one network, from the file `initial_path`, or from random weights if it is None."""
    torch.manual_seed(schedule.seed)
    network = import_network(spec, initial_path, dataset) if initial_path else create_network(spec, dataset)
    batch_factory = create_batch_factory(spec, network.alphabet, dataset)
    export_network(
        fit_network(network, batch_factory, compute_losses, output_directory / f"{spec.name}.checkpoint", schedule),
        batch_factory,
        output_directory / spec.file_name,
    )


def train_recognition_networks(
    dataset: TrainingDataset, output_directory: Path, schedule: TrainingSchedule, initial_directory: Path | None = None
) -> None:
    """Train the first-pass network, and each second-pass network for whose scripts `dataset` has samples.

    Each starts from its file in `initial_directory`, or from random weights if that is None. Each takes all of the
    schedule's steps, and an equal part of its minutes.
    """
    if initial_directory:
        script_classes = {classify_text(text) for text in dataset.iter_word_texts()}
    else:
        script_classes = {script.script_class for script in SCRIPTS if dataset.text_sampler.can_render(script)}
    script_classes |= {line.script_class for line in dataset.lines}
    if dataset.fonts.handwriting:
        script_classes.add(TimestepClass.DOCUMENT)
    specs = [FIRST_PASS_SPEC, *(spec for spec in SECOND_PASS_SPECS.values() if spec.script_class in script_classes)]
    for spec in specs:
        log.info("%s", spec.file_name)
        network_schedule = replace(schedule, minutes=schedule.minutes / len(specs))
        train_recognition_network(
            spec, dataset, output_directory, network_schedule, initial_directory and initial_directory / spec.file_name
        )


def count_unknown_characters(texts: Iterable[str], directory: Path) -> Counter[str]:
    """Count the characters of `texts` that are missing from the alphabets of the models in `directory`."""
    alphabets = {
        spec.script_class: set(_get_alphabet(onnx.load(directory / spec.file_name)))
        for spec in SECOND_PASS_SPECS.values()
    }
    return Counter(
        character
        for text in texts
        for character in to_visual_form(text)
        if character not in alphabets.get(classify_text(text), ())
    )
