"""A graph of ATen operators: its interface now, and core ops once the inputs' shapes are chosen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edgekiln import ir
from edgekiln.dtypes import Array, DType
from edgekiln.errors import Refusal, UnsupportedError
from edgekiln.frontends.model import DeclaredInput
from edgekiln.frontends.refusal import Unsupported
from edgekiln.frontends.tensor import Tensor
from edgekiln.frontends.torch.importer import Importer
from edgekiln.frontends.torch.node import Node, dtype_of
from edgekiln.frontends.torch.relations import related, size_name


class Port(NamedTuple):
    node: Any
    order: tuple[int, ...] | None = None
    """The node's axes as the caller's array has them, if not as they are."""

    def arranged(self, sizes: Any) -> tuple[Any, ...]:
        return tuple(sizes[axis] for axis in self.order or range(len(sizes)))


@dataclass(frozen=True)
class TorchModel:
    module: Any = field(repr=False)
    given: Mapping[str, Port]
    results: Mapping[str, Port]
    constants: Mapping[Any, Any] = field(repr=False)
    """The tensor or the number for each other placeholder."""
    check: Callable[[Mapping[str, ir.Shape]], None] = lambda shapes: None
    """Refuses shapes for which tracing would have given another graph."""
    external_files: tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[DeclaredInput, ...]:
        return tuple(_declared(name, port) for name, port in self.given.items())

    @property
    def traced_sizes(self) -> dict[str, tuple[Any, ...]]:
        return {name: x.arranged(x.node.meta["val"].shape) for name, x in self.given.items()}

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self.results)

    @property
    def output_quantizations(self) -> Mapping[str, ir.Quantization]:
        return {}

    def to_graph(
        self, shapes: Mapping[str, ir.Shape], values: Mapping[str, Array] | None = None
    ) -> ir.Graph:
        """The graph is right for any `values`, and they are never asked for."""
        shapes = related(self.traced_sizes, shapes)
        self.check(shapes)
        importer = Importer()
        draft = importer.draft
        for x, (node, order) in zip(self.inputs, self.given.values(), strict=True):
            with draft.blaming(x.name, "input"):
                given = draft.input(x.name, ir.TensorType(x.dtype, tuple(shapes[x.name])))
                importer.values[node] = given.transpose(*inverse(order)) if order else given
        for node in _needed(self.module.graph):
            if node in self.constants:
                importer.bind(node, self.constants[node])
            elif node.op != "placeholder":
                importer.convert(node)
        for name, port in self.results.items() if not draft.refusals else ():
            with draft.blaming(name, "output"):
                draft.output(name, _result(importer, port))
        return draft.graph()


def inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


def _needed(graph: Any) -> list[Any]:
    """The nodes that the results may depend on, which leaves out assertions."""
    needed = set(graph.output_node().all_input_nodes)
    needed |= {
        x for x in graph.nodes if hasattr(x.target, "_schema") and x.target._schema.is_mutable
    }
    for node in reversed(graph.nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    return [node for node in graph.nodes if node in needed]


def _declared(name: str, port: Port) -> DeclaredInput:
    example = port.node.meta["val"]
    try:
        dtype = dtype_of(example)
    except Unsupported as reason:
        raise UnsupportedError([Refusal(name, "input", str(reason))]) from None
    sizes = port.arranged(example.shape)
    return DeclaredInput(name, dtype, tuple(map(size_name, sizes)), _traced_with(sizes))


def _traced_with(sizes: tuple[Any, ...]) -> tuple[int, ...] | None:
    hints = tuple(size if isinstance(size, int) else size.node.hint for size in sizes)
    return None if None in hints else tuple(map(int, hints))


def _result(importer: Importer, port: Port) -> Tensor:
    x = importer.values[port.node]
    if not isinstance(x, Tensor):
        dtype = DType.f64 if isinstance(x, float) else DType.bool if type(x) is bool else DType.i64
        x = Node(port.node, importer.builder).tensor(x, dtype)
    return x.transpose(*port.arranged(range(x.rank)))
