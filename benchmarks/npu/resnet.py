"""ResNet-50 v1 on three arrays that have aims, and on NVDLA beside NVIDIA's estimates."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.files import ROOT
from benchmarks.npu.networks import resnet50_v1, shared_out
from edgekiln import npu_compiler, targets
from edgekiln.report.npu import figures
from edgekiln.report.npu.figures import Totals
from edgekiln.targets.npu import MacArray, Npu
from edgekiln.wording import byte_size

_AIMS = {"array-512": "85% MAC use", "array-2048": "340 fps", "array-4096": "650 fps"}
_NVDLA = {  # The array, the buffer in KiB, the bandwidth in GB/s, and NVIDIA's frames a second.
    "nv_small": (MacArray(8, 1, 8), 128, 1, 7.3),
    "nv_medium_512": (MacArray(32, 1, 16), 256, 10, 93),
    "nv_large": (MacArray(64, 1, 32), 512, 20, 269),
}


def aims() -> Iterator[list[str]]:
    yield ["Array", "SRAM", "Bus", "Aim", "Layer by layer", "Off chip", "Fused", "Off chip"]
    for name, aim in _AIMS.items():
        npu = _described(name)
        shares = shared_out(resnet50_v1(), npu)
        row = [str(npu.array), byte_size(npu.sram_bytes), f"{npu.bus_bytes:g} GB/s", aim]
        for fuses in False, True:
            x = figures.totals(npu_compiler.compile(shares, npu, "cycles", fuses=fuses).schedule)
            row += [f"{1e3 / x.ms:.0f} fps, {x.mac_utilisation:.1%}", byte_size(x.offchip_bytes)]
        yield row


def nvdla() -> Iterator[list[str]]:
    extras = "First layer", "Pools and sums"
    yield ["Design", "Array", "NVIDIA, fps", "Layer by layer", "Fused", *extras, "Without those"]
    for name, (array, kib, bandwidth, published) in _NVDLA.items():
        large = _described("nvdla-large")
        npu = replace(large, array=array, sram_bytes=kib << 10, bus_bytes=bandwidth)
        shares = shared_out(resnet50_v1(), npu)
        apart = figures.attempt(shares, npu, "cycles", fuses=False)
        schedule = npu_compiler.compile(shares, npu, "cycles").schedule
        fused, layers = figures.totals(schedule), figures.layer_costs(schedule)
        padding = layers[0].cycles - layers[0].macs / array.macs
        others = sum(layer.cycles for layer in layers if not layer.macs)
        rest = npu.clock_hz / (fused.cycles - padding - others)
        losses = (f"{cycles / fused.cycles:.0%}" for cycles in (padding, others))
        yield [name, str(array), f"{published:g}", _fps(apart), _fps(fused), *losses, f"{rest:.3g}"]


def _described(name: str) -> Npu:
    return targets.find_npu(str(ROOT / "examples" / "npus" / f"{name}.toml"))


def _fps(totals: Totals | None) -> str:
    return f"{1e3 / totals.ms:.3g}" if totals else "does not fit"
