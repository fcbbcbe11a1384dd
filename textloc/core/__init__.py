"""Shared by all stages: words, geometry, spatial index, union-find, script tables, and Numba and ONNX helpers."""
