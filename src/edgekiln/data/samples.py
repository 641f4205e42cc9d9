"""A model's inputs, one sample at a time, from files, folders and Python iterables."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from edgekiln.data import arrays, images
from edgekiln.data.folders import files_under
from edgekiln.dtypes import Array, DType
from edgekiln.errors import InputError
from edgekiln.frontends.model import DeclaredInput
from edgekiln.recipes.halves import Halves
from edgekiln.recipes.model import ModelWithRecipe

_NEEDS_RECIPE = "images need a recipe, such as 'imagenet' or 'yolox', to become the model's input"


class Sample(NamedTuple):
    name: str
    """As in `cats/a.jpg`, `stack.npy[3]` or `item 3`."""
    inputs: dict[str, Array]
    size: tuple[int, int] | None = None
    """The height and width of its image, if it had one."""


class Samples:
    """Each pass reads its source anew, and holds one sample in memory."""

    def __init__(
        self,
        source: object,
        inputs: Sequence[DeclaredInput],
        halves: Halves | None = None,
        *,
        most: int | None = None,
        ignore: Collection[Path] = (),
    ) -> None:
        """`inputs` are the bare model's. `ignore` lists files, such as labels, that are not data.

        If a folder has more files than `most`, those that are read are spread evenly over it.
        """
        self.halves, self._inputs, self._most = halves, inputs, most
        self._folder: Path | None = None
        self._spool: _Spool | None = None
        self._items: Iterable[Any]
        if isinstance(source, str | os.PathLike) and os.path.isdir(source):
            self._folder = Path(source)
            files = self._files_in(self._folder, ignore)
            count = min(len(files), most or len(files))
            self._items = [files[i * len(files) // count] for i in range(count)]
        elif isinstance(source, str | os.PathLike):
            if not os.path.exists(source):
                raise InputError(f"there is no file or folder {os.fspath(source)!r}")
            self._items = [source]
        elif isinstance(source, Mapping | np.ndarray | Image.Image):
            self._items = [source]
        elif isinstance(source, Iterable):
            self._items = source
        else:
            raise InputError(
                f"data is a folder, a file or an iterable, not {type(source).__name__}"
            )

    def __iter__(self) -> Iterator[Sample]:
        found = (x for number, item in enumerate(self._items) for x in self._read(number, item))
        sample = None
        for sample in islice(found, self._most):
            yield sample
        if sample is None:
            raise InputError("the data holds no samples")

    def inputs(self) -> Iterator[dict[str, Array]]:
        return (sample.inputs for sample in self)

    def repeatable(self) -> tuple[Iterable[Sample], list[str]]:
        """The samples, for any number of passes, and their names.

        An iterable need not give the same items twice, so they are kept on disk.
        """
        if not isinstance(self._items, list | tuple):
            self._spool = self._spool or _Spool(self)
            return self._spool, self._spool.names
        if self._folder and all(map(_is_image, self._items)):
            return self, list(map(self._name, self._items))
        return self, [sample.name for sample in self]

    def _files_in(self, folder: Path, ignore: Collection[Path]) -> list[Path]:
        files = files_under(folder)
        pictures = list(filter(_is_image, files))
        ignored = {path.resolve() for path in ignore}
        stored = [
            x for x in files if x.suffix.lower() in arrays.SUFFIXES and x.resolve() not in ignored
        ]
        if found := (pictures if self.halves else []) or stored:
            return found
        if pictures:
            raise InputError(f"{str(folder)!r} holds images, and {_NEEDS_RECIPE}")
        raise InputError(
            f"{str(folder)!r} holds no data; fill it with .npy or .npz files of the model's "
            "inputs, or with images such as .jpg and .png"
        )

    def _name(self, path: Path) -> str:
        return (path.relative_to(self._folder) if self._folder else path).as_posix()

    def _read(self, number: int, item: Any) -> Iterator[Sample]:
        if not isinstance(item, str | os.PathLike):
            with _blaming(name := f"item {number}", "of the data"):
                yield from self._split(name, _as_arrays(item, self.halves is not None))
        elif _is_image(path := Path(item)):
            if not self.halves:
                raise InputError(f"{str(path)!r} is an image, and {_NEEDS_RECIPE}")
            pixels = images.load_pixels(path)
            with _blaming("the image", repr(str(path))):
                yield from self._split(self._name(path), {"": pixels})
        else:
            with _blaming("the data in", repr(str(path))), arrays.opened(path) as found:
                yield from self._split(self._name(path), found)

    def _split(self, name: str, found: arrays.Arrays) -> Iterator[Sample]:
        (image,) = ModelWithRecipe.inputs
        pixels = next(iter(found.values())) if len(found) == 1 else found.get(image.name)
        are_images = pixels is not None and pixels.dtype == DType.u8.numpy
        halves = self.halves if are_images else None
        inputs = [image] if halves else self._inputs
        for row, sample in arrays.split(arrays.matched(found, inputs), inputs):
            label = name if row is None else f"{name}[{row}]"
            if halves:
                height, width, _ = sample[image.name].shape
                yield Sample(label, halves.prepare(sample[image.name]), (height, width))
            else:
                yield Sample(label, sample)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in images.SUFFIXES


def _as_arrays(item: Any, has_recipe: bool) -> arrays.Arrays:
    if isinstance(item, Image.Image):
        if not has_recipe:
            raise InputError(_NEEDS_RECIPE)
        item = images.as_shown(item)
    named = item if isinstance(item, Mapping) else {"": item}
    if not isinstance(item, Mapping | Image.Image) and not hasattr(item, "__array__"):
        kind = type(item).__name__
        raise InputError(f"it must be a dict of arrays, an array, an image or a path, not {kind}")
    try:
        return {name: np.asarray(value) for name, value in named.items()}
    except (TypeError, ValueError, RuntimeError) as fault:
        raise InputError(f"it is not an array: {fault}") from None


@contextmanager
def _blaming(*words: str) -> Iterator[None]:
    try:
        yield
    except InputError as fault:
        raise InputError(f"cannot use {' '.join(words)}: {fault}") from None


class _Spool:
    """Samples in a temporary file, which has no name and so is ours alone."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts: list[int] = []
        self.names: list[str] = []
        for sample in samples:
            self._starts.append(self._file.tell())
            self.names.append(sample.name)
            pickle.dump(sample, self._file)

    def __iter__(self) -> Iterator[Sample]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)
