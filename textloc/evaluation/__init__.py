"""Scoring detections against ground-truth labels. `labels` and `protocols` handle one image and do not import Dask."""

from textloc.evaluation.evaluator import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
