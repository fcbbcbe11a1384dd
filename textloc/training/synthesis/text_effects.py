"""Colors, and the effects with which text is painted on a surface."""

import math
from collections.abc import Callable
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels

NO_EFFECT_PROBABILITY = 0.62
MIN_EFFECT_HEIGHT = 12  # pixels; smaller text gets no effect


def blend_color(surface: Pixels, mask: Pixels, color: Array) -> None:
    """Blend `color` into `surface` (rows, columns, channels) in place, with `mask` as the opacity."""
    weight = mask * np.float32(1 / 255)
    paint = cv2.add(np.zeros_like(surface), (*color.tolist(), 0, 0, 0)[:4])
    surface[:] = cv2.blendLinear(paint, surface, weight, 1 - weight).reshape(surface.shape)


def sample_contrasting_color(random: Random, background: Array) -> Array:
    """Return a random color that differs visibly from `background`, with as many channels."""
    min_contrast = random.choice((22, 45, 70, 70, 100))
    while True:
        color = sample_color(random, len(background))
        if np.abs(color - background).mean() > min_contrast:
            return color


def sample_color(random: Random, channels: int = 3) -> Array:
    """Return a random color, most often near black, white or gray."""
    random_value = random.random()
    if random_value < 0.35:
        return np.array([random.uniform(0, 255) for _ in range(channels)])
    level = (
        random.uniform(0, 60)
        if random_value < 0.58
        else random.uniform(190, 255)
        if random_value < 0.83
        else random.uniform(0, 255)
    )
    return np.array([min(max(level + random.gauss(0, 8), 0), 255) for _ in range(channels)])


def paint_text(random: Random, surface: Pixels, mask: Pixels, height: float) -> None:
    """Paint `mask`, whose text is `height` pixels high, on `surface` in place, with at most one effect."""
    color = sample_contrasting_color(random, _compute_masked_mean(surface, mask))
    if height < MIN_EFFECT_HEIGHT or random.random() < NO_EFFECT_PROBABILITY:
        blend_color(surface, mask, color)
    else:
        random.choices(list(_EFFECT_WEIGHTS), list(_EFFECT_WEIGHTS.values()))[0](random, surface, mask, color, height)


def _compute_masked_mean(surface: Pixels, mask: Pixels) -> Array:
    return np.array(cv2.mean(surface, mask)[: surface.shape[2]])


def _sample_radius(random: Random, height: float) -> float:
    return max(height * random.uniform(0.02, 0.07), 1.0)


def _sample_offset(random: Random, height: float) -> Array:
    return np.array([random.uniform(-1, 1), random.choice((-1, 1, 1))]) * _sample_radius(random, height)


def _shift_mask(mask: Pixels, offset: Array) -> Pixels:
    return np.asarray(cv2.warpAffine(mask, np.column_stack([np.eye(2), offset]), mask.shape[::-1]))


def _mottle_mask(random: Random, mask: Pixels, grain: int, low: int, high: int) -> Pixels:
    """Multiply `mask` by patches of `grain` pixels, with random coverage from `low` to `high`; 255 is full."""
    cells = (mask.shape[0] // grain + 2, mask.shape[1] // grain + 2)
    coverage = np.random.default_rng(random.getrandbits(32)).integers(low, high, cells).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.multiply(mask, cv2.resize(coverage, mask.shape[::-1]), scale=1 / 255))


def _paint_shadow(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    blend_color(
        surface,
        _shift_mask(mask, _sample_offset(random, height)),
        sample_contrasting_color(random, color) * random.uniform(0.2, 1),
    )
    blend_color(surface, mask, color)


def _paint_extrusion(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    """Paint solid letters on a wall, with their sides and a soft shadow."""
    offset = _sample_offset(random, height)
    shadow = cv2.GaussianBlur(
        _shift_mask(mask, _sample_offset(random, 2 * height)), (0, 0), _sample_radius(random, height)
    )
    blend_color(surface, shadow, _compute_masked_mean(surface, mask) * random.uniform(0.2, 0.8))
    blend_color(surface, _shift_mask(mask, offset) | _shift_mask(mask, 2 * offset), color * random.uniform(0.3, 0.8))
    blend_color(surface, mask, color)


def _paint_outline(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    background, size = _compute_masked_mean(surface, mask), 2 * max(round(_sample_radius(random, height) * 0.6), 1) + 1
    blend_color(surface, cv2.dilate(mask, np.ones((size, size), np.uint8)), color)
    blend_color(surface, mask, background if random.random() < 0.35 else sample_contrasting_color(random, color))


def _paint_engraving(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    """Paint only the lit and the shaded edges."""
    background, shifted, depth = (
        _compute_masked_mean(surface, mask),
        _shift_mask(mask, _sample_offset(random, height)),
        random.uniform(25, 90),
    )
    blend_color(surface, mask, background + random.uniform(-18, 18))
    blend_color(surface, cv2.subtract(mask, shifted), background - depth)
    blend_color(surface, cv2.subtract(shifted, mask), background + depth * random.uniform(0.3, 1))


def _paint_relief(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    """Paint a rounded relief lit from one side, in the surface's color or in another."""
    if random.random() < 0.5:
        blend_color(surface, mask, color)
    relief = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), spread := 0.6 * _sample_radius(random, height))
    light = random.uniform(0, 2 * math.pi)
    slope = math.cos(light) * cv2.Sobel(relief, -1, 1, 0) + math.sin(light) * cv2.Sobel(relief, -1, 0, 1)
    surface[:] = (surface + slope[..., None] * np.float32(spread * random.uniform(0.05, 0.2))).clip(0, 255)


def _paint_glow(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    halo = cv2.GaussianBlur(mask, (0, 0), 1.5 * _sample_radius(random, height))
    blend_color(surface, cv2.add(halo, halo), color)
    blend_color(surface, mask, (color + 255 * 3) / 4 if color.mean() > 100 else color / 3)


def _paint_wear(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    blend_color(surface, _mottle_mask(random, mask, random.choice((2, 3, 8, 20)), 90, 400), color)


def _paint_two_colors(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    second_color = sample_contrasting_color(random, _compute_masked_mean(surface, mask))
    blend_color(surface, mask, color)
    blend_color(
        surface,
        _mottle_mask(random, mask, max(round(height * random.choice((0.1, 0.4, 1))), 2), -200, 400),
        second_color,
    )


def _paint_dot_matrix(random: Random, surface: Pixels, mask: Pixels, color: Array, height: float) -> None:
    pitch, dotted = max(round(height / 9), 3), mask.copy()
    dotted[::pitch] = dotted[:, ::pitch] = 0
    blend_color(surface, dotted, color)


_EFFECT_WEIGHTS: dict[Callable[[Random, Pixels, Pixels, Array, float], None], float] = {
    _paint_shadow: 5,
    _paint_extrusion: 4,
    _paint_outline: 7,
    _paint_engraving: 4,
    _paint_relief: 5,
    _paint_glow: 2,
    _paint_wear: 5.5,
    _paint_two_colors: 4,
    _paint_dot_matrix: 1.5,
}
