"""Whether this machine runs some code, and how."""

from collections.abc import Collection
from typing import Literal, NamedTuple, Protocol

from edgekiln import amx, gpus, host
from edgekiln.errors import TargetError
from edgekiln.package import Manifest, Package, abi


class Needs(Protocol):
    """A target, as far as the runtime knows one."""

    @property
    def name(self) -> str: ...
    @property
    def architecture(self) -> str: ...
    @property
    def requires(self) -> Collection[str]: ...
    @property
    def cores(self) -> tuple[int, ...]: ...


class Hosting(NamedTuple):
    way: Literal["native", "qemu", "no"]
    obstacle: str | None = None


def check_abi(m: Manifest) -> None:
    if m.abi != abi.VERSION:
        raise TargetError(f"the code has entry ABI {m.abi}, and this runtime has {abi.VERSION}")


def hosting(code: Manifest | Needs) -> Hosting:
    """Also gets any permission that the code needs, so ask in each process that will run it."""
    name = code.target if isinstance(code, Manifest) else code.name
    if code.architecture == host.architecture() and host.runs_native_code():
        obstacle = lacking(code, computer := host.here()) or amx.refusal(code.requires)
        if not obstacle and code.cores and not set(computer.affinity) <= set(code.cores):
            cores = ",".join(map(str, code.cores))
            obstacle = f"only some cores can run it; start the program with `taskset -c {cores}`"
        return Hosting("no", obstacle) if obstacle else Hosting("native")
    if code.architecture in gpus.APIS:
        why = gpus.obstacle(code.architecture, code.requires)
        return Hosting("no", why) if why else Hosting("native")
    if code.architecture == "c":
        from edgekiln.runtime import source  # Slow to import, and images never need it.

        return Hosting("no", why) if (why := source.obstacle()) else Hosting("native")
    if code.architecture not in ("aarch64", "riscv64", "thumb"):
        needed = f"64-bit Linux on {code.architecture}"
        return Hosting("no", f"it needs {needed}, not {host.description()}")
    from edgekiln.runtime.remote import qemu  # Slow to import, and native runs never need it.

    try:
        qemu.find(name, code.architecture, code.requires)
    except TargetError as lack:
        return Hosting("no", str(lack))
    return Hosting("qemu")


def hosting_of(package: Package) -> Hosting:
    """A GPU's package may also hold turns of the CPU that compiled it."""
    found = hosting(m := package.manifest)
    if found.obstacle or m.architecture not in gpus.APIS:
        return found
    from edgekiln.package.turns import CpuTurn, Turns  # Only a GPU's code needs it.

    turn = next((x.manifest for x in Turns.of(package).turns if isinstance(x, CpuTurn)), None)
    if turn and (found := hosting(turn)).obstacle:
        problem = f"its layers on the CPU are for {turn.target} ({found.obstacle})"
        return Hosting("no", f"{problem}; compile it on this machine")
    return found


def lacking(code: Manifest | Needs, computer: host.Computer) -> str | None:
    """Linux does not report RISC-V's vector length, so the code checks that itself."""
    missing = sorted(x for x in code.requires if x not in computer.features and x[:3] != "zvl")
    return f"this CPU lacks {', '.join(missing)}" if missing else None
