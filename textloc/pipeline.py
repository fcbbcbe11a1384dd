"""`Pipeline`: detect word candidates, recognize their text, score them, and lay them out.

This module and those that define the components import quickly. `Pipeline.load` imports the heavy libraries.
"""

import copy
import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.errors import TextlocError
from textloc.methods.crf import Crf
from textloc.methods.hybrid import Hybrid
from textloc.methods.mser import Mser
from textloc.picture import ArrayPicture, Picture
from textloc.recognition import RecognitionConfig, Scorer
from textloc.settings import Settings, document_options

if TYPE_CHECKING:
    import pandas as pd

    from textloc.io.image_inputs import ImageInput


class Method(Protocol):
    """A detection method. Like every component, it is a frozen dataclass of thresholds, and holds no weights."""

    def weights(self, settings: Settings) -> dict[str, Path]:
        """Return, by name, every file that `load` or its result may open."""
        ...

    def load(self, settings: Settings) -> Callable[[Picture], Words]:
        """Return a thread-safe function that detects the word candidates of an image."""
        ...

    def __hash__(self) -> int: ...


class PipelineComponents(NamedTuple):
    """The replaceable stages. The field names are the keywords of `Pipeline.with_parts`."""

    method: Method
    readers: RecognitionConfig | None
    scorer: Scorer | None  # if None, the method's scores are reported unchanged

    @classmethod
    def from_settings(cls, settings: Settings) -> "PipelineComponents":
        method = _METHODS[settings.method]
        if settings.read:
            return cls(method, RecognitionConfig(), Scorer())
        # Without recognition, `mser` and `crf` report their papers' results.
        return cls(method, None, Scorer() if isinstance(method, Hybrid) else None)


_METHODS: dict[str, Method] = {"hybrid": Hybrid(), "mser": Mser(), "crf": Crf()}


class Pipeline:
    """A configured detection method, recognizers and scorer, callable on images.

    It is cheap to create and to pickle: the weights load on first use, once per process. It is thread-safe.

    Args:
        method, **options: The options of `detect`.

    Attributes:
        settings: The validated options.
        components: The `method`, `readers` and `scorer`; see `with_parts`.

    Raises:
        TextlocError: An option is invalid.

    Example:
        >>> pipeline = textloc.Pipeline(min_score=0.3)
        >>> pipeline("sign.jpg")  # doctest: +SKIP
        >>> textloc.annotate("photos", "result", pipeline=pipeline)  # doctest: +SKIP
    """

    @document_options
    def __init__(self, method: str = "hybrid", **options: Any) -> None:
        self.settings = Settings(method=method, **options)
        self.components = PipelineComponents.from_settings(self.settings)

    def __call__(self, image: "ImageInput") -> "pd.DataFrame":
        """Return the words of `image`, as `detect` does."""
        from textloc.io.image_inputs import get_image_name, open_image
        from textloc.results.table_conversion import PageWords
        from textloc.results.word_frames import build_words_frame

        name, process_page = get_image_name(image), self.load()
        pages = enumerate(open_image(image))
        return build_words_frame([PageWords(name, i, process_page(page), page.width, page.height) for i, page in pages])

    def __repr__(self) -> str:
        default = Settings().to_json()
        changed = (f"{name}={value!r}" for name, value in self.to_json().items() if value != default.get(name))
        return f"Pipeline({', '.join(changed)})"

    def with_parts(self, **parts: Any) -> "Pipeline":
        """Return a copy with some components replaced.

        Args:
            **parts: Any of `method`, `readers` and `scorer`, such as `method=Hybrid(close_looks=False)`.

        Raises:
            ValueError: `scorer` is None and `readers` is not.
        """
        pipeline = copy.copy(self)
        pipeline.components = self.components._replace(**parts)
        if pipeline.components.readers and not pipeline.components.scorer:
            raise ValueError("scorer=None requires readers=None: recognition results need a scorer")
        return pipeline

    def load(self) -> Callable[[Picture], Words]:
        """Load the weights, and return a stateless function from a `Picture` to its words in reading order."""
        return _load_pipeline(self.settings, self.components).process_page

    def load_recognizer(self) -> Callable[[Picture, Array], Words]:
        """Load the weights, and return a function that recognizes the text in quads (n, 4, 2) of a `Picture`, n > 0."""
        return _load_pipeline(self.settings, self.components).recognize_quads

    def warm_up(self) -> None:
        """Load the weights and compile the kernels, so that the time of the first image excludes both."""
        self.load()(_create_sample_page()[0])
        _compile_layout()

    def to_json(self) -> dict[str, Any]:
        """Return the options as JSON values. The key `parts` describes the components that `with_parts` replaced."""
        pairs = zip(
            PipelineComponents._fields, self.components, PipelineComponents.from_settings(self.settings), strict=True
        )
        replaced = ", ".join(f"{name}={component!r}" for name, component, default in pairs if component != default)
        return self.settings.to_json() | {"parts": replaced or None}

    def compute_weight_hashes(self) -> dict[str, str]:
        """Return the SHA-256 digest of each weight file that the components may use, by name."""
        paths = {
            name: path
            for component in self.components
            if component
            for name, path in component.weights(self.settings).items()
        }
        return {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items()}


