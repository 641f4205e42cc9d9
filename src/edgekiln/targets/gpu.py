"""GPUs. `opencl` and `cuda` describe this machine's device or, without one, a small board's."""

from dataclasses import replace

from edgekiln import gpus
from edgekiln.dtypes import DType
from edgekiln.errors import TargetError
from edgekiln.targets.description import KIB, Gpu, Instruction, Target

MMA = Instruction(DType.f16, DType.f16, DType.f32, 16, 8, 16, name="mma", items=32)
"""Of the tensor cores, for a warp."""


def _target(name: str, architecture: str, gpu: Gpu) -> Target:
    """Its vectors are the widest access. Its registers and caches are in `gpu`."""
    return Target(name, architecture, "", frozenset(), 16, 32, 16 * KIB, 128 * KIB, gpu=gpu)


def _cuda(capability: int, ptx: int) -> Target:
    """`ptx` is the oldest version that has all it uses, and so the one that most drivers take."""
    jetson = Gpu(8, 128, 512, 48 * KIB, registers=128, overlaps_kernels=capability >= 90)
    return replace(
        _target(f"cuda-sm{capability}", "cuda", jetson),
        cpu=f"sm_{capability}",
        features=f"+ptx{ptx}",
        requires=frozenset({f"sm_{capability}"}),
        instructions=(MMA,) if capability >= 80 else (),
    )


# Within the limits of Mali, Adreno and PowerVR, so that a package built anywhere suits them all.
OPENCL = replace(
    _target("opencl", "opencl", Gpu(4, 64, 128, 16 * KIB, registers=64)),
    built_in_functions=("sin", "cos", "tan"),  # Ours reduce their angles in f64.
)
_LEVELS = {70: _cuda(70, 63), 80: _cuda(80, 70), 90: _cuda(90, 78)}
TARGETS = {x.name: x for x in (OPENCL, replace(_LEVELS[80], name="cuda"), *_LEVELS.values())}


def find(name: str) -> Target:
    """A name with a compute capability is for another machine, and never asks this one's driver."""
    if name not in gpus.APIS:
        return TARGETS[name]
    try:
        return described(name, gpus.find(name).facts)
    except TargetError:
        return TARGETS[name]


def described(api: str, facts: gpus.Facts) -> Target:
    able = [x for capability, x in _LEVELS.items() if capability <= facts.capability]
    target = OPENCL if api == "opencl" else able[-1] if able else _LEVELS[70]
    assert target.gpu
    gpu = replace(
        target.gpu,
        units=facts.units,
        most_items=min(target.gpu.most_items, facts.most_items),
        local_bytes=min(target.gpu.local_bytes, facts.local_bytes),
        is_here=True,
        shares_memory=facts.shares_memory,
        is_emulated=facts.is_emulated,
    )
    return replace(target, name=api, gpu=gpu)
