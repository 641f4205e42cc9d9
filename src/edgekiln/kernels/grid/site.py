"""What a GPU's generator is given to work with."""

from collections.abc import Callable
from dataclasses import replace

from edgekiln.choices import Choices
from edgekiln.dtypes import DType
from edgekiln.kernels.memory import Memory
from edgekiln.kernels.site import Argument, Site
from edgekiln.loops import Builder, Type, Value
from edgekiln.loops.grid import ALIGNMENT
from edgekiln.schedule import View
from edgekiln.symbolic import Expr
from edgekiln.targets import Target

MOST_BYTES = 2**31 - 1
"""Of a model's memory on the device, since indices have 32 bits."""


class GridSite(Site):
    """`b`'s first parameter points to that memory. An argument counts `ALIGNMENT`s in it."""

    def __init__(
        self, b: Builder, target: Target, choices: Choices, fail: Callable[[str], None]
    ) -> None:
        super().__init__(b, target, 1, choices, fail, packs_alike=False)
        assert target.gpu
        self.gpu = target.gpu

    def bind(self, view: View) -> Memory:
        """What is left of a misaligned start stays in the view, where the renderer can see it."""
        origin = view.address.constant if isinstance(view.address, Expr) else view.address
        origin -= origin % (ALIGNMENT // view.dtype.size)
        pointer = self._argument(Argument(view.buffer, origin * view.dtype.size))
        return Memory(
            replace(view, address=view.address - origin), pointer, len(self.arguments) - 1
        )

    def _argument(self, argument: Argument) -> Value:
        self.arguments.append(argument)
        most = MOST_BYTES // ALIGNMENT
        steps = self.b.index(self.b.parameter(Type(DType.i32)), -most, most)
        return self.b.advance(self.b.parameters[0], steps * ALIGNMENT)
