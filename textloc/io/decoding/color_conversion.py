"""Conversion of decoded samples of any bit depth, with or without alpha, to 8-bit RGB."""

from collections.abc import Iterator

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.io.decoding.headers import Raster

# A larger raster is converted in bands that fit in the CPU cache.
_MAX_SINGLE_BAND_PIXELS = 4_000_000
_BAND_PIXELS = 250_000
# Standard white levels. Samples that span at least half of such a range are not contrast-stretched.
_WHITE_LEVELS = (1, 255, 65_535)
# Background gray levels for transparent images, in order of preference, and the cap on contrast.
_BACKGROUND_LEVELS = (255, 0, 128)
_MAX_CONTRAST = 80


def to_rgb(raster: Raster, reduction: int) -> Pixels:
    """Convert `raster` to opaque 8-bit RGB.

    Args:
        raster: The decoded samples.
        reduction: Integer downscale factor.

    Returns:
        A uint8 array of shape (ceil(height / reduction), ceil(width / reduction), 3).
    """
    if raster.is_rgb8 and reduction == 1:
        return raster.get_rows(0, raster.height)
    levels = _compute_levels(raster) if raster.has_high_bit_depth else None
    background = _choose_background(raster, levels) if raster.has_alpha else None
    pixels = np.empty((-(-raster.height // reduction), -(-raster.width // reduction), 3), np.uint8)
    top = 0
    for band in _iter_bands(raster, levels, reduction):
        target = pixels[top : top - (-len(band) // reduction)]
        top += len(target)
        if background is not None:
            band = _composite_alpha(band, background)
        if reduction > 1:
            band = np.atleast_3d(cv2.resize(band, target.shape[1::-1], interpolation=cv2.INTER_AREA))
        if band.shape[2] == 3:
            target[:] = band
        else:
            cv2.cvtColor(band, cv2.COLOR_GRAY2RGB if band.shape[2] == 1 else cv2.COLOR_RGBA2RGB, dst=target)
    return pixels


def to_opaque_samples(raster: Raster) -> Array:
    """Return the full-size samples (height, width, 1 or 3) as uint8, or as uint16 if `raster` has a high bit depth.

    Brightness and transparency are treated as in `to_rgb`.
    """
    levels = _compute_levels(raster) if raster.has_high_bit_depth else None
    if raster.has_alpha and _choose_background(raster, levels) is not None:
        return to_rgb(raster, 1)
    bands = (band[..., :3] for band in _iter_bands(raster))
    return np.concatenate([_scale_samples(band, *levels, np.uint16) if levels else band for band in bands])


def _iter_bands(raster: Raster, levels: tuple[float, float] | None = None, multiple: int = 1) -> Iterator[Array]:
    """Yield bands whose height is a multiple of `multiple`, except the last. `levels` scales them to uint8."""
    is_single_band = (
        not (raster.has_high_bit_depth or raster.has_alpha) and raster.width * raster.height <= _MAX_SINGLE_BAND_PIXELS
    )
    step = raster.height if is_single_band else max(_BAND_PIXELS // raster.width // multiple, 1) * multiple
    for top in range(0, raster.height, step):
        band = raster.get_rows(top, min(top + step, raster.height))
        yield band if levels is None else _scale_samples(band, *levels, np.uint8)


def _compute_levels(raster: Raster) -> tuple[float, float]:
    """Return the sample values that map to black and white. Unscaled, a 12-bit scan in 16 bits is nearly black."""
    low, high = np.inf, -np.inf
    for band in _iter_bands(raster):
        colors = band[..., :3]
        if band.dtype.kind == "f":
            colors = colors[np.isfinite(colors)]
        if colors.size:
            low, high = min(low, float(colors.min())), max(high, float(colors.max()))
    for white in _WHITE_LEVELS:
        if low >= 0 and high <= white and high - low >= white / 2:
            return 0, white
    return (low, high) if high > low else (0, 1)


def _scale_samples(band: Array, black: float, white: float, dtype: type[np.uint8 | np.uint16]) -> Array:
    normalized = (band - np.float64(black)) / (white - black)
    if band.shape[2] == 4:
        normalized[..., 3] = band[..., 3] / (1 if band.dtype.kind == "f" else np.iinfo(band.dtype).max)
    return np.rint(np.nan_to_num(normalized, copy=False).clip(0, 1) * np.iinfo(dtype).max).astype(dtype)


def _choose_background(raster: Raster, levels: tuple[float, float] | None) -> int | None:
    """Return the gray level with the most contrast at the edges of opaque regions; None if alpha is uniform."""
    edge_weights = np.zeros(256)  # per gray level, the sum of the alpha gradient at its pixels
    for band in _iter_bands(raster, levels):
        alpha = band[..., 3]
        if alpha.min() == alpha.max():
            continue
        gray = cv2.cvtColor(band, cv2.COLOR_RGBA2GRAY)
        alpha_gradient = cv2.subtract(alpha, cv2.erode(alpha, np.ones((3, 3), np.uint8)))
        edge_weights += np.bincount(gray[alpha_gradient > 0], alpha_gradient[alpha_gradient > 0], minlength=256)
    if not edge_weights.any():
        return None
    gray_levels = np.arange(256)
    return max(
        _BACKGROUND_LEVELS,
        key=lambda background: edge_weights @ np.minimum(abs(gray_levels - background), _MAX_CONTRAST),
    )


def _composite_alpha(band: Pixels, background: int) -> Pixels:
    alpha = band[..., 3:].astype(np.uint16)
    return ((band[..., :3] * alpha + background * (255 - alpha) + 127) // 255).astype(np.uint8)
