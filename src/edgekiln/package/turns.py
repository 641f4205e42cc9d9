"""What stands for the code in a GPU's package: its kernels' source, and the turns of a run.

It is JSON, and users keep it in `.kiln` files. See docs/packages.md.
"""

import base64
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from edgekiln.dtypes import DType
from edgekiln.errors import ModelError
from edgekiln.package.container import Package
from edgekiln.package.manifest import Manifest
from edgekiln.symbolic import Dim, parse_dim

VERSION = 1


class Port(NamedTuple):
    """A dense tensor in the device's memory, which a run may copy to or from."""

    offset: int
    dtype: DType
    shape: tuple[Dim, ...]


class KernelCall(NamedTuple):
    kernel: str
    groups: Dim
    items: int
    arguments: tuple[Dim, ...]


class GpuTurn(NamedTuple):
    uploads: tuple[str, ...]
    calls: tuple[KernelCall, ...]
    downloads: tuple[str, ...]
    has_checks: bool


class CpuTurn(NamedTuple):
    manifest: Manifest
    code: bytes
    weights: tuple[int, int]
    """Where they start and stop among the package's."""

    def package(self, whole: Package) -> Package:
        return Package(self.manifest, self.code, whole.weights[slice(*self.weights)])


class Turns(NamedTuple):
    """The device's memory holds a fault's number and the ports, the arena, and then the weights."""

    source: str
    staged_bytes: int
    weights_offset: int
    weight_bytes: int
    """The GPU's own, which come first among the package's."""
    ports: Mapping[str, Port]
    turns: tuple[GpuTurn | CpuTurn, ...]
    outputs: Mapping[str, str]
    """The tensor that each is."""
    sizes: str
    """An empty tensor that the CPU's turns take, with an axis for each of the inputs' symbols."""

    def encoded(self) -> bytes:
        def turn(x: GpuTurn | CpuTurn) -> dict[str, object]:
            if isinstance(x, GpuTurn):
                return x._asdict()
            code = base64.b64encode(x.code).decode()
            return {"manifest": x.manifest.stored(), "code": code, "weights": x.weights}

        stored = {"version": VERSION, **self._asdict(), "turns": [*map(turn, self.turns)]}
        return json.dumps(stored, default=lambda x: getattr(x, "value", None) or str(x)).encode()

    @staticmethod
    def of(package: Package) -> "Turns":
        stored, names = json.loads(package.code), {s.name: s.dim for s in package.manifest.symbols}
        if stored["version"] > VERSION:
            raise ModelError(
                f"the GPU's code has version {stored['version']}, and this edgekiln reads up to "
                f"{VERSION}; it needs a newer edgekiln"
            )

        def dims(sizes: list[int | str]) -> tuple[Dim, ...]:
            return tuple(x if isinstance(x, int) else parse_dim(x, names) for x in sizes)

        def turn(x: Mapping[str, Any]) -> GpuTurn | CpuTurn:
            if "manifest" in x:
                code = base64.b64decode(x["code"])
                return CpuTurn(Manifest.of(x["manifest"]), code, tuple(x["weights"]))
            calls = (KernelCall(name, dims([n])[0], i, dims(a)) for name, n, i, a in x["calls"])
            return GpuTurn(
                tuple(x["uploads"]), tuple(calls), tuple(x["downloads"]), x["has_checks"]
            )

        ports = {name: Port(x[0], DType(x[1]), dims(x[2])) for name, x in stored["ports"].items()}
        decoded = stored | {"ports": ports, "turns": tuple(map(turn, stored["turns"]))}
        return Turns(*(decoded[field] for field in Turns._fields))
