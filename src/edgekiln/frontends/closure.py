"""Building the body of a branch or a loop, which in the IR sees nothing but its own inputs."""

from collections.abc import Iterable, Sequence

from edgekiln import ir
from edgekiln.frontends.refusal import refuse_if
from edgekiln.frontends.tensor import Tensor, constant


class Closure:
    """A nested graph in the making. Its inputs are its parameters, and then what it captures."""

    def __init__(self, origins: tuple[str, ...]) -> None:
        self.builder = ir.Builder()
        self.builder.origins = origins
        self.captured: dict[ir.Value, Tensor] = {}
        """The enclosing graph's tensors that it reads."""
        self._parameters: list[ir.Value] = []
        self._stand_ins: dict[ir.Value, ir.Value] = {}

    def parameter(self, type: ir.TensorType) -> Tensor:
        self._parameters.append(ir.Value(type))
        return Tensor(self.builder, self._parameters[-1], type.dtype)

    def capture(self, outer: Tensor) -> Tensor:
        """`outer` as seen from inside. A constant stays one, so that it can be folded or packed."""
        if outer.data is not None:
            return constant(self.builder, outer.data, outer.dtype)
        self.captured[outer.value] = outer
        return Tensor(self.builder, self._stand_in(outer.value), outer.dtype)

    def finish(self, results: Sequence[Tensor], captured: Iterable[ir.Value]) -> ir.Graph:
        """`captured` orders the last inputs, and may list some that only a sibling reads."""
        refuse_if(
            any(result.is_symbolic for result in results),
            "a dimension that varies cannot be the result of a branch or a loop",
        )
        inputs = (*self._parameters, *map(self._stand_in, captured))
        outputs = {f"result{position}": x.value for position, x in enumerate(results)}
        return ir.Graph(inputs, tuple(self.builder.nodes), outputs).without_dead_nodes()

    def _stand_in(self, outer: ir.Value) -> ir.Value:
        return self._stand_ins.setdefault(outer, ir.Value(outer.type))
