"""A pipeline controlled by an image's color: red is the word count, green the text, and blue the fault mode."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textloc import Pipeline
from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words

# Any other value of blue is a number of milliseconds to sleep.
CRASH, HANG, RAISE, CRASH_ONCE = range(252, 256)


@dataclass(frozen=True)
class FakeDetector:
    def weights(self, settings):
        return {"fake.npz": Path(os.environ.get("FAKE_WEIGHTS", __file__))}

    def load(self, settings):
        return find_words


def create_pipeline(**options):
    return Pipeline(**options).with_parts(method=FakeDetector(), readers=None, scorer=None)


def find_words(image):
    if (image.width, image.height) == (320, 96):  # the warm-up
        return Words.create_empty()
    count, text, fault_mode = map(int, image.get_pixels(1)[0, 0])
    if fault_mode == CRASH:
        os.kill(os.getpid(), signal.SIGSEGV)
    elif fault_mode == HANG:
        sum(range(1 << 62))  # holds the GIL, as a stuck decoder might
    elif fault_mode == RAISE:
        raise ZeroDivisionError("a bug")
    elif fault_mode == CRASH_ONCE:
        if not os.path.exists(os.environ["FAKE_CRASH_MARKER"]):  # noqa: PTH110
            os.mkdir(os.environ["FAKE_CRASH_MARKER"])  # noqa: PTH102
            os.kill(os.getpid(), signal.SIGKILL)
    else:
        time.sleep(fault_mode / 1000)
    words = Words.from_detections(
        boxes_to_quads([[x, 1, x + 1, 3] for x in range(count)] or np.empty((0, 4))), [0] * count, [1] * count
    )
    words.text[:] = f"w{text}"
    words.text_score[:] = 1
    return words
