"""Tensors in the CPU's memory, and their binding to a session's inputs and outputs."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import helper

from edgekiln.compat._errors import also, bad_state, bad_value
from edgekiln.compat.onnxruntime._interface import type_name
from edgekiln.dtypes import Array
from edgekiln.errors import TargetError

if TYPE_CHECKING:
    from edgekiln.compat.onnxruntime._session import InferenceSession


class OrtValue:
    """A tensor that shares its memory with an array."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    def numpy(self) -> Array:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._array, dtype, copy=copy)

    def update_inplace(self, data: Array | OrtValue) -> None:
        array = data.numpy() if isinstance(data, OrtValue) else data
        if (array.dtype, array.size) != (self._array.dtype, self._array.size):
            raise bad_state(f"{_describe(array)} cannot replace {_describe(self._array)}")
        self._array[...] = array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return int(helper.np_dtype_to_tensor_dtype(self._array.dtype))

    def data_type(self) -> str:
        return type_name(self.element_type())

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


class IOBinding:
    """Inputs are read where they lie at each run. Outputs are copied to any memory given."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Array] = {}
        self._homes: dict[str, Array | None] = {}
        self._outputs: dict[str, Array] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        known = *self._session.get_inputs(), *self._session.get_overridable_initializers()
        if all(x.name != name for x in known):
            raise bad_state(f"the model has no input {name!r}")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._homes[name] = None
        elif element_type is None or shape is None:
            raise bad_value(f"the memory for output {name!r} needs an element_type and a shape")
        else:
            self._homes[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._homes[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        if self._outputs.keys() != self._homes.keys():
            raise bad_state("the outputs have no values until run_with_iobinding is called")
        return list(map(OrtValue, self._outputs.values()))

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._homes, self._outputs = {}, {}

    def synchronize_inputs(self) -> None:
        """The CPU's memory is always up to date."""

    def synchronize_outputs(self) -> None:
        """The CPU's memory is always up to date."""

    def _deliver(self, results: Mapping[str, Array]) -> None:
        outputs = dict(results)
        for name, result in results.items():
            if (home := self._homes[name]) is None:
                continue
            if (home.dtype, home.shape) != (result.dtype, result.shape):
                raise bad_state(
                    f"output {name!r} is {_describe(result)}, but is bound to {_describe(home)}"
                )
            home[...] = result
            outputs[name] = home
        self._outputs = outputs


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise also(TargetError(f"the device must be 'cpu', not {device_type!r}"), RuntimeError)


def _dtype(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type or ONNX's number for it."""
    if isinstance(element_type, int):
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    dtype: np.dtype[Any] = np.dtype(element_type)
    return dtype


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = _dtype(element_type)
    if not (size := math.prod(shape) * dtype.itemsize):
        return np.empty(shape, dtype)
    if not address:
        raise bad_state("a buffer's address cannot be null")
    memory = (ctypes.c_char * size).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def _describe(array: Array) -> str:
    return f"{array.dtype} of shape {array.shape}"