class _Stages:
    """The loaded stages of a pipeline. Threads may share them."""

    def __init__(self, settings: Settings, components: PipelineComponents) -> None:
        from textloc.recognition.postprocessing import WordScorer
        from textloc.recognition.recognizer import TextRecognizer

        self.detect_words = components.method.load(settings)
        self.scorer = WordScorer(settings, components.scorer, components.readers)
        config = components.readers
        self.recognizer = TextRecognizer(settings, config, self.scorer.calibrator) if config else None
        self._pdf_text_verifier = self.recognizer if settings.pdf_text == "auto" else None

    def process_page(self, page: Picture) -> Words:
        from textloc.page_processing import find_page_words

        return _lay_out_words(page, find_page_words(page, self.run_ocr, self._pdf_text_verifier))

    def run_ocr(self, image: Picture) -> Words:
        words = self.detect_words(image)
        return self.recognize_and_score(image, words) if len(words) else words

    def recognize_and_score(self, image: Picture, words: Words) -> Words:
        return self.scorer(image, self.recognizer(image, words) if self.recognizer else words)

    def recognize_quads(self, image: Picture, quads: Array) -> Words:
        if not self.recognizer:
            raise TextlocError("text cannot be recognized with read=False")
        return self.scorer.revise_words(image, self.recognizer.recognize_quads(image, quads))


def _lay_out_words(page: Picture, words: Words) -> Words:
    from textloc.core.geometry_kernels import clip_quads, expand_curved_quads
    from textloc.layout.reading_order import sort_words

    if not len(words):
        return words
    quad, has_area = clip_quads(expand_curved_quads(words.quad, words.curve_offset), page.width, page.height)
    return sort_words(replace(words, quad=quad)[has_area])


@lru_cache(maxsize=8)
def _load_pipeline(settings: Settings, components: PipelineComponents) -> _Stages:
    from textloc.core.parallel_compilation import compile_in_parallel

    stages = _Stages(settings, components)
    if type(components.method) is type(_METHODS[settings.method]):
        tasks: list[Callable[[], None]] = [partial(_compile_detection, settings.method), _compile_layout]
        if components.readers:
            tasks.insert(0, partial(_compile_recognition, stages))
        compile_in_parallel(f"{settings.method}-{len(tasks)}", tasks)
    return stages


def _create_sample_page() -> tuple[Picture, Words]:
    """Return an image with large and small text, and the boxes of its lines."""
    import cv2

    pixels, boxes = np.full((720, 1280, 3), 235, np.uint8), []
    for text, y, scale, thickness in ("Warm up", 60, 1.6, 3), ("and some small print", 85, 0.25, 1):
        cv2.putText(pixels, text, (12, y), cv2.FONT_HERSHEY_SIMPLEX, scale, (20, 20, 20), thickness, cv2.LINE_AA)
        (width, height), descent = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, thickness)
        boxes.append((12, y - height, 12 + width, y + descent))
    return ArrayPicture(pixels), Words.from_detections(boxes_to_quads(np.array(boxes)), np.arange(2), np.ones(2))


def _compile_detection(method: str) -> None:
    _METHODS[method].load(Settings())(_create_sample_page()[0])


def _compile_recognition(stages: _Stages) -> None:
    stages.recognize_and_score(*_create_sample_page())


def _compile_layout() -> None:
    """Lay out two columns of prose, since a single line does not call every kernel."""
    boxes = np.array([(x, y, x + 40, y + 10) for y in (0, 15, 30) for x in (0, 44, 88, 150, 194, 238)])
    words = Words.from_detections(boxes_to_quads(boxes), np.zeros(len(boxes)), np.ones(len(boxes)))
    _lay_out_words(_create_sample_page()[0], words)
