"""The model's inputs and outputs, with the names and types that OpenVINO gives them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgekiln.dtypes import DType
from edgekiln.errors import InputError, ModelError
from edgekiln.frontends import limits
from edgekiln.frontends.model import DeclaredInput
from edgekiln.frontends.openvino import storage
from edgekiln.frontends.openvino.attributes import integer
from edgekiln.frontends.openvino.parsing import Layer, Network, Output, reading
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.ir import Shape, require
from edgekiln.symbolic import lower, upper


class Bounds(NamedTuple):
    """Of a dimension."""

    least: int
    most: int | None

    def __str__(self) -> str:
        return f"{self.least}..{'' if self.most is None else self.most}"

    @property
    def stated(self) -> int | str | None:
        if self.least == self.most:
            return self.least
        return None if self == (0, None) else str(self)


class Stated(NamedTuple):
    """What the file says of a port, even one whose type cannot be compiled."""

    element_type: str | None
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class Interface:
    inputs: dict[str, Layer]
    outputs: dict[str, Output]
    is_legacy: bool
    """Whether it is of IR version 10, whose ports have fewer types and more names."""

    def input_dtype(self, name: str) -> DType:
        with reading(f"input {name!r}"):
            dtype = storage.element_type(self.inputs[name].attributes.text("element_type"))
        return dtype if not (self.is_legacy and dtype == DType.f16) else DType.f32

    def output_dtype(self, name: str, computed: DType) -> DType:
        if self.is_legacy:
            return DType.i32 if computed.is_integer and computed.size >= 4 else DType.f32
        precision = self.outputs[name].port.precision
        refuse_if(precision == "BF16", "the element type 'bf16' is not supported")
        return DType.f16 if precision == "FP16" else computed

    def declared(self, name: str) -> DeclaredInput:
        """Bounded dimensions are open, and the shape that the file suggests is the largest."""
        if (bounds := self.bounds(name)) is None:
            return DeclaredInput(name, self.input_dtype(name), None)
        shape = tuple(least if least == most else None for least, most in bounds)
        largest = tuple(most for _, most in bounds if most is not None)
        default = largest if len(largest) == len(shape) else None
        return DeclaredInput(name, self.input_dtype(name), shape, default)

    def stated_input(self, name: str) -> Stated:
        try:
            element_type = self.input_dtype(name).value
        except Unsupported:
            element_type = self.inputs[name].attributes.text("element_type")
        bounds = self.bounds(name)
        return Stated(element_type, None if bounds is None else [x.stated for x in bounds])

    def stated_output(self, name: str) -> Stated:
        """The file does not tell a scalar from a tensor of open rank."""
        port = self.outputs[name].port
        try:
            element_type = self.output_dtype(name, storage.element_type(port.precision)).value
        except Unsupported:
            element_type = port.precision.lower()
        return Stated(element_type or None, [None if x < 0 else x for x in port.dims] or None)

    def bounds(self, name: str) -> list[Bounds] | None:
        """None if even the rank is open."""
        with reading(f"input {name!r}"):
            dims = self.inputs[name].attributes.words("shape")
            require(len(dims) <= limits.MOST_RANK, f"it has over {limits.MOST_RANK} axes")
            return None if dims == ["..."] else list(map(_bounds, dims))

    def check_shape(self, name: str, shape: Shape) -> None:
        """A range need only meet the bounds, since one compile may serve a family of sizes."""
        for axis, (dim, bounds) in enumerate(zip(shape, self.bounds(name) or (), strict=False)):
            if upper(dim) < bounds.least or (bounds.most is not None and lower(dim) > bounds.most):
                problem = f"must have a size in {bounds}, not {lower(dim)}"
                raise InputError(f"axis {axis} of input {name!r} {problem}")


def interface_of(network: Network, version: int) -> Interface:
    is_legacy = version == 10

    def name(output: Output, own: Sequence[str] = ()) -> str:
        """Of a tensor's names, OpenVINO reports the first in order."""
        layer = output.layer
        by_layer = layer.name + f".{output.position}" * (len(layer.ports) > 1)
        names = [*(own or output.port.names), *[by_layer] * is_legacy]
        return min(names, default=by_layer)

    inputs = [(name(Output(layer, 0)), layer) for layer in network.of_kind("Parameter")]
    results = ((layer.sources[0], layer.output_names) for layer in network.of_kind("Result"))
    outputs = {(name(output, own), output): None for output, own in results}
    interface = Interface(dict(inputs), dict(list(outputs)), is_legacy)
    if not outputs:
        raise ModelError("the model has no outputs")
    if len(interface.inputs) < len(inputs) or len(interface.outputs) < len(outputs):
        raise ModelError("two of the model's inputs or outputs have the same name")
    if "" in (*interface.inputs, *interface.outputs):
        raise ModelError("one of the model's inputs or outputs has no name")
    return interface


def _bounds(text: str) -> Bounds:
    """Of "3", "?", "-1", "1..8", "..8" or "1.."."""
    if text in ("?", "-1"):
        return Bounds(0, None)
    least, most = match.groups() if (match := re.fullmatch(r"(.*)\.\.(.*)", text)) else (text, text)
    require(least or most, "its shape lacks a dimension")
    bounds = Bounds(integer(least or "0"), None if most in ("", "-1") else integer(most))
    is_rising = bounds.most is None or bounds.least <= bounds.most
    require(bounds.least >= 0 and is_rising, f"its shape has the dimension {text}")
    return bounds
