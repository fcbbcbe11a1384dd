"""Compile every method's kernels into Numba's cache, so that no worker has to."""

from textloc import Pipeline
from textloc.settings import METHODS

for method in METHODS:
    Pipeline(method).warm_up()
