"""A tensor compiler for edge inference.

The whole public Python interface is what `__all__` lists here, in `edgekiln.onnx_backend`, in
`edgekiln.compat.onnxruntime` and in `edgekiln.compat.litert`. The rest may change in any release.
"""

from edgekiln.api.model import Model, compile, load
from edgekiln.api.quantize import quantize
from edgekiln.api.stream import stream
from edgekiln.errors import (
    CompilerError,
    Error,
    InputError,
    ModelError,
    TargetError,
    UnsupportedError,
)
from edgekiln.streaming.results import Result

__version__ = "0.1.0"

__all__ = [
    "CompilerError",
    "Error",
    "InputError",
    "Model",
    "ModelError",
    "Result",
    "TargetError",
    "UnsupportedError",
    "__version__",
    "compile",
    "load",
    "quantize",
    "stream",
]
