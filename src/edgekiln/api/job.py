"""One model with its options, and the way from there to a package."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edgekiln import host, targets
from edgekiln.api import cache, records, shapes
from edgekiln.api.offload import Offload
from edgekiln.api.shapes import Shapes
from edgekiln.api.source import Source
from edgekiln.choices import Choices
from edgekiln.dtypes import Array
from edgekiln.errors import InputError, TargetError, UnsupportedError, ValuesNeeded
from edgekiln.forms import sizes
from edgekiln.package import Package
from edgekiln.pixels import IMAGE
from edgekiln.runtime.hosting import hosting
from edgekiln.runtime.signature import describe_shape
from edgekiln.symbolic import upper
from edgekiln.targets import Target, levels

if TYPE_CHECKING:
    from edgekiln.backends.cpu.library import KernelLibrary
    from edgekiln.data.samples import Samples
    from edgekiln.ir import Graph, Shape
    from edgekiln.recipes.halves import Halves

_MOST_THREADS = 1024

_Stage = Callable[[], AbstractContextManager[Callable[[int, int], None]]]
"""Surrounds the long work, and gives a function that is told the steps done and their total."""


class Family:
    """What the jobs for one model's different shapes have in common."""

    @cached_property
    def library(self) -> KernelLibrary:
        from edgekiln.backends.cpu.library import KernelLibrary

        return KernelLibrary()


