"""A typed loop-and-vector IR, the builder that kernels are written with, and its renderers."""

from edgekiln.loops.builder import Builder, Value, Variable, joined
from edgekiln.loops.ir import POINTER, WORD, Function, Type
from edgekiln.loops.spans import Span

__all__ = ["POINTER", "WORD", "Builder", "Function", "Span", "Type", "Value", "Variable", "joined"]
