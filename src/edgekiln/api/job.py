"""One model with its options, and the way from there to a package."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from edgekiln import host, targets
from edgekiln.api import cache, shapes
from edgekiln.api.shapes import Shapes
from edgekiln.api.source import Source
from edgekiln.errors import InputError, ModelError, UnsupportedError
from edgekiln.package import Package
from edgekiln.symbolic import upper
from edgekiln.targets import Target

if TYPE_CHECKING:
    from edgekiln.ir import Graph

_MOST_THREADS = 1024
_MOST_TENSOR_BYTES = 16 << 30


@dataclass(frozen=True)
class Job:
    source: Source
    shapes: Shapes
    """As the user gave them. They need not cover every input."""
    target: Target
    threads: int

    @staticmethod
    def of(
        model: object, given: object, threads: object, target: object, precision: object = "fp32"
    ) -> Job:
        """Check a user's arguments."""
        if precision != "fp32":
            raise InputError(f"precision {precision!r} is not available; use 'fp32'")
        checked = shapes.checked({} if given is None else given)
        found, count = targets.find(str(target)), _thread_count(threads)
        return Job(Source.open(model), checked, found, count)

    def open_inputs(self) -> list[str]:
        """The inputs that still have a dimension of unknown size."""
        inputs = self.source.model.inputs
        settled = shapes.settle(inputs, self.shapes)
        return [x.name for x in inputs if x.name not in settled]

    def with_shapes(self, more: Shapes) -> Job:
        return replace(self, shapes={**self.shapes, **more})

    def graph(self) -> Graph:
        model = self.source.model
        settled = shapes.settle(model.inputs, self.shapes)
        apart, tied = (shapes.as_dims(model.inputs, settled, tied=tied) for tied in (False, True))
        try:
            graph = model.to_graph(apart)
        except UnsupportedError:
            if tied == apart:
                raise
            # Exporters often give the inputs' batch or length a different name in each.
            graph = model.to_graph(tied)
        _check_sizes(graph)
        return graph

    def cached(self) -> Package | None:
        package = cache.get(self._key())
        recorded = package.manifest.external_data if package else {}
        return package if self.source.external_digests(recorded) == recorded else None

    def compile(self, progress: Callable[[int, int], None] = lambda done, total: None) -> Package:
        """Compile, and store the result in the cache."""
        from edgekiln.compiler import compile_graph  # A cached model never loads LLVM.

        external = self.source.external_digests(self.source.model.external_files)
        package = compile_graph(self.graph(), self.target, self.threads, progress).package
        package = replace(package, manifest=replace(package.manifest, external_data=external))
        cache.put(self._key(), package)
        return package

    def _key(self) -> str:
        target = {**vars(self.target), "requires": sorted(self.target.requires)}
        return cache.key(self.source.digest, sorted(self.shapes.items()), target, self.threads)


def _check_sizes(graph: Graph) -> None:
    for value in (*graph.inputs, *(result for node in graph.nodes for result in node.results)):
        if upper(value.type.size) * value.dtype.size > _MOST_TENSOR_BYTES:
            name = value.name or (value.producer and value.producer.origins[0])
            problem = f"tensor {name!r}, {value.type}, can exceed the limit of 16 GiB"
            if value.type.is_static:
                raise ModelError(problem)
            raise InputError(f"{problem}; memory is planned for the top of each range")


def _thread_count(threads: Any) -> int:
    if threads is None:
        return host.usable_cores()
    count = operator.index(threads) if hasattr(threads, "__index__") else 0
    if not 1 <= count <= _MOST_THREADS:
        raise InputError(
            f"threads must be a whole number from 1 to {_MOST_THREADS}, not {threads!r}"
        )
    return count
