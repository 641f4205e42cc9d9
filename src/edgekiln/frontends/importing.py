"""What every importer does: build one graph, and gather every refusal on the way."""

from collections.abc import Iterator
from contextlib import contextmanager

from edgekiln import ir
from edgekiln.dtypes import Array
from edgekiln.errors import ModelError, Refusal, UnsupportedError, ValuesNeeded
from edgekiln.frontends import limits
from edgekiln.frontends.refusal import NotConstant, Unsupported
from edgekiln.frontends.tensor import Tensor, constant

MOST_DECIDING_ELEMENTS = 64
"""A model is compiled anew for the values of a scalar or a list this long, but never for data."""


class Unknown(Exception):
    """Nothing is known of a tensor, through no fault of the node that reads it."""


class Draft:
    """A model's graph in the making. Each input, node and output is converted under `blaming`."""

    def __init__(self) -> None:
        self.builder = ir.Builder()
        self.refusals: list[Refusal] = []
        self.captures: dict[ir.Value, ir.Value] = {}
        """For an input of a nested graph, the enclosing graph's value that it stands for."""
        self._postponed: list[Refusal] = []
        self._deciding: set[str] = set()
        self._outputs: dict[str, ir.Value] = {}
        self._nodes_converted = 0

    def input(self, name: str, type: ir.TensorType, given: Array | None = None) -> Tensor:
        """One whose value is `given` is taken as a constant, although the graph still has it."""
        tensor = Tensor(self.builder, self.builder.input(name, type), type.dtype)
        if given is not None:
            tensor = constant(self.builder, given)
            tensor.value.name = f"{name} as given"
        return tensor

    def output(self, name: str, tensor: Tensor) -> None:
        self._outputs[name] = tensor.at_run_time().value

    def count_node(self) -> None:
        """To be called for a node each time that it is converted, at any depth."""
        self._nodes_converted += 1
        limits.check_node_count(self._nodes_converted)

    def graph(self) -> ir.Graph:
        if self.refusals:
            raise UnsupportedError(list(dict.fromkeys(self.refusals)))
        if self._postponed:
            raise ValuesNeeded(self._postponed, sorted(self._deciding))
        # Folding leaves every intermediate constant behind, and some are as large as weights.
        return self.builder.finish(self._outputs).without_dead_nodes()

    @contextmanager
    def blaming(self, name: str, op: str, builder: ir.Builder | None = None) -> Iterator[None]:
        """Attribute to one node of the model whatever is built, refused or found faulty.

        A refusal is noted and swallowed. Those who then read the node's results raise `Unknown`.
        """
        builder = builder or self.builder
        outer, builder.origins = builder.origins, (name,)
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
        finally:
            builder.origins = outer

    def _deciders(self, wanted: ir.Value) -> set[str]:
        """The inputs whose values would make `wanted` a constant, or none unless all are small."""
        captures = self.captures
        roots, seen, pending = set(), {wanted}, [wanted]
        while pending:
            value = pending.pop()
            if value.producer or value in captures:
                earlier = set(value.operands if value.producer else [captures[value]]) - seen
                seen |= earlier
                pending += earlier
            elif value in self.builder.inputs and _is_small(value.type):
                roots.add(value.name)
            else:
                return set()
        return roots


@contextmanager
def inner_node(builder: ir.Builder, origins: tuple[str, ...], where: str) -> Iterator[None]:
    """For a node of a nested graph, whose faults go to the outermost node and say `where`."""
    outer, builder.origins = builder.origins, origins
    try:
        yield
    except (Unsupported, ir.InvalidGraph) as fault:
        fault.args = (f"{where}: {fault}",)
        raise
    finally:
        builder.origins = outer


def _is_small(type: ir.TensorType) -> bool:
    size = type.size
    return isinstance(size, int) and size <= MOST_DECIDING_ELEMENTS and (type.rank < 2 or size < 2)
