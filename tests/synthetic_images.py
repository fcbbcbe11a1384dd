"""Images with known ground truth: words in Pillow's default font on a uniform background."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont


class SyntheticImage(NamedTuple):
    image: Image.Image  # RGB
    texts: list[str]
    boxes: np.ndarray  # (n, 4) float32: x0, y0, x1, y1, tight around the glyphs, x1 and y1 exclusive
    lines: list[int]

    @property
    def pixels(self):
        return np.asarray(self.image)

    def to_bytes(self, format="PNG", **options):
        """Encode the image in a file format."""
        file = io.BytesIO()
        self.image.save(file, format, **options)
        return file.getvalue()


def render_text_image(
    text="Fresh Bread Today", *, size=(640, 480), font_size=48, origin=None, foreground="black", background="white"
):
    """Draw `text`, with a row for each line of it. Its top left is at `origin`; by default it is centred."""
    font = ImageFont.load_default(font_size)
    rows = text.splitlines()
    pitch = round(1.6 * font_size)
    if origin is None:
        width = max((font.getlength(row) for row in rows), default=0)
        origin = (size[0] - width) // 2, (size[1] - pitch * (len(rows) - 1) - font_size) // 2

    image = Image.new("RGB", size, background)
    texts, boxes, lines = [], [], []
    for line, row in enumerate(rows):
        x, y = origin[0], origin[1] + line * pitch
        for word in row.split():
            mask = Image.new("L", size)
            ImageDraw.Draw(mask).text((x, y), word, 255, font)
            image.paste(foreground, mask=mask)
            box = mask.point(lambda alpha: 255 * (alpha >= 128)).getbbox()
            assert box is not None, f"{word!r} falls outside the image"
            texts.append(word)
            boxes.append(box)
            lines.append(line)
            x += round(font.getlength(word) + 0.45 * font_size)
    return SyntheticImage(image, texts, np.array(boxes, np.float32).reshape(-1, 4), lines)
