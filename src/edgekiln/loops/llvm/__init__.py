"""Renders loop IR as LLVM IR text, already in SSA form and needing no optimisation passes."""

from edgekiln.loops.llvm.module import Module

__all__ = ["Module"]
