"""GPUs. `opencl` and `cuda` describe this machine's device or, without one, a small board's."""

from dataclasses import replace

from edgekiln import gpus
from edgekiln.errors import TargetError
from edgekiln.targets.description import KIB, Gpu, Target


def _target(name: str, architecture: str, gpu: Gpu) -> Target:
    """Its vectors are the widest access. Its registers and caches are in `gpu`."""
    return Target(name, architecture, "", frozenset(), 16, 32, 16 * KIB, 128 * KIB, gpu=gpu)


# Within the limits of Mali, Adreno and PowerVR, so that a package built anywhere suits them all.
OPENCL = replace(
    _target("opencl", "opencl", Gpu(4, 64, 128, 16 * KIB, registers=64)),
    built_in_functions=("sin", "cos", "tan"),  # Ours reduce their angles in f64.
)
# The driver assembles it for any later chip. The oldest PTX that will do suits the most drivers.
CUDA = replace(
    _target("cuda", "cuda", Gpu(8, 128, 512, 48 * KIB, registers=128)),
    cpu="sm_70",
    features="+ptx63",
    requires=frozenset({"sm_70"}),
)
TARGETS = {target.name: target for target in (OPENCL, CUDA)}


def find(name: str) -> Target:
    try:
        return described(name, gpus.find(name).facts)
    except TargetError:
        return TARGETS[name]


def described(name: str, facts: gpus.Facts) -> Target:
    target = TARGETS[name]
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
    return replace(target, gpu=gpu)
