"""The `edgekiln` command.

ONNX, LLVM, Pillow and rich are imported only where they are used, so that help and cached runs
start quickly.
"""

from edgekiln.cli.app import main

__all__ = ["main"]
