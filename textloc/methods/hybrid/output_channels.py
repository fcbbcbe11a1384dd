"""The layout of the detection model's output.

Each cell of a word predicts the nearest point of the word's center line, which stops half a height short of each end
(and is a point if the word is narrower than tall). The points determine the box at any angle, and are the same for
an upside-down word.
"""

from enum import IntEnum

STRIDE = 4  # pixels for each cell of the maps
PIXEL_GROUP_SIZE = 4  # adjacent pixels that the model takes as one input position: its first stride
ALIGNMENT = 32  # its coarsest stride. Input sizes are multiples of this, or of the value in its metadata.

# Heights, in pixels of the model's input. It detects words between the first two, and marks text under the third.
MIN_HEIGHT = 6.0
MAX_HEIGHT = 120.0
SMALL_HEIGHT = 10.0
TYPICAL_HEIGHT = 24.0


class OutputChannel(IntEnum):
    TEXT_KERNEL = 0  # logit: the cell is in the middle of a word
    SMALL_TEXT = 1  # logit: the cell is on text too small to resolve
    LOG_HEIGHT = 2  # log(height / TYPICAL_HEIGHT)
    LOG_NARROWNESS = 3  # log(min(length / height, 1))
    CENTER_OFFSET_X = 4  # in heights
    CENTER_OFFSET_Y = 5
    COS = 6  # of twice the angle
    SIN = 7