@dataclass(frozen=True)
class Job:
    source: Source
    shapes: Shapes
    """As the user gave them. They need not cover every input."""
    target: Target
    threads: int
    rounding: str | None = None
    values: Mapping[str, bytes] = field(default_factory=dict)
    """Of the small inputs that decide shapes. The code is right for these alone."""
    family: Family | None = None
    choices: Choices = field(default_factory=Choices)
    offload: Offload | None = None
    """If there is one, `target` is this machine, which stands in for the CPU beside the NPU."""

    @staticmethod
    def of(
        model: object,
        given: object,
        threads: object,
        target: object,
        precision: object = "fp32",
        signature: object = None,
        rounding: str | None = None,
        offload: Offload | None = None,
    ) -> Job:
        """Check a user's arguments."""
        if rounding not in (None, "tflite"):
            raise InputError(f"there is no rounding {rounding!r}; use 'tflite', or leave it out")
        if offload:
            if precision != "fp32":
                raise InputError(f"an NPU takes int8 models, so precision {precision!r} is no use")
            target, rounding = "host", "tflite"
        checked = shapes.checked({} if given is None else given)
        found = targets.find(str(target))
        count = _thread_count(threads, found)
        choices = Choices(precision=_precision(precision, found))
        source = Source.open(model).with_signature(signature)
        return Job(source, checked, found, count, rounding, choices=choices, offload=offload)

    def with_recipe(self, recipe: object) -> Job:
        """A shape that is given is the image's if it could be, and otherwise the model's own."""
        if recipe is None:
            return self
        from edgekiln import recipes  # Slow to import, and most models have none.

        outer = {n: s for n, s in self.shapes.items() if n == IMAGE and len(s) < 4}
        inner = {name: shape for name, shape in self.shapes.items() if name not in outer}
        source = replace(self.source, recipe=recipes.load(recipe), bare_shapes=inner)
        return replace(self, source=source, shapes=outer)

    def without(self, techniques: object) -> Job:
        names = [techniques] if isinstance(techniques, str) else techniques
        if not isinstance(names, Collection) or not all(isinstance(x, str) for x in names):
            raise InputError(f"without takes the names of techniques, not {techniques!r}")
        return replace(self, choices=replace(self.choices, without=frozenset(names)))

    def with_ram(self, size: object) -> Job:
        """`size` is None, a number of bytes, or text such as "64KiB". An NPU's is its SRAM."""
        ram = None if size is None or self.offload else sizes.in_bytes(size)
        if ram is not None and self.target.gpu:
            raise InputError(
                f"a limit on RAM is for CPUs and NPUs, and {self.target.name} is a GPU"
            )
        return replace(self, choices=replace(self.choices, ram=ram))

    def tuned(self, file: object = None, board: host.Computer | None = None) -> Job:
        """With the answers for this machine or a board, from these records or the default ones."""
        if not isinstance(file, str | os.PathLike | None):
            raise InputError(f"tuning takes the path of a file of records, not {file!r}")
        path = records.default_path() if file is None else Path(os.fsdecode(file))
        if not self.choices.allows("tuning") or (file is None and not os.path.exists(path)):
            return self
        machine = records.Machine.running(self.target, self.threads, board)
        answers = records.read(path, machine)
        if answers is None and file is not None:
            warnings.warn(f"{str(path)!r} has no tuning records for {machine}", stacklevel=3)
        return replace(self, choices=replace(self.choices, answers=answers or {}))

    def for_any_image(self) -> Job:
        """With a recipe, one compile serves images of every size, unless a shape is given."""
        if self.source.recipe is None or self.shapes:
            return self
        return self.with_shapes({IMAGE: self.source.recipe.image.coding.any_shape()})

    def apart(self) -> tuple[Job, Halves | None]:
        """The bare model, at the size that any recipe feeds it, and that recipe's two halves."""
        from edgekiln.recipes.halves import Halves
        from edgekiln.recipes.model import ModelWithRecipe

        if not isinstance(model := self.source.model, ModelWithRecipe):
            return self, None
        source = replace(self.source, recipe=None, bare_shapes={})
        bare = replace(self, source=source, shapes={model.slot.name: model.slot.shape})
        return bare, Halves(model)

    def around_an_npu(self) -> tuple[Job, Job, Job]:
        """With a recipe, those of what runs before the NPU's file, in it and after it."""
        inputs = self.source.model.inputs
        shape = shapes.readings(inputs, shapes.settle(inputs, self.shapes))[0][IMAGE]
        before, on, after = (
            replace(self, source=replace(self.source, part=(x, shape)), shapes={})
            for x in ("before", "on", "after")
        )
        on = self.apart()[0] if self.source.is_tflite else on
        return replace(before, shapes=self.shapes), on, after

    def samples(
        self, data: object, *, most_files: int | None = None, ignore: Collection[Path] = ()
    ) -> Samples:
        """The bare model's inputs, from a folder, a file or an iterable, through any recipe."""
        from edgekiln.data.samples import Samples

        bare, halves = self.apart()
        halves = halves and halves.with_recipe(halves.recipe.for_photos())
        inputs = [shapes.narrowed(x, bare.shapes) for x in self.source.bare.inputs]
        return Samples(data, inputs, halves, most_files=most_files, ignore=ignore)

    def open_inputs(self) -> list[str]:
        """The inputs that still have a dimension of unknown size."""
        inputs = self.source.model.inputs
        settled = shapes.settle(inputs, self.shapes)
        return [x.name for x in inputs if x.name not in settled]

    def with_shapes(self, more: Shapes) -> Job:
        return replace(self, shapes={**self.shapes, **more})

    def with_default_shapes(self) -> Job:
        """The shapes that the file suggests for inputs that are still open."""
        open_names = self.open_inputs()
        inputs = (x for x in self.source.model.inputs if x.name in open_names)
        return self.with_shapes({x.name: x.default for x in inputs if x.default is not None})

    def with_values(self, arrays: Mapping[str, Array]) -> Job:
        """For the inputs that `ValuesNeeded` names, once all shapes are settled."""
        settled = shapes.settle(self.source.model.inputs, self.shapes)
        for name, array in arrays.items():
            if array.shape != settled[name]:
                expected = describe_shape(settled[name])
                raise InputError(f"input {name!r} must have shape {expected}, not {array.shape}")
        more = {name: array.tobytes() for name, array in arrays.items()}
        return replace(self, values={**self.values, **more})

    def graph(self) -> Graph:
        inputs = self.source.model.inputs
        *stricter, last = shapes.readings(inputs, shapes.settle(inputs, self.shapes))
        for dims in stricter:
            try:
                return self._graph(dims)
            except ValuesNeeded:
                raise
            except UnsupportedError:
                continue
        return self._graph(last)

    def _graph(self, dims: Mapping[str, Shape]) -> Graph:
        from edgekiln.frontends import limits  # A cached model never loads the IR.
        from edgekiln.passes import in_fixed_point

        model = self.source.model
        values = {
            x.name: np.frombuffer(data, x.dtype.numpy).reshape(list(map(upper, dims[x.name])))
            for x in model.inputs
            if (data := self.values.get(x.name)) is not None
        }
        graph = model.to_graph(dims, values)
        limits.check_graph(graph)
        return in_fixed_point(graph) if self.rounding else graph

    def cached(self) -> Package | None:
        package = None if self.offload else cache.get(self.key())
        recorded = package.manifest.external_data if package else {}
        is_current = self.source.external_digests(recorded) == recorded
        return _announced(package) if package and is_current else None

    def compile(self, stage: _Stage = lambda: nullcontext(lambda done, total: None)) -> Package:
        """Compile, and store the result in the cache. A refused model never enters `stage`."""
        from edgekiln.compiler import compile_graph  # A cached model never loads LLVM.

        self.require_cpu()
        external = self.source.external_digests(self.source.model.external_files)
        graph, library = self.graph(), self.family.library if self.family else None
        facts = self.source.recipe_facts
        with stage() as progress:
            package = compile_graph(
                graph,
                self.trusted_target(graph),
                self.threads,
                progress,
                None,
                library,
                self.choices,
            ).package
        package = replace(
            package, manifest=replace(package.manifest, external_data=external, recipe=facts)
        )
        cache.put(self.key(), package)
        return _announced(package)

    def require_cpu(self) -> None:
        if self.offload:
            raise TargetError(
                f"a package holds code for CPUs, and {self.offload.npu.name} is an NPU; "
                "`edgekiln export` writes what an Ethos-U runs"
            )

    def trusted_target(self, graph: Graph) -> Target:
        """Without the instructions that fail their self-check, if the code can run here."""
        from edgekiln import proving

        return proving.trusted(self.target, graph, self.choices.precision)

    def key(self) -> str:
        """Names its entry in the cache."""
        target = {**vars(self.target), "requires": sorted(self.target.requires)}
        inputs: tuple[object, ...]
        inputs = sorted(self.shapes.items()), sorted(self.values.items()), bool(self.family)
        inputs += self.source.recipe, self.source.bare_shapes, self.rounding, self.choices.ram
        inputs += (
            self.source.part,
            self.choices.precision,
            sorted(self.choices.without),
            sorted(self.choices.answers.items()),
        )
        if levels.unexecuted(self.target):  # A self-check says nothing of another CPU.
            inputs += host.cpu_name(), hosting(self.target).way
        if self.target.gpu:  # The CPU's turns are for this one.
            inputs += (sorted(host.features()),)
        return cache.key(self.source.digest, self.source.signature, inputs, target, self.threads)


