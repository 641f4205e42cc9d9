"""Loads a package, checks the CPU, owns memory and threads, and runs. It needs only NumPy."""

from collections.abc import Mapping
from typing import Protocol

from edgekiln import gpus
from edgekiln.dtypes import Array
from edgekiln.errors import TargetError
from edgekiln.package import Manifest, Package
from edgekiln.runtime.executable import Executable
from edgekiln.runtime.hosting import check_abi, hosting_of
from edgekiln.runtime.observing import Observer
from edgekiln.runtime.pool import WeightPool
from edgekiln.runtime.workspace import Workspace

__all__ = ["Executable", "Runner", "load"]


class Runner(Protocol):
    manifest: Manifest

    def run(
        self, inputs: Mapping[str, object], observe: Observer | None = None
    ) -> dict[str, Array]: ...


def load(
    package: Package,
    pool: WeightPool | None = None,
    threads: int | None = None,
    workspace: Workspace | None = None,
) -> Runner:
    """`threads` is the most to use. Raises TargetError if the code cannot even be emulated here."""
    check_abi(m := package.manifest)
    way, obstacle = hosting_of(package)
    if obstacle:
        raise TargetError(f"code for {m.target} cannot run here: {obstacle}")
    if m.architecture in gpus.APIS:
        from edgekiln.runtime.gpu import GpuRunner

        shared = workspace or Workspace()
        return GpuRunner(package, lambda part: load(part, None, threads, shared))
    if way == "native":
        return Executable(package, pool, threads, workspace)
    from edgekiln.runtime.remote import Emulator  # Slow to import, and native runs never need it.

    return Emulator(package, threads)
