"""Simulated degradation by lighting, lenses, sensors and printers."""

import math
from functools import cache
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.training.synthesis.text_effects import blend_color

NOISE_SAMPLES = 1 << 20


@cache
def _get_noise() -> Array:
    return np.random.default_rng(0).normal(128, 32, NOISE_SAMPLES).clip(0, 255).astype(np.uint8)


def _sample_noise(random: Random, shape: tuple[int, ...]) -> Pixels:
    start = random.randrange(NOISE_SAMPLES - (size := math.prod(shape)))
    return _get_noise()[start : start + size].reshape(shape)


def generate_smooth_field(random: Random, shape: tuple[int, ...], deviation: float) -> Pixels:
    """Return an array of `shape` with low-frequency values around 128, equal in all channels."""
    rows, columns = random.randint(2, 4), random.randint(2, 5)
    coarse = np.array([random.gauss(128, deviation) for _ in range(rows * columns)]).clip(0, 255).astype(np.uint8)
    coarse = np.repeat(coarse.reshape(rows, columns, 1), shape[2], axis=2)
    return cv2.resize(coarse, (shape[1], shape[0])).reshape(shape)


def _add_flash(random: Random, pixels: Pixels) -> Pixels:
    radius = random.uniform(0.15, 0.4) * max(len(pixels), 100)
    profile_y, profile_x = (
        np.exp(-(((np.arange(side) - random.uniform(0, side)) / radius) ** 2)) for side in pixels.shape[:2]
    )
    spot = np.outer(profile_y * random.uniform(130, 235), profile_x).astype(np.uint8)
    blend_color(lit := pixels.copy(), spot, np.full(pixels.shape[2], 255))
    return lit


def simulate_camera(random: Random, pixels: Pixels, severity: float) -> Pixels:
    """Apply uneven lighting, blur, noise and compression to `pixels` (rows, columns, channels).

    At `severity` 1, a crop of CROP_HEIGHT rows is sometimes barely legible.
    """
    shape = pixels.shape
    size = (shape[1], shape[0])
    if random.random() < 0.45:
        pixels = cv2.multiply(pixels, generate_smooth_field(random, shape, random.uniform(5, 32)), scale=1 / 128)
    if random.random() < 0.12:  # glare
        pixels = cv2.addWeighted(
            pixels.reshape(shape),
            1,
            cv2.subtract(generate_smooth_field(random, shape, 60), (140,) * 4).reshape(shape),
            1,
            0,
        )
    if random.random() < 0.12:
        pixels = _add_flash(random, pixels.reshape(shape))
    random_value = random.random()
    if random_value < 0.25:
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 + random.random() ** 2 * 1.3 * severity)
    elif random_value < 0.33:
        streak = np.zeros((7, 7), np.float32)
        angle, radius = random.uniform(0, math.pi), 1 + random.random() * 2 * severity
        dx, dy = round(radius * math.cos(angle)), round(radius * math.sin(angle))
        cv2.line(streak, (3 - dx, 3 - dy), (3 + dx, 3 + dy), 1.0)
        pixels = cv2.filter2D(pixels, -1, streak / streak.sum())
    elif random_value < 0.40:
        pixels = cv2.addWeighted(pixels, 1.8, cv2.GaussianBlur(pixels, (5, 5), 1.2), -0.8, 0)
    is_downscaled = random.random() < 0.35
    if is_downscaled:
        scale = 1 - random.random() * 0.68 * severity
        small = (max(round(size[0] * scale), 2), max(round(size[1] * scale), 2))
        pixels = cv2.resize(pixels, small, interpolation=cv2.INTER_AREA if severity > 0.6 else cv2.INTER_LINEAR)
    if random.random() < 0.6:
        noise, strength = _sample_noise(random, pixels.shape), random.random() ** 2 * 0.28
        pixels = cv2.addWeighted(pixels, 1, noise, strength, -128 * strength)
    if random.random() < 0.25:
        encoded = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, random.randint(25, 85)))[1]
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
    return (cv2.resize(pixels, size) if is_downscaled else pixels).reshape(shape)


