"""The default method: maps of confidence, scale and direction select the regions and scales of further passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from textloc.core.words import Words
from textloc.methods.hybrid.config import HybridConfig
from textloc.picture import Picture
from textloc.settings import Settings

# `--thorough` adds an image pyramid, and refines weaker activations.
THOROUGH_OVERRIDES: dict = {
    "pyramid_scales": (1.6, 2.6),
    "max_scale": 2.0,
    "confident_logit": -0.5,
    "min_region_weights": (0, 0),
    "min_kernel_score": 0.4,
    "min_peak_score": 0,
}


@dataclass(frozen=True, kw_only=True)
class Hybrid(HybridConfig):
    """The hybrid `Method`, with the fields of `HybridConfig`. `detector.detect_words` lists its stages."""

    def weights(self, settings: Settings) -> dict[str, Path]:
        """Return the path of the detection model, by file name."""
        return settings.get_model_paths("locator.onnx")

    def load(self, settings: Settings) -> Callable[[Picture], Words]:
        """Load the detection model, and return the function that detects an image's word candidates."""
        from textloc.methods.hybrid.detection_model import DetectionModel
        from textloc.methods.hybrid.detector import detect_words

        config = replace(self, **THOROUGH_OVERRIDES) if settings.thorough else self
        return partial(detect_words, model=DetectionModel(settings.get_model_path("locator.onnx")), config=config)
