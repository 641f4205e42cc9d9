"""Price edgekiln's Ethos-U command streams and Vela's with one estimator."""

import argparse
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks import report, vela
from benchmarks.engines import SUBJECT, version
from benchmarks.files import CORPUS, ROOT
from edgekiln.backends.npu import ethos
from edgekiln.backends.npu.ethos.accelerators import ACCELERATORS
from edgekiln.backends.npu.ethos.binary import Binary
from edgekiln.backends.npu.ethos.decoding import decode
from edgekiln.backends.npu.ethos.estimator import estimate
from edgekiln.backends.npu.ethos.vela import VERSION
from edgekiln.backends.npu.ways import Objective
from edgekiln.backends.partition import Partition
from edgekiln.frontends import tflite
from edgekiln.npu_compiler import share_out
from edgekiln.passes import in_fixed_point
from edgekiln.targets.npu import NPUS, Npu

_PAGE = ROOT / "docs" / "ethos-u.md"
_NPUS = "ethos-u55-128", "ethos-u65-512"
_MODELS = (
    *(f"mlperf_tiny_{task}_int8" for task in ("ad", "kws", "resnet8", "vww")),
    "mobilenet_v2_224_int8",
)

_Rows = Iterator[list[str]]


class Price(NamedTuple):
    cycles: int
    sram_bytes: int

    @staticmethod
    def of(binary: Binary) -> "Price":
        """Of a model that is all one stream."""
        accelerator, (stream,) = ACCELERATORS[binary.accelerator], binary.parts
        cycles = estimate(decode(stream.payload, accelerator), accelerator).cycles
        has_arena = NPUS[binary.accelerator].has_arena
        return Price(cycles, binary.fast_bytes if has_arena else binary.arena_bytes)

    @property
    def kibibytes(self) -> str:
        return f"{self.sram_bytes / 1024:,.1f}"


def partitioned(data: bytes, npu: Npu) -> Partition:
    model = tflite.load(data)
    return share_out(in_fixed_point(model.to_graph({x.name: x.default for x in model.inputs})), npu)


class Case:
    """One model on one NPU. A price is given only for a stream that has the bits of Vela's."""

    def __init__(self, model: str, npu: str) -> None:
        self.names, self._npu = [model, npu], NPUS[npu]
        self._data = vela.trunk((CORPUS / "models" / f"{model}.tflite").read_bytes())

    def velas(self, mode: str = "Performance") -> vela.Compiled:
        found = vela.compiled(self._data, ACCELERATORS[self._npu.name], mode, self._npu.sram_bytes)
        if found.cpu_operators:
            raise SystemExit(f"error: Vela left {found.cpu_operators} to the CPU in {self.names}")
        return found

    def ours(self, objective: Objective, sram_bytes: int | None = None) -> Price:
        shares = partitioned(self._data, self._npu)
        binary = ethos.build(shares, self._npu, objective, sram_bytes).binary
        if not np.array_equal(_result(binary), _result(self.velas().binary)):
            raise SystemExit(f"error: the two compilers' results differ in {self.names}")
        return Price.of(binary)


def _result(binary: Binary) -> np.ndarray:
    (name,) = binary.inputs
    noise = np.random.default_rng(0).integers(-128, 128, binary.types[name].static_shape, np.int8)
    (result,) = ethos.Runner(binary)({name: noise}).values()
    return result


def _speed(cases: Sequence[Case]) -> _Rows:
    yield [
        *("Model", "NPU", "Vela's cycles", "Ours", "Of Vela's"),
        *("Vela's SRAM (KiB)", "Our SRAM", "In Vela's SRAM"),
    ]
    for npu in dict.fromkeys(case.names[1] for case in cases):
        ratios = []
        for case in (case for case in cases if case.names[1] == npu):
            theirs, ours = Price.of(case.velas().binary), case.ours("cycles")
            held = case.ours("cycles", theirs.sram_bytes)
            ratios.append((ours.cycles / theirs.cycles, held.cycles / theirs.cycles))
            free, within = (f"{x:.3f}×" for x in ratios[-1])
            cycles = f"{theirs.cycles:,}", f"{ours.cycles:,}"
            yield [*case.names, *cycles, free, theirs.kibibytes, ours.kibibytes, within]
        free, within = (f"**{geometric_mean(x):.3f}×**" for x in zip(*ratios, strict=True))
        yield ["**Geometric mean**", npu, "", "", free, "", "", within]


def _size(cases: Sequence[Case]) -> _Rows:
    yield [
        *("Model", "NPU", "Vela's SRAM (KiB)", "Our SRAM"),
        *("Vela's cycles", "Ours", "Ours in Vela's SRAM"),
    ]
    for case in cases:
        theirs, ours = Price.of(case.velas("Size").binary), case.ours("sram")
        prices = theirs, ours, case.ours("cycles", theirs.sram_bytes)
        yield [*case.names, theirs.kibibytes, ours.kibibytes, *(f"{x.cycles:,}" for x in prices)]


def _estimator(cases: Sequence[Case]) -> _Rows:
    yield ["Model", "NPU", "For speed", "For size"]
    for case in cases:
        ratios = (
            Price.of(x.binary).cycles / x.reported_cycles for x in map(case.velas, vela.MODES)
        )
        yield [*case.names, *(f"{x:.3f}×" for x in ratios)]


_PARTS = {"speed": _speed, "size": _size, "estimator": _estimator}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ethos", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=_PARTS, default=[*_PARTS], help="default: all")
    add("--models", nargs="+", choices=_MODELS, default=_MODELS, help="default: all")
    add("--write", action="store_true", help=f"put the tables in docs/{_PAGE.name}")
    options = parser.parse_args()
    cases = [Case(model, npu) for npu in _NPUS for model in options.models]
    for name in options.parts:
        table = report.table(report.shown(_PARTS[name](cases)), names=2)
        text = f"{table}\n\n{SUBJECT} {version(SUBJECT)}, Vela {VERSION}."
        print(f"\n{text}\n", flush=True)
        if options.write:
            report.write_section(name, text, _PAGE)


if __name__ == "__main__":
    main()
