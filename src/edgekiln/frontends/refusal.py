"""How a front end gives up on one node, so that it can go on to check the others."""

from edgekiln.ir import Value
from edgekiln.symbolic import Dim


class Unsupported(Exception):
    """The node is valid, but cannot be compiled. The importer knows which node it is."""


class NotConstant(Unsupported):
    """The node could be compiled if `value` were known."""

    def __init__(self, reason: str, value: Value) -> None:
        super().__init__(reason)
        self.value = value


class NotForAllSizes(Unsupported):
    """Symbolic shapes do not fit together, though they may at the sizes the author had in mind."""

    def __init__(self, problem: object) -> None:
        advice = "a range may need a step or a higher start, and a countN depends on the data"
        super().__init__(f"not valid for all sizes: {problem} ({advice})")


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise Unsupported(reason)


def fixed(dim: Dim, what: str) -> int:
    """`dim` as a plain integer, where a symbolic one will not do."""
    if not isinstance(dim, int):
        raise Unsupported(f"{what} must be fixed, but is {dim}")
    return dim
