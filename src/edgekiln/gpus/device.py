"""What the compiler and the runtime ask of a GPU's driver."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from edgekiln.dtypes import Array


class Facts(NamedTuple):
    name: str
    units: int
    most_items: int
    local_bytes: int
    shares_memory: bool
    is_emulated: bool = False
    capability: int = 0
    """NVIDIA's compute capability, times ten."""


class Copy(NamedTuple):
    """Of bytes between `Session.staging` and the same place in the device's memory."""

    offset: int
    size: int
    to_device: bool


class Launch(NamedTuple):
    """A kernel takes a pointer to the device's memory, and then 32-bit `arguments`."""

    kernel: str
    groups: int
    items: int
    arguments: tuple[int, ...]


Command: TypeAlias = Copy | Launch


class Session(Protocol):
    """One model's kernels and memory on a device. One thread uses it at a time."""

    staging: Array
    """This machine's copy of the start of that memory."""

    def write(self, offset: int, data: Array) -> None: ...

    def read(self, offset: int, size: int) -> Array: ...

    def prepare(self, commands: Sequence[Command]) -> Callable[[], None]:
        """A function that does them in order, and waits for the last."""

    def seconds(self, launches: Sequence[Launch]) -> list[float]:
        """Runs them in order, and gives the time of each by the device's own clock."""


class Device(Protocol):
    facts: Facts

    def open(self, source: str, size: int, staged: int) -> Session:
        """With `size` bytes of memory, of which the first `staged` have a copy here."""
