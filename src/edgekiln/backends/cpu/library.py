"""Compiled kernels, kept for a model's other shapes and for the builds that tuning makes."""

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
    def __init__(self, *, packs_alike: bool = True) -> None:
        self.packs_alike = packs_alike
        """Whether its compiles pack weights in one way for all shapes, so as to share them."""
        self.kernels: Mapping[Hashable, CompiledKernel] = {}
        self.numbers = count()
        """For names, which must differ between all objects that may meet in an image."""

    def keep(self, kernels: Mapping[Hashable, CompiledKernel]) -> None:
        # A new dict, so that a compile on another thread reads a steady one.
        older = {key: kernel for key, kernel in self.kernels.items() if key not in kernels}
        self.kernels = dict(islice((*kernels.items(), *older.items()), _MOST_KERNELS))
