"""Compiled kernels, kept for a model's other shapes."""

from collections.abc import Hashable, Mapping
from itertools import count, islice
from typing import NamedTuple

_MOST_KERNELS = 2000


class CompiledKernel(NamedTuple):
    name: str
    elf: bytes
    """The object that defines it, among others."""
    scratch_bytes: int


class KernelLibrary:
    """Compiles that use one library also pack their weights alike, whatever their shapes."""

    def __init__(self) -> None:
        self.kernels: Mapping[Hashable, CompiledKernel] = {}
        self.numbers = count()
        """For names, which must differ between all objects that may meet in an image."""

    def keep(self, kernels: Mapping[Hashable, CompiledKernel]) -> None:
        # A new dict, so that a compile on another thread reads a steady one.
        older = {key: kernel for key, kernel in self.kernels.items() if key not in kernels}
        self.kernels = dict(islice((*kernels.items(), *older.items()), _MOST_KERNELS))
