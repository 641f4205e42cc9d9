"""How far each route has been proved: where its real instructions have given right results.

A route is a named `Instruction`, or a target's plain code. One that is not listed here has run only
as its meaning. Add it once the tests have executed it, and on any data.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

from edgekiln.targets.description import Instruction, Target

PLAIN = "plain"
ORDER = "meaning", "emulator", "hardware"


class Proof(NamedTuple):
    level: Literal["meaning", "emulator", "hardware"]
    detail: str


NEVER = Proof("meaning", "never executed")
_HARDWARE = Proof("hardware", "on hardware")
_BOCHS = Proof("emulator", "under Bochs")
_QEMU = Proof("emulator", "under QEMU")
_THEAD_QEMU = Proof("emulator", "under T-Head's QEMU")

_VNNI = "x86-avx-vnni x86-avx512-vnni x86-avx512-bf16 x86-amx"
_RECORD = (
    (_HARDWARE, "plain pmaddubsw pmaddwd", "x86-sse4 x86-avx2 x86-avx512"),
    (_HARDWARE, "plain vpdpbusd vpdpwssd vdpbf16ps", _VNNI),
    (_HARDWARE, "plain", "c"),
    (_BOCHS, "tdpbf16ps", "x86-amx"),
    # Bochs 3.0 takes its signed operand as unsigned.
    (Proof("meaning", "never executed with negative weights"), "tdpbusd", "x86-amx"),
    (_QEMU, "plain smlal", "cortex-a53 cortex-a72 android-arm64"),
    (_QEMU, "plain sdot smmla bfdot bfmmla", "cortex-a76 neoverse-n2"),
    (_QEMU, "plain vwmacc", "rv64gc rv64gcv spacemit-x60 spacemit-x60-ime"),
    (_THEAD_QEMU, "plain vwmacc vmaqa", "thead-c906 thead-c908 thead-c910 thead-c920"),
    (_QEMU, "plain smlad vmlava", "cortex-m4 cortex-m55"),
    (Proof("emulator", "under PoCL"), "plain", "opencl"),
    (Proof("meaning", "assembled, but never executed"), "plain", "cuda"),
)
PROOFS = {
    (target, route): proof
    for proof, routes, targets in _RECORD
    for target in targets.split()
    for route in routes.split()
}


def routes(target: Target) -> dict[str, Proof]:
    names = PLAIN, *(i.name for i in target.instructions if i.name)
    return {name: PROOFS.get((target.name, name), NEVER) for name in names}


def unexecuted(target: Target) -> list[Instruction]:
    proofs = routes(target)
    return [i for i in target.instructions if i.name and proofs[i.name].level == "meaning"]


def without(target: Target, dropped: list[Instruction]) -> Target:
    return replace(target, instructions=tuple(i for i in target.instructions if i not in dropped))
