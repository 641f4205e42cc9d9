"""A small model for each form of each operation. A case takes a `Maker`, and gives the outputs."""

from tests.frontends.openvino_cases import detection, elementwise, layers, loops, movement  # noqa: F401
from tests.frontends.openvino_cases.table import CASES, made

__all__ = ["CASES", "made"]
