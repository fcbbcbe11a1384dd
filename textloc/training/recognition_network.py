"""The architecture of all recognition networks. `onnx_import` relies on its parameter names."""

import unicodedata
from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from textloc.recognition.ctc import MIN_NONBLANK_LOGIT
from textloc.recognition.scripts import TimestepClass
from textloc.training.layers import ResidualBlock, create_conv_block, use_half_precision

GLYPH_EMBEDDING_SIZE = 192


class NetworkConfig(NamedTuple):
    channels: tuple[int, int, int, int]  # at 16, 8, 4 and 1 rows
    residuals: tuple[int, int]  # layers at 8 and at 4 rows
    dilations: tuple[int, ...]  # one for each layer of context


def _encode_components(alphabet: str) -> Tensor:
    """Return a matrix (characters, components): `É` shares components with `e`, and a syllable with its jamo."""
    names = []
    for character in alphabet:
        letter, *marks = list(unicodedata.normalize("NFD", character))
        names.append([letter, f"either case {letter.lower()}", *marks, *["upper"] * letter.isupper()])
    shared = [
        name
        for name, count in Counter(name for character_names in names for name in character_names).items()
        if count > 1
    ]
    index = {name: column for column, name in enumerate(shared)}
    components = torch.zeros(len(alphabet), len(shared))
    for row, character_names in enumerate(names):
        components[row, [index[name] for name in character_names if name in index]] = 0.6
    return components


class RecognitionNetwork(nn.Module):
    """Maps a strip (batch, 1, CROP_HEIGHT, columns) to four arrays.

    Three have a row for each timestep: the log odds of a character against the CTC blank; the logit of each
    `TimestepClass`; and the offsets of the word's four edges, then the logits of their weights. The fourth has
    character logits only for the first timestep and those that may be non-blank, which saves most of the head's work
    with a large alphabet.

    A character's weights are the sum of `head_own` and those of its *traits*: its components and glyph embedding.
    """

    traits: Tensor

    def __init__(self, config: NetworkConfig, alphabet: str) -> None:
        super().__init__()
        first, second, third, width = config.channels
        self.alphabet = alphabet
        self.strokes = nn.Sequential(
            create_conv_block(1, first, 4, 2),
            create_conv_block(first, second, stride=2),
            *(ResidualBlock(second) for _ in range(config.residuals[0])),
            create_conv_block(second, third, stride=(2, 1)),
            *(ResidualBlock(third) for _ in range(config.residuals[1])),
            create_conv_block(third, width, (4, 1), padding=0),
        )
        self.context = nn.Sequential(*(ResidualBlock(width, (1, 3), dilation) for dilation in config.dilations))
        self.register_buffer("traits", functional.pad(_encode_components(alphabet), (0, GLYPH_EMBEDDING_SIZE)))
        self.head_own = nn.Parameter(torch.zeros(len(alphabet), width))
        self.head_traits = nn.Parameter(torch.zeros(self.traits.shape[1], width))
        self.head_bias = nn.Parameter(torch.zeros(len(alphabet)))
        self.head_frame = nn.Linear(width, 1 + len(TimestepClass) + 8)
        nn.init.zeros_(self.head_frame.weight)

    def extract_features(self, strip: Tensor) -> Tensor:
        with use_half_precision(strip, self.training):
            features = self.context(self.strokes(strip))
        return features.to(strip.dtype).permute(0, 2, 3, 1).reshape(-1, self.head_own.shape[1])

    def predict_timesteps(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        nonblank_logits, class_logits, edges = self.head_frame(features).split([1, len(TimestepClass), 8], dim=1)
        return nonblank_logits[:, 0], class_logits, edges * 0.5

    def compute_character_weights(self, characters: Tensor | slice) -> Tensor:
        return self.head_own[characters] + self.traits[characters] @ self.head_traits

    @torch.no_grad()
    def fold_traits(self) -> None:
        """Add the traits' weights to `head_own`, which alone is exported."""
        self.head_own.copy_(self.compute_character_weights(slice(None)))
        self.head_traits.zero_()

    def forward(self, strip: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        nonblank_logits, class_logits, edges = self.predict_timesteps(features := self.extract_features(strip))
        is_nonblank = (nonblank_logits > MIN_NONBLANK_LOGIT) | (torch.arange(nonblank_logits.shape[0]) == 0)
        return (
            nonblank_logits,
            class_logits,
            edges,
            functional.linear(features.index_select(0, is_nonblank.nonzero()[:, 0]), self.head_own, self.head_bias),
        )
