"""Loading of ONNX models."""

from pathlib import Path

import onnxruntime

from textloc.errors import TextlocError


def create_session(path: str | Path) -> onnxruntime.InferenceSession:
    """Return a single-threaded session for the model at `path`: a job gets its parallelism from its workers.

    Raises:
        TextlocError: The file is not a valid ONNX model.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would cache a memory plan for every input shape
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base
        raise TextlocError(f"{path} is not a usable ONNX model: {error}") from error
