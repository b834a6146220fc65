"""OpenVINO, imported so that it sends nothing. Import it from here only."""

import ctypes
import sys
from functools import cache

# Its converter reports each import and each use, unless this module is missing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

# In the name of a graph's output that is none of its module's.
UNUSED = "movos_unused"
# The option that says whether a graph's floats are `f32` or `bf16`.
FLOATS = "INFERENCE_PRECISION_HINT"
__all__ = ["FLOATS", "UNUSED", "core", "ops", "ov"]


@cache
def core() -> ov.Core:
    made = ov.Core()
    # Never torn down: that joins its threads, which aborts a forked process as it ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(made))
    return made
