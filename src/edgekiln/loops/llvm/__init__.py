"""Renders loop IR as LLVM IR text, already in SSA form and needing no optimisation passes."""

from edgekiln.loops.llvm.module import Definition, module_text, render

__all__ = ["Definition", "module_text", "render"]
