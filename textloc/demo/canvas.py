"""A canvas that records the position of each word that it draws, and renders with camera effects."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from textloc.core.array_types import Array
from textloc.core.geometry import boxes_to_quads

WIDTH, HEIGHT = 960, 720
SUPERSAMPLING = 2  # Pillow does not antialias shapes, so they are drawn at this scale and downsampled
LABEL_MARGIN = 0.04  # fraction of a word's height, matching the padding of typical labels

Box = tuple[float, float, float, float]


class DemoScene(NamedTuple):
    name: str
    image: Image.Image
    texts: list[str]
    quads: Array  # (n, 4, 2)


class Canvas:
    """Coordinates are output pixels before the perspective transform. Colors are Pillow color strings."""

    def __init__(self, name: str, top: str, bottom: str) -> None:
        self.name = name
        self.random = np.random.default_rng(list(name.encode()))
        self._image = Image.new("RGB", (WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING))
        self._draw = ImageDraw.Draw(self._image, "RGBA")
        self._texts: list[str] = []
        self._quads: list[Array] = []
        self.draw_gradient((0, 0, WIDTH, HEIGHT), top, bottom)

    def draw_gradient(self, box: Box, top: str, bottom: str) -> None:
        x0, y0, x1, y1 = (round(value * SUPERSAMPLING) for value in box)
        weights = Image.linear_gradient("L").resize((1, y1 - y0))
        column = Image.composite(Image.new("RGB", weights.size, bottom), Image.new("RGB", weights.size, top), weights)
        self._image.paste(column.resize((x1 - x0, y1 - y0), Image.Resampling.NEAREST), (x0, y0))

    def draw_rectangle(
        self, box: Box, color: str | None, radius: float = 0, border: str | None = None, border_width: int = 4
    ) -> None:
        self._draw.rounded_rectangle(
            [value * SUPERSAMPLING for value in box],
            radius * SUPERSAMPLING,
            color,
            border,
            border_width * SUPERSAMPLING,
        )

    def draw_panel(self, box: Box, color: str, radius: float = 8, border: str | None = None) -> None:
        """Draw a rectangle with a drop shadow."""
        x0, y0, x1, y1 = box
        self.draw_rectangle((x0 + 5, y0 + 8, x1 + 5, y1 + 8), "#00000038", radius)
        self.draw_rectangle(box, color, radius)
        if border:
            self.draw_rectangle((x0 + 8, y0 + 8, x1 - 8, y1 - 8), None, radius * 0.6, border, 3)

    def draw_ellipse(self, x: float, y: float, radius_x: float, radius_y: float, color: str) -> None:
        self._draw.ellipse(
            [value * SUPERSAMPLING for value in (x - radius_x, y - radius_y, x + radius_x, y + radius_y)], color
        )

    def draw_polygon(self, points: Sequence[tuple[float, float]] | Array, color: str) -> None:
        self._draw.polygon([(x * SUPERSAMPLING, y * SUPERSAMPLING) for x, y in points], color)

    def draw_rotated_panel(self, x: float, y: float, width: float, height: float, color: str, angle: float) -> None:
        """Draw a rectangle with a drop shadow, centered on (x, y) and rotated by `angle` degrees."""
        corners = _rotate_points(boxes_to_quads(np.array([-width, -height, width, height]) / 2), angle) + np.array(
            [x, y]
        )
        self.draw_polygon(corners + np.array([4, 7]), "#00000040")
        self.draw_polygon(corners, color)

    def draw_text(
        self, x: float, y: float, text: str, size: int, color: str, *, bold: bool = True, angle: float = 0
    ) -> None:
        """Draw one line in Pillow's default font, centered on (x, y) and rotated clockwise by `angle` degrees."""
        font = ImageFont.load_default(size * SUPERSAMPLING)
        stroke = round(0.022 * size * SUPERSAMPLING) if bold else 0
        words, space = text.split(), 0.4 * size * SUPERSAMPLING
        lengths = [font.getlength(word) for word in words]
        left = -(sum(lengths) + space * (len(words) - 1)) / 2
        mask = Image.new("L", (round(-2 * left) + size * SUPERSAMPLING, 2 * size * SUPERSAMPLING))
        center = np.array(mask.size) / 2
        for word, length in zip(words, lengths, strict=True):
            glyph_mask = Image.new("L", mask.size)
            ImageDraw.Draw(glyph_mask).text((center[0] + left, center[1]), word, 255, font, "lm", stroke_width=stroke)
            mask.paste(255, mask=glyph_mask)
            box = np.array(glyph_mask.getbbox(), float)
            box += LABEL_MARGIN * (box[3] - box[1]) * np.array([-1, -1, 1, 1])
            self._texts.append(word)
            self._quads.append(_rotate_points(boxes_to_quads(box) - center, angle) / SUPERSAMPLING + (x, y))
            left += length + space
        mask = mask.rotate(-angle, Image.Resampling.BILINEAR, expand=True)
        self._image.paste(
            color, (round(x * SUPERSAMPLING - mask.width / 2), round(y * SUPERSAMPLING - mask.height / 2)), mask
        )

    def render_scene(self, *, yaw: float = 0, rotation: float = 0) -> DemoScene:
        """Apply perspective (`yaw`, up to about 0.2), `rotation` (degrees), vignetting and sensor noise."""
        # Maps output to canvas coordinates about their centers, zoomed in so that no canvas edge is visible.
        zoom = 1 - 0.5 * abs(yaw) - 1.3 * abs(math.radians(rotation))
        projection = np.eye(3)
        projection[:2, :2], projection[2, 0] = zoom * _rotate_points(np.eye(2), rotation), yaw / WIDTH
        translation = np.array([[1, 0, WIDTH / 2], [0, 1, HEIGHT / 2], [0, 0, 1]])
        homography = translation @ projection @ np.linalg.inv(translation)
        homography /= homography[2, 2]
        downsampled = self._image.reduce(SUPERSAMPLING)
        warped = downsampled.transform(
            downsampled.size, Image.Transform.PERSPECTIVE, homography.ravel()[:8].tolist(), Image.Resampling.BILINEAR
        )

        y, x = np.ogrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
        vignette = (1.03 - 0.11 * (x * x + y * y)).astype(np.float32)
        noise = 2.5 * self.random.standard_normal((HEIGHT, WIDTH), np.float32)
        pixels = np.asarray(warped) * vignette[..., None] + noise[..., None]

        inverse = np.linalg.inv(homography)
        corners = np.reshape(self._quads, (-1, 4, 2)) @ inverse[:, :2].T + inverse[:, 2]
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        return DemoScene(self.name, image, self._texts, corners[..., :2] / corners[..., 2:])


def _rotate_points(points: Array, degrees: float) -> Array:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points @ np.array([[cos, sin], [-sin, cos]])
