"""The thresholds of the hybrid method."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class HybridConfig:
    """Which detection passes run, and the thresholds that they apply to the network's output."""

    downscaled_passes: bool = True  # for large text
    close_looks: bool = True  # refinement passes, for small text
    probes: bool = True  # for text that is too small to activate the overview pass
    pyramid_scales: tuple[float, ...] = ()  # further full-image passes, in multiples of the overview's scale
    max_scale: float = 1.3  # of a refinement pass
    weak_logit: float = -1.6  # an activation above this gets a refinement pass,
    confident_logit: float = 0.6  # if any activation in the same pass is above this
    min_region_weights: tuple[float, float] = (2.0, 10.0)  # cells of text, for a first and for a further refinement
    min_kernel_score: float = 0.55  # of a cell in a text kernel; at lower values, adjacent words merge
    min_peak_score: float = 0.7  # on validation data, an image with no candidate above this yields no words
