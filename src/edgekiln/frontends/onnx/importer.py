"""Converting a model's nodes in turn, and gathering every refusal on the way."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from edgekiln import ir
from edgekiln.dtypes import Array
from edgekiln.errors import ModelError, Refusal, UnsupportedError, ValuesNeeded
from edgekiln.frontends.onnx.scope import Conversion, Scope, Unknown
from edgekiln.frontends.onnx.source import Source, qualified_op
from edgekiln.frontends.onnx.topology import label
from edgekiln.frontends.refusal import NotConstant, Unsupported
from edgekiln.frontends.tensor import Tensor, constant

MOST_DECIDING_ELEMENTS = 64
"""A model is compiled anew for the values of a scalar or a list this long, but never for data."""


class Importer:
    """One conversion. Inputs left out of `inputs` are unknown, like a refused node's outputs.

    Those in `values` are taken as constants, although the graph still has them.
    """

    def __init__(
        self, source: Source, inputs: Mapping[str, ir.TensorType], values: Mapping[str, Array]
    ) -> None:
        self.refusals: list[Refusal] = []
        self._postponed: list[Refusal] = []
        self._deciding: set[str] = set()
        self._builder = builder = ir.Builder()
        self._scope = Scope(Conversion(source), source.main, source.opsets, builder)
        self._outputs: dict[str, ir.Value] = {}
        for name, type in inputs.items():
            tensor = Tensor(builder, builder.input(name, type), type.dtype)
            if name in values:
                tensor = constant(builder, values[name])
                tensor.value.name = f"{name} as given"
            self._scope.define(name, tensor)

    def run(self) -> None:
        for proto in self._scope.block.nodes:
            with self._blaming(label(proto), qualified_op(proto)):
                self._scope.convert(proto)
        for name in dict.fromkeys(self._scope.block.outputs):
            with self._blaming(name, "output"):
                self._outputs[name] = self._scope.tensor(name).at_run_time().value

    def graph(self) -> ir.Graph:
        if self.refusals:
            raise UnsupportedError(self.refusals)
        if self._postponed:
            raise ValuesNeeded(self._postponed, sorted(self._deciding))
        # Folding leaves every intermediate constant behind, and some are as large as weights.
        return self._builder.finish(self._outputs).without_dead_nodes()

    @contextmanager
    def _blaming(self, name: str, op: str) -> Iterator[None]:
        """Attribute to one node of the model whatever is built, refused or found faulty."""
        self._builder.origins = (name,)
        try:
            yield
        except Unknown:
            pass
        except Unsupported as reason:
            inputs = self._deciders(reason.value) if isinstance(reason, NotConstant) else set()
            self._deciding |= inputs
            (self._postponed if inputs else self.refusals).append(Refusal(name, op, str(reason)))
        except ValueError as fault:  # InvalidGraph, or NumPy's verdict on a constant.
            raise ModelError(f"node {name!r} ({op}): {fault}") from fault
        except IndexError as fault:
            raise ModelError(f"node {name!r} ({op}): an input has too few axes") from fault
        except (MemoryError, OverflowError) as fault:
            raise ModelError(f"node {name!r} ({op}): a size or a number is too large") from fault

    def _deciders(self, wanted: ir.Value) -> set[str]:
        """The inputs whose values would make `wanted` a constant, or none unless all are small."""
        captures = self._scope.conversion.captures
        roots, seen, pending = set(), {wanted}, [wanted]
        while pending:
            value = pending.pop()
            if value.producer or value in captures:
                earlier = set(value.operands if value.producer else [captures[value]]) - seen
                seen |= earlier
                pending += earlier
            elif value in self._builder.inputs and _is_small(value.type):
                roots.add(value.name)
            else:
                return set()
        return roots


def _is_small(type: ir.TensorType) -> bool:
    size = type.size
    return isinstance(size, int) and size <= MOST_DECIDING_ELEMENTS and (type.rank < 2 or size < 2)
