"""One subgraph's tensors from call to call, and the code for their present shapes."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from edgekiln.api.job import Job
from edgekiln.api.settled import Engine
from edgekiln.api.widening import Widener
from edgekiln.compat import _jobs
from edgekiln.compat._errors import also, bad_state, bad_value, raising
from edgekiln.compat.litert._details import Details, details
from edgekiln.compat.litert._ports import Ports
from edgekiln.dtypes import Array
from edgekiln.errors import Error
from edgekiln.frontends.refusal import Unsupported
from edgekiln.frontends.tflite import storage
from edgekiln.frontends.tflite.parsing import TensorInfo
from edgekiln.ir import InvalidGraph
from edgekiln.runtime.frames import empty_outputs, largest
from edgekiln.runtime.signature import match_inputs


class Subgraph:
    def __init__(self, job: Job, ports: Ports) -> None:
        self._job, self._ports = replace(job, source=ports), ports
        graph = ports.file.subgraphs[ports.subgraph]
        self._infos = graph.tensors
        self.inputs, self.outputs = self.indices(graph.inputs), self.indices(graph.outputs)
        self._variables = [i for i in ports.inputs.values() if self._infos[i].is_variable]
        self._shapes = {i: self._infos[i].shape for i in ports.inputs.values()}
        """Those that the next allocation gives to the inputs."""
        self._arrays: dict[int, Array] = {}
        self._engine: Engine | None = None
        """None until tensors are allocated, and again once an input is resized."""

    def indices(self, infos: Iterable[TensorInfo]) -> list[int]:
        return list(map(self._infos.index, infos))

    def details(self, index: int) -> Details:
        info, array = self._infos[index], self._arrays.get(index)
        shape = self._shapes.get(index, info.shape if array is None else array.shape)
        return details(info, index, shape)

    def all_details(self) -> list[Details]:
        """Only the front end knows the shapes of tensors that the code does not hand out."""
        shapes = {name: self._shapes[index] for name, index in self._ports.inputs.items()}
        values = self._ports.bare.values(shapes) if self._engine else {}
        return [
            details(info, index, [largest(dim, {}) for dim in values[info].shape])
            if info in values and index not in self._arrays
            else self.details(index)
            for index, info in enumerate(self._infos)
        ]

    def resize(self, index: int, shape: Sequence[int], is_strict: bool) -> None:
        if index not in self.inputs and index in self.outputs:
            return  # Many programs resize these too, though the inputs decide their shapes.
        if index not in self.inputs:
            raise bad_value(f"tensor {index} is not an input; those are {self.inputs}")
        sizes, info = np.array(shape, np.int32), self._infos[index]
        if sizes.ndim != 1 or (sizes < 0).any():
            raise bad_value(f"a shape must be a list of sizes, not {shape!r}")
        asked = tuple(sizes.tolist())
        if is_strict and not _is_allowed(info, asked):
            signature = self.details(index)["shape_signature"].tolist()
            raise bad_state(f"{info.name!r} has the signature {signature}, so it cannot be {asked}")
        if asked != self._shapes[index]:
            self._shapes[index], self._engine = asked, None

    def allocate(self) -> None:
        if self._engine:
            return
        with raising(RuntimeError):
            feed = {x.name: self._buffer(x.name, x.dtype.numpy) for x in self._ports.bare.inputs}
            if all(shape == self._infos[i].shape for i, shape in self._shapes.items()):
                engine = self._as_stored
            else:
                engine, _ = self._resized.planned(feed)
            _, sizes = match_inputs(engine.manifest.inputs, feed)
        outputs = empty_outputs(engine.manifest.outputs, sizes)
        self._arrays = {self._ports.outputs[name]: np.zeros_like(y) for name, y in outputs.items()}
        self._arrays |= {self._ports.inputs[name]: x for name, x in feed.items()}
        self._engine = engine
        self.reset_variables()

    def reset_variables(self) -> None:
        for index in self._variables if self._arrays else ():
            coding = self._infos[index].quantization
            self._arrays[index][...] = coding.zero_points[0] if coding else 0

    def invoke(self) -> None:
        if self._engine is None:
            raise bad_state("the tensors are not allocated; call allocate_tensors() first")
        arrays, ports = self._arrays, self._ports
        try:  # `raising` would take as long as a tiny model does.
            results = self._engine.run({name: arrays[i] for name, i in ports.inputs.items()})
        except Error as error:
            raise also(error, RuntimeError) from None
        for name, index in ports.outputs.items():
            result = results[name]
            # A variable keeps the file's shape, whichever its layer works in.
            arrays[index] = result.reshape(self._shapes[index]) if index in self._shapes else result

    def write(self, index: int, value: object) -> None:
        array, given = self.view(index), np.asarray(value)
        if given.dtype != array.dtype or given.shape != array.shape:
            raise bad_value(
                f"tensor {index}, {self._infos[index].name!r}, takes {array.dtype} of shape "
                f"{array.shape}, not {given.dtype} of shape {given.shape}"
            )
        if not array.flags.writeable:
            raise bad_value(f"tensor {index} is a constant, which is compiled into the code")
        array[...] = given

    def view(self, index: int) -> Array:
        index = operator.index(index)
        array = self._arrays.get(index)
        if array is not None and (self._engine or self._shapes.get(index) in (None, array.shape)):
            return array
        if not 0 <= index < len(self._infos):
            raise bad_value(f"there is no tensor {index} among {len(self._infos)}")
        if (info := self._infos[index]).is_constant:
            return _constant(info)
        if self._engine is None:
            raise bad_value(f"tensor {index} is not allocated; call allocate_tensors() first")
        raise bad_value(
            f"tensor {index}, {info.name!r}, is not kept; make the interpreter with "
            "experimental_preserve_all_tensors=True"
        )

    @cached_property
    def _as_stored(self) -> Engine:
        """Most programs never resize, and a build that stands alone is the fastest."""
        shapes = {name: self._infos[index].shape for name, index in self._ports.inputs.items()}
        return _jobs.fixed(self._job.with_shapes(shapes))

    @cached_property
    def _resized(self) -> Widener:
        return _jobs.adaptive(self._job)

    def _buffer(self, name: str, dtype: np.dtype[np.generic]) -> Array:
        index = self._ports.inputs[name]
        shape, old = self._shapes[index], self._arrays.get(index)
        return old if old is not None and old.shape == shape else np.zeros(shape, dtype)


def _is_allowed(info: TensorInfo, shape: tuple[int, ...]) -> bool:
    pairs = enumerate(zip(shape, info.shape, strict=False))
    fits = all(size == own or axis in info.open_axes for axis, (size, own) in pairs)
    return fits and len(shape) == len(info.shape)


def _constant(info: TensorInfo) -> Array:
    try:
        array = storage.read(info).view()
    except (Unsupported, InvalidGraph) as fault:
        raise bad_value(str(fault)) from None
    array.flags.writeable = False
    return array
