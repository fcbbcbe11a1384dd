"""Find and read the words in large photo archives.

`detect`, `detect_batch`, `recognize_text` and `mask_text` process images in memory. `annotate` writes the words of a
collection to a result directory, which `search`, `report`, `draw`, `export` and `evaluate` read. A `Pipeline` holds the
options.

These names are imported on first use, so that ``textloc --help`` does not wait for Dask, Numba or pandas.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textloc.errors import TextlocError

if TYPE_CHECKING:
    from textloc.api.batch import detect_batch
    from textloc.api.batch_schema import BATCH_SCHEMA
    from textloc.api.detection import detect
    from textloc.api.masking import mask_text
    from textloc.api.recognition import recognize_text
    from textloc.engine.job import annotate
    from textloc.evaluation import evaluate
    from textloc.exporters import export
    from textloc.pipeline import Pipeline
    from textloc.retrieval import search
    from textloc.visualization.drawing import draw
    from textloc.visualization.reporting import report

__version__ = "0.4.0"
__all__ = [
    "BATCH_SCHEMA",
    "Pipeline",
    "TextlocError",
    "annotate",
    "detect",
    "detect_batch",
    "draw",
    "evaluate",
    "export",
    "mask_text",
    "recognize_text",
    "report",
    "search",
]

# onnxruntime reads this as it initializes. Workers import this module too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_EXPORT_MODULES = {
    "BATCH_SCHEMA": "api.batch_schema",
    "Pipeline": "pipeline",
    "annotate": "engine.job",
    "detect": "api.detection",
    "detect_batch": "api.batch",
    "draw": "visualization.drawing",
    "evaluate": "evaluation",
    "export": "exporters",
    "mask_text": "api.masking",
    "recognize_text": "api.recognition",
    "report": "visualization.reporting",
    "search": "retrieval",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'textloc' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"textloc.{_EXPORT_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
