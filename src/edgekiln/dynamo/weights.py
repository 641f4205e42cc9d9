"""Weights are compiled in, so every call must see that they are still what they were."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from edgekiln.dtypes import Array

_SAMPLES = 4
_SMALL = 1024
"""Watching so many elements costs little more than watching a few."""

_address = torch.Tensor.data_ptr


def addresses(tensors: Sequence[Any]) -> tuple[int, ...]:
    return tuple(map(_address, tensors))


class Snapshot:
    """PyTorch counts a tensor's changes, but not those made through `.data` or NumPy.

    So its elements are watched too: a few of a large one, which catches an update of the whole.
    No change is counted for a tensor made in inference mode, so such a buffer is watched in full.
    """

    def __init__(self, tensors: Sequence[Any], on_death: Callable[[], object]) -> None:
        self.addresses = addresses(tensors)
        self._tensors = [weakref.ref(x, partial(self._drop, i)) for i, x in enumerate(tensors)]
        self._on_death = on_death
        self._counted = [i for i, x in enumerate(tensors) if not x.is_inference()]
        self._versions = self._read_versions(tensors)
        self._windows = list(map(_window, tensors))
        self._seen = self._read_windows()

    def holds(self, tensors: Sequence[Any]) -> bool:
        """For tensors at the same addresses."""
        return self._read_versions(tensors) == self._versions and self._read_windows() == self._seen

    def changed(self) -> set[int]:
        """The positions of the tensors that have been changed, moved or dropped since."""
        versions = dict(zip(self._counted, self._versions, strict=True))
        facts = zip(self._tensors, self.addresses, self._read_windows(), self._seen, strict=True)
        return {
            i
            for i, (held, address, now, then) in enumerate(facts)
            if (x := held()) is None
            or (_address(x), now) != (address, then)
            or (i in versions and x._version != versions[i])
        }

    def buffers_swapped(self, tensors: Sequence[Any]) -> set[int]:
        """The positions of those that are others, unless new parameters show a new module."""
        pairs = enumerate(zip(addresses(tensors), self.addresses, strict=True))
        others = {i for i, (now, then) in pairs if now != then}
        return set() if any(_is_parameter(tensors[i]) for i in others) else others

    def _drop(self, position: int, _: object) -> None:
        self._windows[position] = self._windows[position].copy()  # Frees the tensor's memory.
        self._on_death()

    def _read_versions(self, tensors: Sequence[Any]) -> list[int]:
        return [tensors[i]._version for i in self._counted]

    def _read_windows(self) -> list[bytes]:
        return [window.tobytes() for window in self._windows]


def _is_parameter(x: Any) -> bool:
    return isinstance(x, torch.nn.Parameter)


def _window(x: Any) -> Array:
    """Elements spread over the tensor's memory. While they are held, its address is not reused."""
    span = 1 + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
    in_full = span <= _SMALL or (x.is_inference() and not _is_parameter(x))
    count = 0 if x.numel() == 0 else span if in_full else _SAMPLES
    window: Array = x.detach().as_strided([count], [max(span - 1, 0) // max(count - 1, 1)]).numpy()
    return window
