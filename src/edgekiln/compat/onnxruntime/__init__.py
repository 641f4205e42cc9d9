"""onnxruntime's Python interface, on compiled code.

import edgekiln.compat.onnxruntime as ort
"""

from edgekiln.compat.onnxruntime._binding import IOBinding, OrtValue
from edgekiln.compat.onnxruntime._environment import (
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from edgekiln.compat.onnxruntime._interface import ModelMetadata, NodeArg
from edgekiln.compat.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from edgekiln.compat.onnxruntime._session import InferenceSession

__version__ = "1.32.0"
"""Of the onnxruntime whose interface this follows, since programs choose their calls by it."""

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
