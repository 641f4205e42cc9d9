"""The targets that can be named."""

from dataclasses import replace

from edgekiln import amx, host
from edgekiln.errors import TargetError
from edgekiln.targets import aarch64, gpu, micro, riscv, x86
from edgekiln.targets.description import Target
from edgekiln.targets.npu import NPUS, Npu

TARGETS: dict[str, Target] = {
    t.name: t for family in (x86, aarch64, riscv, micro) for t in family.TARGETS
}
"""Each architecture's targets, the most capable first."""

BOARDS = {
    "rpi4": "cortex-a72",
    "rpi5": "cortex-a76",
    "rk3588": "cortex-a76",
    "yitian710": "neoverse-n2",
    "bpi-f3": "spacemit-x60",
    "k230": "thead-c908",
    "lichee-pi-4a": "thead-c910",
    "milk-v-pioneer": "thead-c920",
    "mango-pi": "thead-c906",
}


def find(name: str) -> Target:
    """The CPU, GPU or board of this name, or "host"."""
    if names_an_npu(name):
        raise TargetError(f"{name!r} is an NPU, and this needs a CPU")
    if name == "host":
        return detect_host()
    if names_a_gpu(name):
        return gpu.find(name)
    if (target := TARGETS.get(BOARDS.get(name, name))) is None:
        known = ", ".join(["host", *TARGETS, *BOARDS, *gpu.TARGETS, *NPUS])
        raise TargetError(f"there is no target {name!r}; choose from {known}, or an NPU's .toml")
    return target


def names_a_gpu(name: str) -> bool:
    return name in gpu.TARGETS


def names_an_npu(name: str) -> bool:
    return name in NPUS or name.lower().endswith(".toml")


def find_npu(name: str) -> Npu:
    from edgekiln.targets import npu_file  # Slow to import.

    return NPUS.get(name) or npu_file.read(name)


def detect_host(board: host.Computer | None = None) -> Target:
    """The best target that this machine or a board runs, with its own cache sizes."""
    if board is None and not host.runs_native_code():
        raise TargetError(
            f"edgekiln runs models on 64-bit Linux, x86-64, AArch64 or RISC-V, not "
            f"{host.description()}; name a target to compile for it from here"
        )
    computer = board or host.here()
    able = [
        target
        for target in TARGETS.values()
        if target.architecture == computer.architecture and not target.is_opt_in
        if target.requires <= computer.features
    ]
    if board is None and able and (refusal := amx.refusal(able[0].requires)):
        amx.warn_once(refusal)
        able = [target for target in able if amx.FEATURES.isdisjoint(target.requires)]
    if not able:
        raise TargetError("this CPU has none of SSE4.2, NEON and RV64GC; edgekiln needs one")
    target = next((target for target in able if target.name == computer.design), able[0])
    caches = computer.cache_sizes
    l1, l2 = caches.get(1) or target.l1_bytes, caches.get(2) or target.l2_bytes
    return replace(target, l1_bytes=l1, l2_bytes=l2, l3_bytes=caches.get(3) or target.l3_bytes)
