"""Facts about the machine that this process runs on."""

import math
import os
import platform
import sys
from functools import cache
from pathlib import Path

_CPUS = Path("/sys/devices/system/cpu")
_CGROUPS = Path("/sys/fs/cgroup")


def architecture() -> str:
    """ "x86_64", "aarch64", or whatever else the system calls its processor."""
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


def runs_native_code() -> bool:
    is_64_bit = sys.maxsize > 2**32
    return sys.platform == "linux" and is_64_bit and architecture() in ("x86_64", "aarch64")


def description() -> str:
    return f"{platform.system()} on {platform.machine()}"


@cache
def features() -> frozenset[str]:
    """The CPU's features that the kernel has enabled, as Linux names them."""
    facts = _first_cpu()
    return frozenset(facts.get("flags", facts.get("Features", "")).split())


def cpu_name() -> str:
    """The processor's model. Arm's have no name, but numbers for their maker and design."""
    facts = _first_cpu()
    numbers = (facts[key] for key in ("CPU implementer", "CPU part") if key in facts)
    return " ".join(numbers) or facts.get("model name", "unknown")


@cache
def _first_cpu() -> dict[str, str]:
    pairs = (line.partition(":") for line in _read(Path("/proc/cpuinfo")).splitlines())
    return {key.strip(): value.strip() for key, _, value in reversed(list(pairs))}


@cache
def cache_sizes() -> dict[int, int]:
    """Bytes of data cache at each level that the system reports."""
    sizes = {}
    for entry in _CPUS.glob("cpu0/cache/index*"):
        level, size = _read(entry / "level"), _read(entry / "size")
        if _read(entry / "type") != "Instruction" and level.isdigit() and size[:-1].isdigit():
            sizes[int(level)] = int(size[:-1]) << (20 if size.endswith("M") else 10)
    return sizes


def usable_cores() -> int:
    """The physical cores in this process's affinity mask, less any cgroup quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cores = {
        _read(_CPUS / f"cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    return min(len(cores), _cpu_quota() or len(cores))


def _cpu_quota() -> int | None:
    version_1 = [_read(_CGROUPS / f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period")]
    match _read(_CGROUPS / "cpu.max").split() or version_1:
        case [quota, period] if quota.isdigit() and period.isdigit():
            return math.ceil(int(quota) / int(period))
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
