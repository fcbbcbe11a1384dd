"""Selection of detection passes: an overview, downscaled passes for large text, and refinement of small text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import compute_bounding_boxes
from textloc.methods.hybrid.candidates import WordCandidates, decode_words
from textloc.methods.hybrid.config import HybridConfig
from textloc.methods.hybrid.detection_model import DetectionModel, resize_image
from textloc.methods.hybrid.output_channels import MAX_HEIGHT, MIN_HEIGHT, SMALL_HEIGHT
from textloc.methods.hybrid.refinement_regions import RegionColumn, find_unresolved_regions, merge_regions
from textloc.methods.hybrid.stroke_density import compute_stroke_density
from textloc.picture import Picture

# The overview has this fraction of the image's pixels, within this range.
OVERVIEW_FRACTION, OVERVIEW_PIXEL_RANGE = 1 / 2, (400 * 300, 448 * 336)
# A large image gets a larger overview, up to a limit, so that text of 14 px still causes an activation.
MIN_OVERVIEW_SCALE = 0.25
MAX_OVERVIEW_PIXELS = 1_100_000
# Most of the cost of JPEG decoding is independent of scale: this one costs little more than 0.25, and usually serves
# the refinement passes too.
MIN_DECODED_SCALE = 0.5
MAX_UPSAMPLING = 1.18  # decoding twice the size for the last tenth of the scale is not worth its cost
# Only a region with this many cells of text justifies decoding the file again. A smaller one is upsampled from the
# decoded pixels, since it is seldom text.
MIN_DECODING_WEIGHT = 20.0

DOWNSCALE_FACTOR = 3.5
MIN_DOWNSCALED_HEIGHT = 16.0  # smaller words are left to the previous pass

# A refinement pass scales its text to the second height, or towards the first if it would exceed CHEAP_PASS_PIXELS.
TARGET_HEIGHTS, CHEAP_PASS_PIXELS = (12.0, 18.0), 100_000
MIN_REFINED_HEIGHT = 7.0  # pixels; a refined word without ascenders needs no further pass
REGION_MARGIN = 10.0  # pixels of the previous pass
MIN_SCALE_STEP = 1.25
THUMBNAIL_PIXELS, MAX_THUMBNAIL_SCALE = 448 * 336, 2.3  # a smaller image is enlarged further, up to this scale
MAX_REFINED_PIXELS = 16_000_000  # of the full image, at the scale of a refinement pass
EDGE_MARGIN, EDGE_SCORE_FACTOR = 2, 0.7  # pixels from a crop's edge, and the factor on the score of a word there

MAX_PROBED_SCALE = 0.5  # at a larger scale, any legible text causes a clear activation
MIN_PROBE_MAGNIFICATION = 1.5  # of the decoded pixels over the overview; with less, a probe detects no more than it
DENSITY_CELL_SIZE = 16  # pixels of the pass
MIN_STROKE_DENSITY = 0.02
MAX_PROBE_COUNT = 2
MIN_PROBE_SCORE = 0.7  # the score of a candidate
MIN_DENSITY_RATIO = 0.25  # cells with this fraction of the density of a successful probe are refined too
MIN_PROBE_WEIGHT = 8.0  # cells of text that is too small even for the probe
PROBED_CELL_WEIGHT = 8.0  # the weight of a density cell as a region: half of its cells in the maps

Box = tuple[float, float, float, float]  # x0, y0, x1, y1


def compute_overview_scale(pixel_count: int) -> float:
    """Return the scale of the first pass over an image of `pixel_count` pixels."""
    min_scale = min(MIN_OVERVIEW_SCALE, math.sqrt(MAX_OVERVIEW_PIXELS / pixel_count))
    overview_pixels = min(max(OVERVIEW_FRACTION * pixel_count, OVERVIEW_PIXEL_RANGE[0]), OVERVIEW_PIXEL_RANGE[1])
    return min(max(math.sqrt(overview_pixels / pixel_count), min_scale), 1.0)


def compute_max_scale(pixel_count: int, default_max_scale: float) -> float:
    """Return the largest scale of any pass: above `default_max_scale` for a thumbnail, below it for a huge image."""
    thumbnail_scale = min(default_max_scale * math.sqrt(max(THUMBNAIL_PIXELS / pixel_count, 1)), MAX_THUMBNAIL_SCALE)
    return min(thumbnail_scale, math.sqrt(MAX_REFINED_PIXELS / pixel_count))


class ScaledCrop(NamedTuple):
    """The input of one detection pass."""

    pixels: Pixels
    source: Pixels  # the same region, at the decoded resolution
    box: Box  # the region, in image pixels

    @property
    def scale(self) -> float:
        return max(self.pixels.shape[:2]) / max(self.box[2] - self.box[0], self.box[3] - self.box[1])

    @property
    def transform(self) -> tuple[float, float, float, float]:
        """The offset (x, y) and scale (x, y) from crop pixels to image pixels."""
        (x0, y0, x1, y1), (rows, columns, _) = self.box, self.pixels.shape
        return x0, y0, (x1 - x0) / columns, (y1 - y0) / rows

    def to_image_box(self, box: Sequence[float]) -> Box:
        """Convert `box` from crop pixels to image pixels."""
        x, y, scale_x, scale_y = self.transform
        return x + box[0] * scale_x, y + box[1] * scale_y, x + box[2] * scale_x, y + box[3] * scale_y


@dataclass
class MultiscaleSearch:
    """The detection passes over one image. Iteration runs them, and yields their candidates in image pixels."""

    image: Picture
    model: DetectionModel
    config: HybridConfig

    def __post_init__(self) -> None:
        self._image_box: Box = (0.0, 0.0, float(self.image.width), float(self.image.height))
        self._pixel_count = self.image.width * self.image.height
        self._max_scale = compute_max_scale(self._pixel_count, self.config.max_scale)

    def __iter__(self) -> Iterator[WordCandidates]:
        crop = self._extract_crop(self._image_box, scale := compute_overview_scale(self._pixel_count))
        candidates, regions = self._run_pass(crop, SMALL_HEIGHT)
        yield candidates
        if self.config.downscaled_passes:
            yield from self._run_downscaled_passes(crop)
        for step in self.config.pyramid_scales:
            if MIN_SCALE_STEP * crop.scale < (pyramid_scale := min(scale * step, self._max_scale)):
                crop = self._extract_crop(self._image_box, pyramid_scale)
                candidates, regions = self._run_pass(crop, SMALL_HEIGHT)
                yield candidates
        if self.config.close_looks:
            has_finer_source = len(crop.source) >= MIN_PROBE_MAGNIFICATION * len(crop.pixels)
            if self.config.probes and crop.scale < MAX_PROBED_SCALE and has_finer_source:
                regions = self._add_probed_regions(crop, candidates, regions)
            yield from self._run_refinement_passes(crop, regions, *self.config.min_region_weights)

    def _extract_crop(self, box: Box, scale: float, *, may_decode: bool = True) -> ScaledCrop:
        pixels = self.image.get_pixels(max(scale / MAX_UPSAMPLING if may_decode else 0, MIN_DECODED_SCALE))
        scale_x, scale_y = pixels.shape[1] / self.image.width, pixels.shape[0] / self.image.height
        x0, y0 = max(int(box[0] * scale_x), 0), max(int(box[1] * scale_y), 0)
        source = pixels[y0 : math.ceil(box[3] * scale_y), x0 : math.ceil(box[2] * scale_x)]
        rows, columns, _ = source.shape
        size = max(round(columns / scale_x * scale), 1), max(round(rows / scale_y * scale), 1)
        box = x0 / scale_x, y0 / scale_y, (x0 + columns) / scale_x, (y0 + rows) / scale_y
        return ScaledCrop(resize_image(source, *size), source, box)

    def _run_pass(self, crop: ScaledCrop, min_height: float) -> tuple[WordCandidates, Array]:
        """Return the candidates in `crop`, and its regions whose text is under `min_height` pixels high."""
        maps, config = self.model(crop.pixels), self.config
        candidates = decode_words(maps, crop.transform, config.min_kernel_score)
        return candidates, find_unresolved_regions(maps, min_height, config.weak_logit, config.confident_logit)

    def _run_downscaled_passes(self, crop: ScaledCrop) -> Iterator[WordCandidates]:
        while min(crop.pixels.shape[:2]) > MAX_HEIGHT:
            width, height = (round(length / DOWNSCALE_FACTOR) for length in crop.pixels.shape[1::-1])
            crop = crop._replace(pixels=resize_image(crop.pixels, width, height))
            candidates = decode_words(self.model(crop.pixels), crop.transform, self.config.min_kernel_score)
            if len(candidates.quad):
                yield candidates.select_rows(candidates.height >= MIN_DOWNSCALED_HEIGHT)

    def _run_refinement_passes(
        self, crop: ScaledCrop, regions: Array, min_weight: float, min_subregion_weight: float
    ) -> Iterator[WordCandidates]:
        """Run a pass on each region with at least `min_weight` cells of text, at a scale that suits its height."""
        if MIN_SCALE_STEP * crop.scale > self._max_scale or not len(regions):
            return
        for *box, log_height, weight in merge_regions(regions, REGION_MARGIN).tolist():
            if weight < min_weight:
                continue
            text_height = math.exp(max(log_height, 0))
            min_step, max_step = (height / text_height for height in TARGET_HEIGHTS)
            cheap_step = math.sqrt(CHEAP_PASS_PIXELS / ((box[2] - box[0]) * (box[3] - box[1])))
            step = max(min(cheap_step, max_step), min_step, MIN_SCALE_STEP)
            scale = min(step * crop.scale, self._max_scale)
            refined_crop = self._extract_crop(crop.to_image_box(box), scale, may_decode=weight >= MIN_DECODING_WEIGHT)
            candidates, subregions = self._run_pass(refined_crop, MIN_REFINED_HEIGHT)
            if len(candidates.quad):
                yield self._penalize_edge_candidates(candidates, refined_crop)
            yield from self._run_refinement_passes(refined_crop, subregions, min_subregion_weight, min_subregion_weight)

    def _penalize_edge_candidates(self, candidates: WordCandidates, crop: ScaledCrop) -> WordCandidates:
        """Lower the scores of the candidates at the crop's edge, which may be truncated."""
        clearance = (compute_bounding_boxes(candidates.quad) - crop.box) * (1, 1, -1, -1)
        is_inner_edge = [abs(edge - limit) > 1 for edge, limit in zip(crop.box, self._image_box, strict=True)]
        score = np.where(
            ((clearance < EDGE_MARGIN / crop.scale) & is_inner_edge).any(axis=1),
            EDGE_SCORE_FACTOR * candidates.score,
            candidates.score,
        )
        return candidates._replace(score=score).select_rows(score >= self.config.min_kernel_score)

    def _add_probed_regions(self, crop: ScaledCrop, candidates: WordCandidates, regions: Array) -> Array:
        """Extend `regions` by text that is too small to cause any activation in `crop`.

        The cells with the highest stroke density outside `regions` get a probe: a small pass at the decoded resolution.
        If a probe detects text too small for `crop`, all cells of similar density are added.
        """
        source_ratio = crop.source.shape[1] / crop.pixels.shape[1]
        density = compute_stroke_density(crop.source, source_cell_size := round(DENSITY_CELL_SIZE * source_ratio))
        cell_size = source_cell_size / source_ratio
        _clear_cells(density, regions[:, :4] / cell_size)
        for _ in range(MAX_PROBE_COUNT):
            row, column = divmod(int(density.argmax()), density.shape[1])
            if density[row, column] < MIN_STROKE_DENSITY:
                break
            box = crop.to_image_box([cell_size * edge for edge in (column - 0.5, row - 0.25, column + 1.5, row + 1.25)])
            probe = self._extract_crop(box, min(source_ratio * crop.scale, self._max_scale))
            if (height := self._measure_text_height(probe) * crop.scale / probe.scale) < MIN_HEIGHT:
                corners = np.argwhere(density >= MIN_DENSITY_RATIO * density[row, column])[:, ::-1] * cell_size
                attributes = np.tile((math.log(height), PROBED_CELL_WEIGHT), (len(corners), 1))
                return np.vstack([regions, np.hstack([corners, corners + cell_size, attributes])])
            # The first probe may fall on a candidate, since a paragraph can be detected as a word. Later ones may not.
            candidate_boxes = (compute_bounding_boxes(candidates.quad) - crop.box[:2] * 2) * crop.scale / cell_size
            _clear_cells(density, np.vstack([(column - 2, row - 2, column + 2, row + 2), candidate_boxes]))
        return regions

    def _measure_text_height(self, probe: ScaledCrop) -> float:
        """Return the height of the smallest text that a pass on `probe` clearly detects, or infinity."""
        words, regions = self._run_pass(probe, MIN_HEIGHT)
        log_heights = regions[regions[:, RegionColumn.WEIGHT] >= MIN_PROBE_WEIGHT, RegionColumn.LOG_HEIGHT]
        return min([math.inf, *words.height[words.score >= MIN_PROBE_SCORE], *np.exp(log_heights)])


def _clear_cells(density: Array, boxes: Array) -> None:
    for x0, y0, x1, y1 in boxes.clip(0).astype(int).tolist():
        density[y0 : y1 + 1, x0 : x1 + 1] = 0
