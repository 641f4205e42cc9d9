"""A loaded Paddle model: its interface now, and its graph once the inputs' shapes are chosen."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from edgekiln.dtypes import Array
from edgekiln.errors import InputError, ModelError
from edgekiln.frontends.importing import Draft
from edgekiln.frontends.model import DeclaredInput
from edgekiln.frontends.paddle import pdmodel, pir, weights
from edgekiln.frontends.paddle.converters import CONVERTERS
from edgekiln.frontends.paddle.program import DTYPES, Program
from edgekiln.frontends.paddle.scope import Scope
from edgekiln.frontends.refusal import refuse_if
from edgekiln.ir import Graph, Quantization, Shape, TensorType


@dataclass(frozen=True)
class PaddleModel:
    inputs: tuple[DeclaredInput, ...]
    output_names: tuple[str, ...]
    _program: Program = field(repr=False)
    _arrays: Mapping[str, Array] = field(repr=False)
    external_files: tuple[str, ...] = ()
    output_quantizations: Mapping[str, Quantization] = field(default_factory=dict)

    def to_graph(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array] | None = None
    ) -> Graph:
        if missing := [x.name for x in self.inputs if x.name not in shapes]:
            raise InputError(f"no shape is given for the input {missing[0]!r}")
        return _convert(self._program, self._arrays, shapes, values or {})


def load(data: bytes, parameters: bytes | None) -> PaddleModel:
    """Read a `.pdmodel` or a `.json` file, and the `.pdiparams` file beside it."""
    program = parse(data)
    arrays = weights.read(parameters, program)
    declared = {name: program.declared[name] for name in program.inputs}
    is_typed = all(x.element_type in DTYPES for x in declared.values())
    if not (is_typed and all(operator.kind in CONVERTERS for operator in program.main.operators)):
        # This refuses, and also lists whatever else the shapes that are fixed can reveal.
        shapes = {name: x.shape for name, x in declared.items() if None not in x.open_shape}
        _convert(program, arrays, shapes, {})
    inputs = (DeclaredInput(n, DTYPES[x.element_type], x.open_shape) for n, x in declared.items())
    return PaddleModel(tuple(inputs), tuple(dict(program.outputs)), program, arrays)


def parse(data: bytes) -> Program:
    is_json = re.match(rb'\s*[{[]\s*["{\]}]', data)
    program = pir.parse(data) if is_json else pdmodel.parse(data)
    if not program.outputs:
        raise ModelError("the model has no outputs")
    if len(set(program.inputs)) < len(program.inputs):
        raise ModelError("two of the model's inputs have the same name")
    if undeclared := [name for name in program.inputs if name not in program.declared]:
        raise ModelError(f"the input {undeclared[0]!r} is not declared as a tensor")
    return program


def _convert(
    program: Program,
    arrays: Mapping[str, Array],
    shapes: Mapping[str, Shape],
    values: Mapping[str, Array],
) -> Graph:
    """An input that has no shape is unknown, like a refused node's results."""
    draft = Draft()
    scope = Scope(draft, program, arrays)
    for name in program.inputs:
        scope.forget([name])
        with draft.blaming(name, "input"):
            element_type = program.declared[name].element_type
            refuse_if(element_type not in DTYPES, f"{element_type} is not supported")
            if name in shapes:
                type = TensorType(DTYPES[element_type], tuple(shapes[name]))
                scope.define(name, draft.input(name, type, values.get(name)))
    scope.run(program.main)
    for name, variable in program.outputs:
        with draft.blaming(name, "output"):
            draft.output(name, scope.tensor(variable))
    return draft.graph()
