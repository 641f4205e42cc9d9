"""Lets the packages for one model's different shapes hold each weight once."""

import hashlib
from typing import NamedTuple
from weakref import WeakValueDictionary

from edgekiln.dtypes import Array
from edgekiln.package import Package, abi, allocate


class Weights(NamedTuple):
    blob: Array
    constants: tuple[Array, ...] = ()
    """What the blob's step table points to, some of it in other blobs, held so that it lives."""


class WeightPool:
    def __init__(self) -> None:
        self._constants: WeakValueDictionary[bytes, Array] = WeakValueDictionary()

    def share(self, package: Package) -> Weights:
        """The package's step table, and only those of its constants that the pool lacks."""
        constants, whole = package.manifest.constants, package.weights
        contents = [whole[c.start : c.start + c.size] for c in constants]
        digests = [hashlib.sha256(data.data).digest() for data in contents]
        homes = {
            digest: home for digest in digests if (home := self._constants.get(digest)) is not None
        }
        new = {d: data for d, data in zip(digests, contents, strict=True) if d not in homes}

        end = table_bytes = constants[0].start if constants else len(whole)
        blob = allocate(end + sum(len(data) + abi.ALIGNMENT for data in new.values()))
        blob[:end] = whole[:end]
        for digest, data in new.items():
            homes[digest] = self._constants[digest] = blob[end : end + len(data)]
            homes[digest][:] = data
            end += len(data) + -len(data) % abi.ALIGNMENT

        # The table holds offsets from the blob, and 64 bits of offset reach any address.
        table = blob[:table_bytes].view("<i8")
        for constant, digest in zip(constants, digests, strict=True):
            moved = homes[digest].ctypes.data - blob.ctypes.data - constant.start
            table[list(constant.references)] += moved
        return Weights(blob, tuple(homes.values()))