def jitter_colors(random: Random, pixels: Pixels) -> Pixels:
    """Randomize the hue, saturation, contrast and exposure of RGB `pixels`, and sometimes invert them."""
    order = random.sample(range(3), 3) if random.random() < 0.4 else [0, 1, 2]
    saturation = 0.0 if random.random() < 0.08 else random.uniform(0.5, 1.35)
    gain = random.uniform(0.7, 1.25) if random.random() < 0.8 else random.uniform(0.3, 0.7)
    gain *= -1 if random.random() < 0.12 else 1
    mix = (np.eye(3)[order] * saturation + (1 - saturation) / 3) * gain
    offset = 128 - 128 * gain + random.gauss(0, 20) + np.array([[random.gauss(0, 5)] for _ in range(3)])
    return cv2.transform(pixels, np.hstack([mix, offset]))


def _add_ribbon_wear(random: Random, glyph_mask: Pixels) -> Pixels:
    """Add the faint patches of a worn ribbon and the streaks of a print head's dead dots."""
    shape = (random.randint(2, 8), random.randint(2, glyph_mask.shape[1] // 8 + 2))
    patches = cv2.resize(_sample_noise(random, shape), glyph_mask.shape[::-1])
    glyph_mask = cv2.multiply(glyph_mask, cv2.addWeighted(patches, 1.4, patches, 0, 20), scale=1 / 255)
    for _ in range(random.randint(0, glyph_mask.shape[1] // 60)):
        x = random.randrange(glyph_mask.shape[1])
        glyph_mask[:, x : x + random.randint(1, 3)] = 0
    return glyph_mask


def simulate_thermal_print(random: Random, glyph_mask: Pixels) -> Pixels:
    """Resample a mask of size EM on a coarse grid, with thin strokes and missing dots."""
    scale = random.uniform(0.33, 0.6)
    coverage = cv2.resize(glyph_mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    heat = _sample_noise(random, coverage.shape)
    dots = (coverage > random.uniform(0.3, 0.7) * coverage.max()) * np.where(heat > random.uniform(30, 115), 255, 70)
    return cv2.resize(dots.astype(np.uint8), glyph_mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def simulate_print(random: Random, glyph_mask: Pixels, min_height: float) -> Pixels:
    """Return a gray line at half the size of `glyph_mask`, as a screen, a scanner or a copier shows it.

    At the lowest resolution, three quarters of the mask's height are `min_height` pixels.
    """
    size = (glyph_mask.shape[1] // 2, glyph_mask.shape[0] // 2)
    if random.random() < 0.2:
        glyph_mask = _add_ribbon_wear(random, glyph_mask)
    if random.random() < 0.35:  # ink spreads or fades, and a copier turns it to black and white
        noise, strength = _sample_noise(random, glyph_mask.shape), random.uniform(0.2, 2.6)
        rough = cv2.addWeighted(glyph_mask, 0.7, noise, strength, 38 - 128 * strength)
        level = random.uniform(0.65, 1.15) * (
            38 + 0.35 * np.median(glyph_mask[glyph_mask > 40]) if glyph_mask.max() > 40 else 128
        )
        glyph_mask = cv2.threshold(
            cv2.GaussianBlur(rough, (0, 0), random.uniform(0.9, 1.7)), level, 255, cv2.THRESH_BINARY
        )[1]
    scale = math.exp(random.uniform(math.log(min_height), math.log(30))) / (0.75 * len(glyph_mask))
    small = cv2.resize(
        glyph_mask,
        (max(round(glyph_mask.shape[1] * scale), 2), round(len(glyph_mask) * scale)),
        None,
        0,
        0,
        cv2.INTER_AREA,
    )
    paper, contrast = random.uniform(190, 255), random.uniform(90, 270)
    page = cv2.addWeighted(small, -contrast / 255, small, 0, paper)[..., None]
    if random.random() < 0.4:
        page = simulate_camera(random, page, 0.15)
    return cv2.resize(page if random.random() < 0.8 else ~page, size)
