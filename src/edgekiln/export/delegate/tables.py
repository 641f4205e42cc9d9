"""model.h: all that the library knows of its model, as the records of templates/records.h."""

from collections.abc import Iterable, Iterator, Mapping

from edgekiln.export.delegate import identity
from edgekiln.export.delegate.parts import Part
from edgekiln.export.delegate.plan import Plan
from edgekiln.export.delegate.survey import Sizes
from edgekiln.export.spelling import braced, string
from edgekiln.frontends.tflite.parsing import Operator, Subgraph, TensorInfo
from edgekiln.package import Package, abi
from edgekiln.wording import printable

_LONGEST_MESSAGE = 1000


class Tables:
    def __init__(self, plan: Plan, packages: Mapping[Part, Package]) -> None:
        self._plan, self._packages = plan, packages
        self._symbols = {part: f"code_{number}" for number, part in enumerate(packages)}
        self.images = {self._symbols[part]: x.code for part, x in packages.items()}
        self.weights, self._offsets = bytearray(), dict[Part, int]()
        for part, package in packages.items():
            self.weights += bytes(-len(self.weights) % abi.ALIGNMENT)
            self._offsets[part] = len(self.weights)
            self.weights += package.weights.data

    def constants(self) -> dict[str, int]:
        manifests = [x.manifest for x in self._packages.values()]
        ports = max(len(m.inputs) + len(m.outputs) + len(m.symbols) for m in manifests)
        return {
            "FRAME_WORDS": abi.Frame.TENSORS + ports,
            "WEIGHT_BYTES": len(self.weights),
            "ARENA_BYTES": max(m.arena_bytes + m.scratch_bytes * m.threads for m in manifests),
            "THREADS": max(m.threads for m in manifests),
            "SUBGRAPHS": len(self._plan.subgraphs),
        }

    def source(self) -> str:
        records = ",\n".join(map(self._subgraph, self._plan.subgraphs))
        return f"static const struct subgraph subgraphs[] = {{\n{records}}};"

    def _subgraph(self, subgraph: Subgraph) -> str:
        share = self._plan.shares.get(subgraph)
        given, parts = (share.survey.given, share.parts) if share else ({}, ())
        handed_over = {*subgraph.inputs, *(x for part in parts for x in part.inputs)}
        checked = {x: shape for x, shape in given.items() if x in handed_over}
        tensors = {x: index for index, x in enumerate(subgraph.tensors)}
        nodes = {x: index for index, x in enumerate(subgraph.operators)}
        taken = sorted(nodes[x] for part in parts for x in part.nodes)
        return braced(
            [
                _counted("struct tensor", (_tensor(x, checked) for x in tensors)),
                _counted("struct node", (_node(x, tensors) for x in nodes)),
                _counted("struct part", (self._part(x, tensors, nodes) for x in parts)),
                _counted("int", taken),
            ]
        )

    def _part(
        self, part: Part, tensors: Mapping[TensorInfo, int], nodes: Mapping[Operator, int]
    ) -> str:
        m, numbers = self._packages[part].manifest, [nodes[x] for x in part.nodes]

        def ports() -> Iterator[str]:
            infos = *part.inputs, *part.outputs
            for info, port in zip(infos, (*m.inputs, *m.outputs), strict=True):
                yield braced([tensors[info], _counted("int", port.shape)])

        faults = (string(printable(x)[:_LONGEST_MESSAGE]) for x in m.faults)
        results = sorted(tensors[x] for x in part.results)
        fields = {
            "first_node": numbers[0],
            "grouping": _word(identity.of_numbers(numbers, results)),
            "code": self._symbols[part],
            "run": m.entry_points[abi.RUN],
            "work": m.entry_points.get(abi.WORK, 0),
            "perform": m.entry_points.get(abi.PERFORM, 0),
            "weights": self._offsets[part],
            "arena_bytes": m.arena_bytes + m.scratch_bytes,
            "threads": m.threads if abi.WORK in m.entry_points else 1,
            "input_count": len(m.inputs),
            "port_count": _counted("struct port", ports()),
            "fault_count": _counted("char *const", faults),
        }
        return braced(f".{name} = {value}" for name, value in fields.items())


def _tensor(info: TensorInfo, checked: Sizes) -> str:
    """LiteRT works out most shapes for itself, and may have done so already."""
    shapes = [identity.ANY] * 2
    if info.is_constant or info in checked:
        shapes = [identity.of_numbers(x) for x in (info.shape, checked.get(info, info.shape))]
    digests = *shapes, identity.quantization(info), identity.contents(info)
    return braced([identity.element_type(info), int(info.is_variable), *map(_word, digests)])


def _node(operator: Operator, tensors: Mapping[TensorInfo, int]) -> str:
    name = string(operator.kind) if operator.is_custom else 0
    words = identity.wiring(operator, tensors), *identity.options(operator)
    return braced([identity.operator_code(operator), name, *map(_word, words)])


def _counted(type: str, items: Iterable[object]) -> str:
    """Two members: how many there are, and a pointer to them."""
    texts = list(map(str, items))
    return f"{len(texts)}, (const {type}[]){braced(texts)}" if texts else "0, 0"


def _word(value: int) -> str:
    return f"{value:#x}u"
