"""Loads a package, checks the CPU, owns memory and threads, and runs. It needs only NumPy."""

from typing import TypeAlias

from edgekiln import host
from edgekiln.package import Package
from edgekiln.runtime.emulator import Emulator
from edgekiln.runtime.executable import Executable

__all__ = ["Emulator", "Executable", "Runner", "load"]

Runner: TypeAlias = Executable | Emulator


def load(package: Package) -> Runner:
    """Raises TargetError if the code can be neither run nor emulated here."""
    is_foreign = package.manifest.architecture == "aarch64" != host.architecture()
    return Emulator(package) if is_foreign else Executable(package)
