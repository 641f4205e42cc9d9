"""LiteRT's Python interpreter, on compiled code.

from edgekiln.compat.litert import Interpreter
"""

from edgekiln.compat.litert._interpreter import (
    Interpreter,
    OpResolverType,
    SignatureRunner,
    load_delegate,
)

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]
