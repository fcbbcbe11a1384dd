"""The interface through which methods access an image: its size, and its pixels at a requested scale."""

from typing import Protocol

from textloc.core.array_types import Pixels


class Picture(Protocol):
    """One page of an image file, with its orientation tag applied."""

    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    def get_pixels(self, scale: float) -> Pixels:
        """Return the page at the cheapest available resolution of at least `scale` times its full size.

        Args:
            scale: The minimum ratio to the full size. It is not reached if it exceeds 1 or the limit on pixels.

        Returns:
            An RGB array, shape (rows, columns, 3). It is cached: callers must not modify it.
        """
        ...


class ArrayPicture:
    """A `Picture` backed by an RGB uint8 array of shape (rows, columns, 3)."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        self.height, self.width = pixels.shape[:2]

    def get_pixels(self, scale: float) -> Pixels:
        """Return the full-size array, at any `scale`."""
        return self._pixels
