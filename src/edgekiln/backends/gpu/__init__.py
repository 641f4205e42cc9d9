"""Shares a graph out between a GPU and the CPU, and assembles their turns into one package."""

from edgekiln.backends.gpu.placement import Costs, share_out
from edgekiln.backends.gpu.program import Program, generate

__all__ = ["Costs", "Program", "generate", "share_out"]
