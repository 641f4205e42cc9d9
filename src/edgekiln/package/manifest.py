"""What a caller needs to know about a code image.

Users keep manifests in `.kiln` files. So a field keeps its name and meaning, and a new one has a
default.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import Any, TypeVar

from edgekiln.dtypes import DType
from edgekiln.symbolic import Dim, Expr, Symbol, parse_dim, product, upper

_T = TypeVar("_T")


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: DType
    shape: tuple[Dim, ...]


@dataclass(frozen=True)
class Location:
    """Where a layer leaves its result, in elements from `offset` bytes past a base of the frame."""

    base: int
    offset: int
    origin: Dim
    strides: tuple[Dim, ...]


@dataclass(frozen=True)
class Layer:
    """One kernel call, which stands for the source model's `nodes`."""

    nodes: tuple[str, ...]
    kernel: str
    macs: Dim
    threads: int
    result: Tensor
    location: Location

    @property
    def name(self) -> str:
        return self.nodes[0] if self.nodes else self.result.name


@dataclass(frozen=True)
class Extent:
    """One constant's bytes in the weights, and the words of the step table that point into it."""

    start: int
    size: int
    references: tuple[int, ...]


@dataclass(frozen=True)
class Partition:
    """A run of layers on one device."""

    device: str
    layers: tuple[Layer, ...]
    reasons: dict[str, str] = field(default_factory=dict)
    """Beside a GPU, why the CPU has each of the source model's nodes."""


@dataclass(frozen=True)
class RecipeFacts:
    """How to feed a model that has a recipe compiled in, and how to read its results."""

    format: str
    colors: str
    decoder: str
    classes: int
    """0 if that is not known."""
    labels: tuple[str, ...]

    @staticmethod
    def of(stored: Mapping[str, Any]) -> RecipeFacts:
        return _made(RecipeFacts, stored)


@dataclass(frozen=True)
class Manifest:
    abi: int
    target: str
    architecture: str
    requires: tuple[str, ...]
    threads: int
    entry_points: dict[str, int]
    symbols: tuple[Symbol, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    partitions: tuple[Partition, ...]
    arena_bytes: int
    peak_live_bytes: int
    scratch_bytes: int
    """For each thread, after the arena."""
    constants: tuple[Extent, ...]
    faults: tuple[str, ...]
    """What each check in the code says when it fails."""
    system: str = "linux"
    cores: tuple[int, ...] = ()
    """If only some of the chip's cores can run the code, their numbers."""
    functions: tuple[int, ...] = ()
    """Where each function starts in the image, so that its use of the stack can be read."""
    macs: Dim = 0
    """Of the source graph."""
    external_data: dict[str, str] = field(default_factory=dict)
    """The digest of each file that the source model keeps weights in."""
    mode: str = "latency"
    """Or "throughput": `threads` is one stream's width, and a machine may run several."""
    separable_rows: int = 0
    """Up to so many rows along every tensor's first axis, each is proved to depend on no other."""
    recipe: RecipeFacts | None = None

    @property
    def layers(self) -> list[Layer]:
        return [layer for partition in self.partitions for layer in partition.layers]

    @property
    def devices(self) -> list[str]:
        """That of each layer."""
        return [partition.device for partition in self.partitions for _ in partition.layers]

    @property
    def ram_bytes(self) -> int:
        """What a run needs at its largest shapes, but for its stack: all that `ram` limits."""
        tensors = (*self.inputs, *self.outputs)
        interface = sum(upper(product(x.shape)) * x.dtype.size for x in tensors)
        return interface + self.arena_bytes + self.scratch_bytes * self.threads

    def stored(self) -> dict[str, Any]:
        """In JSON's types."""
        return {name: _stored(value) for name, value in vars(self).items()}

    @staticmethod
    def of(stored: Mapping[str, Any]) -> Manifest:
        """Keys that it does not know are a later release's, and are ignored."""
        symbols = tuple(Symbol(*symbol[:3]) for symbol in stored["symbols"])
        names = {symbol.name: symbol.dim for symbol in symbols}

        def dim(size: int | str) -> Dim:
            return size if isinstance(size, int) else parse_dim(size, names)

        def tensor(x: Mapping[str, Any]) -> Tensor:
            return Tensor(x["name"], DType(x["dtype"]), tuple(map(dim, x["shape"])))

        def location(x: Mapping[str, Any]) -> Location:
            return _made(Location, x, origin=dim(x["origin"]), strides=[*map(dim, x["strides"])])

        def layer(x: Mapping[str, Any]) -> Layer:
            result, at = tensor(x["result"]), location(x["location"])
            return _made(Layer, x, macs=dim(x["macs"]), result=result, location=at)

        return _made(
            Manifest,
            stored,
            symbols=symbols,
            inputs=[tensor(x) for x in stored["inputs"]],
            outputs=[tensor(x) for x in stored["outputs"]],
            partitions=[
                _made(Partition, x, layers=[*map(layer, x["layers"])]) for x in stored["partitions"]
            ],
            constants=[_made(Extent, x) for x in stored["constants"]],
            macs=dim(stored["macs"]),
            recipe=RecipeFacts.of(stored["recipe"]) if stored.get("recipe") else None,
        )


def _made(kind: type[_T], stored: Mapping[str, Any], **decoded: object) -> _T:
    known = vars(kind)["__dataclass_fields__"]
    fields = ((name, x) for name, x in {**stored, **decoded}.items() if name in known)
    return kind(**{name: tuple(x) if isinstance(x, list) else x for name, x in fields})


def _stored(item: object) -> object:
    match item:
        case Expr():
            return str(item)
        case DType():
            return item.value
        case tuple():
            return list(map(_stored, item))
    return {name: _stored(x) for name, x in vars(item).items()} if is_dataclass(item) else item
