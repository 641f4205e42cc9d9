"""The targets that can be named."""

from dataclasses import replace

from edgekiln import host
from edgekiln.dtypes import DType
from edgekiln.errors import TargetError
from edgekiln.targets.description import Instruction, Target

KIB = 1024

_U8, _I8, _I16, _I32 = DType.u8, DType.i8, DType.i16, DType.i32
_SDOT = Instruction(_I8, _I8, _I32, 1, 4, 4, "sdot")
_SMMLA = Instruction(_I8, _I8, _I32, 2, 2, 8, "smmla")


def _pmadd(lanes: int) -> tuple[Instruction, ...]:
    return (
        Instruction(_U8, _I8, _I32, 1, lanes, 4, "pmaddubsw", partial=_I16, spare_registers=2),
        Instruction(_I16, _I16, _I32, 1, lanes, 2, "pmaddwd", spare_registers=1),
    )


def _vnni(lanes: int) -> tuple[Instruction, ...]:
    return (
        Instruction(_U8, _I8, _I32, 1, lanes, 4, "vpdpbusd"),
        Instruction(_I16, _I16, _I32, 1, lanes, 2, "vpdpwssd"),
    )


_SSE4 = Target(
    name="x86-sse4",
    architecture="x86_64",
    cpu="x86-64-v2",
    requires=frozenset({"ssse3", "sse4_1", "sse4_2", "popcnt"}),
    vector_bytes=16,
    registers=16,
    l1_bytes=32 * KIB,
    l2_bytes=256 * KIB,
    has_fma=False,
    instructions=_pmadd(4),
)
_AVX2 = replace(
    _SSE4,
    name="x86-avx2",
    cpu="x86-64-v3",
    requires=_SSE4.requires | {"avx", "avx2", "fma", "bmi1", "bmi2", "f16c", "movbe", "abm"},
    vector_bytes=32,
    l2_bytes=512 * KIB,
    has_fma=True,
    instructions=_pmadd(8),
)
_AVX_VNNI = replace(
    _AVX2,
    name="x86-avx-vnni",
    requires=_AVX2.requires | {"avx_vnni"},
    features="+avxvnni,+fast-dpwssd",
    instructions=_vnni(8),
)
_AVX512 = replace(
    _AVX2,
    name="x86-avx512",
    cpu="x86-64-v4",
    requires=_AVX2.requires | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    vector_bytes=64,
    registers=32,
    l2_bytes=1024 * KIB,
    has_masks=True,
    has_permute=True,
    instructions=_pmadd(16),
)
_AVX512_VNNI = replace(
    _AVX512,
    name="x86-avx512-vnni",
    requires=_AVX512.requires | {"avx512_vnni"},
    features="+avx512vnni,+fast-dpwssd",
    instructions=_vnni(16),
)
_CORTEX_A53 = Target(
    name="cortex-a53",
    architecture="aarch64",
    cpu="generic",
    requires=frozenset({"asimd"}),
    vector_bytes=16,
    registers=32,
    l1_bytes=32 * KIB,
    l2_bytes=128 * KIB,
)
_CORTEX_A72 = replace(_CORTEX_A53, name="cortex-a72", l2_bytes=256 * KIB)
_CORTEX_A76 = replace(
    _CORTEX_A53,
    name="cortex-a76",
    requires=_CORTEX_A53.requires | {"asimddp"},
    l1_bytes=64 * KIB,
    l2_bytes=512 * KIB,
    features="+dotprod",
    instructions=(_SDOT,),
)
_NEOVERSE_N2 = replace(
    _CORTEX_A76,
    name="neoverse-n2",
    requires=_CORTEX_A76.requires | {"i8mm"},
    l2_bytes=1024 * KIB,
    features="+dotprod,+i8mm",
    instructions=(_SMMLA, _SDOT),
)

_X86 = _AVX512_VNNI, _AVX512, _AVX_VNNI, _AVX2, _SSE4
TARGETS = {t.name: t for t in (*_X86, _NEOVERSE_N2, _CORTEX_A76, _CORTEX_A72, _CORTEX_A53)}
"""Each architecture's targets, the most capable first."""

BOARDS = {"rpi4": "cortex-a72", "rpi5": "cortex-a76", "yitian710": "neoverse-n2"}


def find(name: str) -> Target:
    """The target or board of this name, or "host"."""
    if name == "host":
        return detect_host()
    if (target := TARGETS.get(BOARDS.get(name, name))) is None:
        known = ", ".join(["host", *TARGETS, *BOARDS])
        raise TargetError(f"there is no target {name!r}; choose from {known}")
    return target


def detect_host() -> Target:
    """The best target that this machine runs, with its own cache sizes."""
    if not host.runs_native_code():
        raise TargetError(
            f"edgekiln runs models on 64-bit Linux, x86-64 or AArch64, not {host.description()}; "
            "name a target to compile for it from here"
        )
    for target in TARGETS.values():
        if target.architecture == host.architecture() and target.requires <= host.features():
            caches = host.cache_sizes()
            l1, l2 = caches.get(1) or target.l1_bytes, caches.get(2) or target.l2_bytes
            return replace(target, l1_bytes=l1, l2_bytes=l2)
    raise TargetError("this CPU has neither SSE4.2 nor NEON, which edgekiln needs")
