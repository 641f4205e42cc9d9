"""Turns a TFLite model into an external delegate: a shared library that stock LiteRT loads."""

from edgekiln.export.delegate.library import shared_library
from edgekiln.export.delegate.plan import Plan, plan

__all__ = ["Plan", "plan", "shared_library"]
