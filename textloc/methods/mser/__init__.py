"""Text detection after Neumann and Matas, "Text localization in real-world images using efficiently pruned exhaustive
search", ICDAR 2011. `detector.detect_words` runs the stages.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from textloc.core.words import Words
from textloc.picture import Picture
from textloc.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Mser:
    """The `mser` method as a pipeline component.

    Attributes:
        short_sequences: Accept sequences of three regions or fewer, which the paper rejects.
        longest_verified: The maximum length, in regions, of a sequence that must satisfy equation 4 in full. The
            equation extrapolates each triplet's slope over the whole sequence, which splits most long words and printed
            lines, and costs time cubic in the length.
    """

    short_sequences: bool = True
    longest_verified: int = 20

    def weights(self, settings: Settings) -> dict[str, Path]:
        return settings.get_model_paths("mser.npz")

    def load(self, settings: Settings) -> Callable[[Picture], Words]:
        from textloc.methods.mser.detector import detect_words
        from textloc.methods.mser.model import MserModel

        return partial(detect_words, model=MserModel.load(settings.get_model_path("mser.npz")), method=self)
