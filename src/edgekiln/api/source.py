"""The model that a user names: a path, a hub address, bytes or a framework's own object."""

from __future__ import annotations

import hashlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from edgekiln import hub
from edgekiln.api import shapes
from edgekiln.api.contents import Contents
from edgekiln.api.formats import Format, model_in, recognise
from edgekiln.errors import InputError, ModelError, TargetError
from edgekiln.package import RecipeFacts

if TYPE_CHECKING:
    from edgekiln.frontends.model import SourceModel
    from edgekiln.ir import Shape
    from edgekiln.recipes import Recipe


class Exported(Protocol):
    """A `torch.export.ExportedProgram`, for type checkers that have no torch."""

    @property
    def graph_signature(self) -> object: ...


@dataclass(frozen=True)
class Source:
    contents: Contents
    format: Format
    weights: Contents | None = None
    """The second file of a format that has two."""
    label: str = ""
    """What errors call it."""
    name: str = ""
    """Its file's stem, or the name of the folder that stood for it. One from memory has none."""
    folder: Path | None = None
    fetch: Callable[[str], object] | None = None
    signature: str | None = None
    recipe: Recipe | None = None
    bare_shapes: shapes.Shapes = field(default_factory=dict)
    """Given for the model's own input, which a recipe hides."""
    part: tuple[str, Shape] | None = None
    """To stand for only what runs "before", "on" or "after" an NPU, with an image's shape."""
    loaded: SourceModel | None = field(default=None, repr=False)
    """A model that has no file of its own. `contents` then only tells it from others."""

    @staticmethod
    def open(model: object) -> Source:
        _require_compiler()
        if isinstance(model, Source):
            return model
        if isinstance(model, bytes | bytearray | memoryview):
            return Source._of(bytes(model))
        if isinstance(model, str) and model.startswith(hub.SCHEME):
            folder = model.rpartition("/")[0]
            return Source._at(hub.resolve(model), model, lambda x: hub.resolve(f"{folder}/{x}"))
        if isinstance(model, str | os.PathLike):
            path = Path(os.fsdecode(model))
            return Source._in(path) if os.path.isdir(path) else Source._at(path, str(path))
        if type(model).__name__ == "ModelProto" and hasattr(model, "SerializeToString"):
            return Source._of(model.SerializeToString())
        # Whoever has such an object has imported torch, which takes seconds.
        if (export := sys.modules.get("torch.export")) and isinstance(
            model, export.ExportedProgram
        ):
            export.save(model, archive := io.BytesIO())
            return Source._of(archive.getvalue())
        raise ModelError(
            "a model is a path, an hf:// address, bytes, an onnx.ModelProto or a "
            f"torch.export.ExportedProgram, not {type(model).__name__}"
        )

    @staticmethod
    def standing_for(model: SourceModel, format: Format, key: object) -> Source:
        """The `repr` of `key` must differ wherever the models do, since the cache goes by it."""
        return Source(Contents.of(repr(key).encode()), format, loaded=model)

    @staticmethod
    def _of(data: bytes) -> Source:
        contents = Contents.of(data)
        return Source(contents, recognise(contents))

    @staticmethod
    def _in(folder: Path) -> Source:
        with _blaming(str(folder)):
            path = model_in(folder)
        return replace(Source._at(path, str(path)), name=folder.resolve().name)

    @staticmethod
    def _at(path: Path, label: str, fetch: Callable[[str], Path] | None = None) -> Source:
        contents, weights = Contents.at(path), None
        with _blaming(label):
            format = recognise(contents, path)
        if suffix := format.weights_suffix:
            beside = fetch(path.with_suffix(suffix).name) if fetch else path.with_suffix(suffix)
            weights = Contents.at(beside) if os.path.exists(beside) else None
        return Source(contents, format, weights, label, path.stem, path.absolute().parent, fetch)

    @property
    def is_tflite(self) -> bool:
        return self.format == Format.TFLITE

    def with_signature(self, signature: object) -> Source:
        if signature is None:
            return self
        if not isinstance(signature, str):
            raise InputError(f"signature must be a name, not {signature!r}")
        if not self.is_tflite:
            raise InputError(f"signature {signature!r} is given, but only TFLite models have any")
        return replace(self, signature=signature)

    @property
    def data(self) -> bytes:
        return self.contents.read()

    @property
    def digest(self) -> str:
        return self.contents.digest + (self.weights.digest if self.weights else "")

    @cached_property
    def model(self) -> SourceModel:
        """With the recipe's steps around it, if there is one."""
        if self.recipe is None:
            return self.bare
        from edgekiln.recipes.halves import After, Before
        from edgekiln.recipes.model import ModelWithRecipe

        own_shapes = shapes.settle(self.bare.inputs, self.bare_shapes)
        whole = ModelWithRecipe(self.bare, self.recipe, own_shapes)
        if self.part is None:
            return whole
        part, shape = self.part
        if part == "on":
            return whole.cut().core
        # A TFLite file keeps its ports, since the CPU's operators are copied from it.
        cut = None if self.is_tflite else whole.cut()
        return Before(whole, cut) if part == "before" else After(whole, shape, cut)

    @property
    def recipe_facts(self) -> RecipeFacts | None:
        facts: RecipeFacts | None = getattr(self.model, "facts", None)
        return facts

    @cached_property
    def bare(self) -> SourceModel:
        with _blaming(self.label):
            return self.loaded or self._load()

    def _load(self) -> SourceModel:
        """Front ends are slow to import, and a cached model needs none."""
        weights = self.weights.read() if self.weights else None
        match self.format:
            case Format.ONNX:
                from edgekiln.frontends import onnx

                return onnx.load(self.data, self.folder, self.fetch)
            case Format.TFLITE:
                from edgekiln.frontends import tflite

                return tflite.load(self.data, self.signature)
            case Format.OPENVINO:
                from edgekiln.frontends import openvino

                return openvino.load(self.data, weights)
            case Format.PADDLE:
                from edgekiln.frontends import paddle

                return paddle.load(self.data, weights)
            case Format.TORCH:
                from edgekiln.frontends import torch

                return torch.load(self.data)

    def portable(self) -> Source:
        """The same model, which needs no file and can be pickled."""
        contents = self.contents
        if files := self.bare.external_files:
            from edgekiln.frontends.onnx.embedding import embedded

            contents = Contents.of(embedded(self.data, self.folder, files))
        return replace(self, contents=contents, folder=None, fetch=None)

    def external_digests(self, files: Iterable[str]) -> dict[str, str]:
        """Of files beside the model. One that cannot be read has an empty digest."""
        digests = dict.fromkeys(files, "")
        for name in digests if self.folder else ():
            try:
                with Path(self.folder or "", name).open("rb") as file:
                    digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError:
                continue
        return digests


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    try:
        yield
    except ModelError as fault:
        raise ModelError(f"{label}: {fault}") if label else fault from None


def _require_compiler() -> None:
    try:
        import llvmlite  # noqa: F401
    except ImportError:
        raise TargetError(
            "without llvmlite, edgekiln can only load .kiln files; "
            "to compile here, install it with its dependencies"
        ) from None
