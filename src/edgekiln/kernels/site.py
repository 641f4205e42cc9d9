"""What a kernel generator is given to work with."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from edgekiln.choices import Choices
from edgekiln.dtypes import Array, DType
from edgekiln.kernels.memory import Memory
from edgekiln.loops import Builder, Value
from edgekiln.schedule import Buffer, View, aligned
from edgekiln.symbolic import Expr
from edgekiln.targets import Target

_FAR = 2**48


class Argument(NamedTuple):
    buffer: Buffer
    offset: int


class Site:
    """The function that a kernel is written into, and the memory that it asks for.

    Addresses reach a kernel as arguments, so layers of one shape share their code. Each argument
    is a pair of words: the number of a base, and a byte offset from that base.
    """

    def __init__(
        self,
        b: Builder,
        target: Target,
        threads: int,
        choices: Choices,
        fail: Callable[[str], None],
        *,
        packs_alike: bool,
    ) -> None:
        """`b`'s first parameters are the bases, the arguments and this thread's scratch memory."""
        self.b = b
        self.target = target
        self.threads = threads
        self.choices = choices
        self.prefetches = target.has_prefetch and choices.allows("prefetch")
        self.packs_alike = packs_alike
        """Whether weights must be packed the same for every shape of the data."""
        self.fail = fail
        """Emits code that ends the run with a message, once the kernel is done."""
        self.arguments: list[Argument] = []
        self.scratch_bytes = 0

    def bind(self, view: View) -> Memory:
        origin = view.address.constant if isinstance(view.address, Expr) else view.address
        pointer = self._argument(Argument(view.buffer, origin * view.dtype.size))
        return Memory(
            replace(view, address=view.address - origin), pointer, len(self.arguments) - 1
        )

    def constant(self, data: Array) -> Value:
        """A pointer to `data` among the model's weights."""
        return self._argument(Argument(Buffer.holding(data), 0))

    def scratch(self, size: int) -> Value:
        """A pointer to bytes that are this thread's own while the kernel runs."""
        pointer = self.b.advance(self.b.parameters[2], self.scratch_bytes)
        self.scratch_bytes += aligned(size)
        return pointer

    def _argument(self, argument: Argument) -> Value:
        b, position = self.b, 2 * len(self.arguments)
        bases, arguments = b.parameters[:2]
        self.arguments.append(argument)
        base, offset = (
            b.index(b.load(arguments, position + i, DType.i64), -_FAR, _FAR) for i in (0, 1)
        )
        return b.advance(b.load(bases, base, None), offset)
