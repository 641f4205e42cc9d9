"""Finds which of a subgraph's operators compile, and why the others must stay with LiteRT."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from edgekiln.dtypes import Array
from edgekiln.errors import UnsupportedError
from edgekiln.export.delegate.options import is_comparable
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tflite import storage
from edgekiln.frontends.tflite.converters import find_converter
from edgekiln.frontends.tflite.importer import Importer, Source
from edgekiln.frontends.tflite.parsing import Entry, Operator, Subgraph, TensorInfo

Sizes: TypeAlias = dict[TensorInfo, tuple[int, ...]]

_CALLS = {"IF", "WHILE", "STABLEHLO_COMPOSITE"}
_SIZED_BY_DATA = {"UNIQUE", "WHERE", "SKIP_GRAM"}
_BAD_OPERAND = "an operand is not supported"
_VARYING_RESULT = "the size of its result depends on the data"
_VARYING_OPERAND = "the size of an operand is known only at run time"


class Survey(NamedTuple):
    left: dict[Operator, str]
    """The operators that stay with LiteRT, each with the reason."""
    given: Sizes
    """Of the subgraph's inputs, and of the results of those operators, where it is certain."""
    shapes: Sizes
    """Of every tensor that the other operators use."""
    constants: dict[TensorInfo, Array]
    """The results that are known now, such as shapes and the weights behind a DEQUANTIZE."""


def survey(subgraph: Subgraph, inputs: Sizes) -> Survey:
    """A refusal hides what follows it, so the rest is converted again until none is new."""
    left = {x: reason for x in subgraph.operators if (reason := _obstacle(x))}
    while True:
        given = _follow_shapes(subgraph, inputs, left)
        taken = tuple(x for x in subgraph.operators if x not in left)
        read = {x for operator in taken for x in operands(operator)}
        ports = [x for x in given if x in read]
        importer = Importer(Source((), entry(subgraph, taken, ports, ())))
        with suppress(UnsupportedError):
            importer.run({name: given[x] for name, x in importer.source.entry.inputs})
        if not (refused := _refused(taken, importer)):
            break
        left |= refused
    values = importer.values.items()
    constants = {x: y.constant for x, y in values if y.constant is not None and not x.is_constant}
    return Survey(left, given, {x: y.type.static_shape for x, y in values}, constants)


def entry(
    subgraph: Subgraph,
    operators: Sequence[Operator],
    inputs: Sequence[TensorInfo],
    outputs: Sequence[TensorInfo],
) -> Entry:
    """Some operators as a model of their own. Tensors may share names, so ports go by position."""
    piece = replace(subgraph, inputs=(*inputs,), outputs=(*outputs,), operators=(*operators,))
    return Entry(
        piece,
        [(f"input {i}", x) for i, x in enumerate(inputs)],
        [(f"output {i}", x) for i, x in enumerate(outputs)],
    )


def operands(operator: Operator) -> list[TensorInfo]:
    """Those that are not stored in the file."""
    return [x for x in operator.inputs if x and not x.is_constant]


def _obstacle(operator: Operator) -> str | None:
    try:
        find_converter(operator)
        # A delegate cannot see which tensors a subgraph takes and returns, so a changed one would
        # pass for the same.
        refuse_if(operator.kind in _CALLS, "it calls other subgraphs, which are compiled apart")
        refuse_if(not is_comparable(operator), "a delegate cannot see its options")
        for info in (*filter(None, operator.inputs), *operator.outputs):
            # Compiled code starts every run afresh, but LiteRT's callers expect state to last.
            refuse_if(info.is_variable, "it keeps state from one run to the next")
            storage.dtype_of(info)
    except Unsupported as reason:
        return str(reason)
    return None


def _follow_shapes(subgraph: Subgraph, inputs: Sizes, left: dict[Operator, str]) -> Sizes:
    """What LiteRT hands over. An operator that reads anything else of LiteRT's joins `left`."""
    given, uncertain = dict(inputs), set(subgraph.inputs) - inputs.keys()
    is_as_stored = all(shape == x.shape for x, shape in inputs.items())
    for operator in subgraph.operators:
        if not uncertain.isdisjoint(operator.inputs):
            left.setdefault(operator, _VARYING_OPERAND)
            uncertain.update(operator.outputs)
        elif operator in left:
            may_vary = left[operator] == _VARYING_RESULT or _may_be_sized_by_data(operator)
            # A variable's handle has no size to pass on.
            for result in (x for x in operator.outputs if x.element_type != "resource"):
                if may_vary or not _is_declared(result, operator, is_as_stored):
                    uncertain.add(result)
                else:
                    given[result] = result.shape
    return given


def _may_be_sized_by_data(operator: Operator) -> bool:
    """Older converters do not mark such sizes as open. Any plain integer operand could be one."""
    integers = (x for x in operands(operator) if x.element_type in ("int32", "int64"))
    has_sizes = operator.kind not in _CALLS and any(len(x.shape) <= 1 for x in integers)
    return has_sizes or operator.kind in _SIZED_BY_DATA


def _is_declared(result: TensorInfo, operator: Operator, is_as_stored: bool) -> bool:
    """An empty shape may mean an unknown one. An open batch is right if no input is resized."""
    has_batch = not operator.is_custom and any(0 in x.open_axes for x in operands(operator))
    return bool(result.shape) and result.open_axes <= ({0} if has_batch and is_as_stored else set())


def _refused(taken: Sequence[Operator], importer: Importer) -> Mapping[Operator, str]:
    reasons = {(name, kind): reason for name, kind, reason in importer.draft.refusals}
    values, refused = importer.values, {}
    missing = {x for operator in taken for x in operator.outputs if x not in values}
    for operator in taken:
        if missing.isdisjoint(operator.outputs):
            if not all(isinstance(dim, int) for x in operator.outputs for dim in values[x].shape):
                refused[operator] = _VARYING_RESULT
        elif missing.isdisjoint(operator.inputs):  # The fault is not an earlier operator's.
            refused[operator] = reasons.get((operator.name, operator.kind), _BAD_OPERAND)
    return refused
