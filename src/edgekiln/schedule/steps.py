"""The steps of a run: kernels, and the jumps and counts that branches and loops come down to."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from edgekiln.ops import Call
from edgekiln.schedule.views import View
from edgekiln.symbolic import Dim, Symbol


@dataclass(frozen=True)
class Compute:
    """One kernel: `op` reads the `operands` and writes the `result`."""

    op: Call
    operands: tuple[View, ...]
    result: View
    origins: tuple[str, ...] = ()
    tensor: str = ""
    """The name of the source model's tensor that the result equals, if any."""

    @property
    def views(self) -> tuple[View, ...]:
        return *self.operands, self.result


@dataclass(frozen=True)
class Jump:
    """Moves on by `distance` steps, which may be back."""

    distance: int
    views: tuple[View, ...] = ()


@dataclass(frozen=True)
class Test:
    """Jumps unless every flag in `views` is true and any `counter` is below `trips`."""

    distance: int
    views: tuple[View, ...]
    counter: Symbol | None = None
    trips: Dim = 0


@dataclass(frozen=True)
class Count:
    """Gives a symbol its value: 0, one more, or the integer in `views` held within 0..`limit`."""

    symbol: Symbol
    value: Literal["zero", "next", "read"]
    views: tuple[View, ...] = ()
    limit: Dim = 0


Step: TypeAlias = Compute | Jump | Test | Count