def _announced(package: Package) -> Package:
    m = package.manifest
    if targets.names_a_gpu(m.target) and set(m.devices) == {"cpu"}:
        reasons = [why for partition in m.partitions for why in partition.reasons.values()]
        usual = f": {max(reasons, key=reasons.count)}" if reasons else ""
        warnings.warn(f"no layer of this model runs on the GPU{usual}", stacklevel=2)
    return package


def _precision(precision: object, target: Target) -> str:
    if precision not in ("fp32", "bf16", "fp16"):
        raise InputError(f"precision {precision!r} is not available; use 'fp32', 'bf16' or 'fp16'")
    if target.gpu:
        if precision == "bf16":
            raise InputError(f"precision 'bf16' is not available on {target.name}; use 'fp16'")
        return str(precision)
    if precision == "bf16" and not target.has_bf16_arithmetic:
        warnings.warn(
            f"{target.name} has no bf16 arithmetic, so precision 'bf16' only halves the weights' "
            "memory, and can be slower",
            stacklevel=4,
        )
    if precision == "fp16" and not target.has_half_arithmetic:
        able = ", ".join(name for name, t in targets.TARGETS.items() if t.has_half_arithmetic)
        raise InputError(
            f"precision 'fp16' is not available on {target.name}, but is on {able} and GPUs"
        )
    return str(precision)


def _thread_count(threads: Any, target: Target) -> int:
    if threads is None:
        return 1 if target.system == "none" else host.usable_cores()
    count = operator.index(threads) if hasattr(threads, "__index__") else 0
    if not 1 <= count <= _MOST_THREADS:
        raise InputError(
            f"threads must be a whole number from 1 to {_MOST_THREADS}, not {threads!r}"
        )
    if count > 1 and target.system == "none":
        raise InputError(f"code for {target.name} has one thread, not {count}")
    return count
