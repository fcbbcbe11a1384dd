"""Text detection after Pan, Zhu, Sun and Naoi, "Improving Scene Text Detection by Scale-adaptive Segmentation and
Weighted CRF Verification", ICDAR 2011. docs/internals/crf.md lists the features and the differences from the paper.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from textloc.core.words import Words
from textloc.picture import Picture
from textloc.settings import Settings

if TYPE_CHECKING:
    from textloc.methods.crf.detector import StageOutputs

MODEL_FILE = "crf.npz"


@dataclass(frozen=True, kw_only=True)
class Crf:
    """The `crf` method as a pipeline component. `detector.run_stages` runs its stages."""

    def weights(self, settings: Settings) -> dict[str, Path]:
        return settings.get_model_paths(MODEL_FILE)

    def load(self, settings: Settings) -> Callable[[Picture], Words]:
        run_detector = _load_detector(settings)
        return lambda image: run_detector(image).words


def trace(picture: Picture, settings: Settings | None = None) -> "StageOutputs":
    """Run the method on one image and return the output of every stage.

    Args:
        picture: The input image.
        settings: Selects the weights; the default uses the bundled `crf.npz`.
    """
    return _load_detector(settings or Settings())(picture)


def _load_detector(settings: Settings) -> Callable[[Picture], "StageOutputs"]:
    from textloc.methods.crf.detector import run_stages
    from textloc.methods.crf.model import CrfModel

    return partial(run_stages, model=CrfModel.load(settings.get_model_path(MODEL_FILE)))
