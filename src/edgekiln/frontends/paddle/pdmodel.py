"""Reading a `.pdmodel` file, the protocol buffer that Paddle 2 writes."""

from collections.abc import Iterable
from typing import Any

from edgekiln.errors import ModelError
from edgekiln.frontends import limits
from edgekiln.frontends.paddle import schema
from edgekiln.frontends.paddle.program import Block, Operator, Program, variables

_DAMAGED = "this is not a PaddlePaddle program, or it is damaged"
_REDUCTIONS = "all", "any", "max", "mean", "min", "prod", "sum"

RENAMED = {
    "arg_max": "argmax",
    "arg_min": "argmin",
    "bicubic_interp_v2": "bicubic_interp",
    "bilinear_interp_v2": "bilinear_interp",
    "brelu": "hardtanh",
    "elementwise_add": "add",
    "elementwise_div": "divide",
    "elementwise_floordiv": "floor_divide",
    "elementwise_max": "maximum",
    "elementwise_min": "minimum",
    "elementwise_mod": "remainder",
    "elementwise_mul": "multiply",
    "elementwise_sub": "subtract",
    "expand": "tile",
    "expand_as_v2": "expand_as",
    "expand_v2": "expand",
    "fill_any_like": "full_like",
    "fill_constant": "full",
    "fill_constant_batch_size_like": "full_batch_size_like",
    "flatten": "flatten2",
    "flatten_contiguous_range": "flatten",
    "grid_sampler": "grid_sample",
    "hard_shrink": "hardshrink",
    "hard_sigmoid": "hardsigmoid",
    "hard_swish": "hardswish",
    "isfinite_v2": "isfinite",
    "isinf_v2": "isinf",
    "isnan_v2": "isnan",
    "linear_interp_v2": "linear_interp",
    "lookup_table_v2": "embedding",
    "matmul_v2": "matmul",
    "mean": "mean_all",
    "nearest_interp_v2": "nearest_interp",
    "one_hot_v2": "one_hot",
    "range": "arange",
    **{f"reduce_{kind}": kind for kind in _REDUCTIONS},
    "reshape2": "reshape",
    "shuffle_channel": "channel_shuffle",
    "size": "numel",
    "squeeze2": "squeeze",
    "sum": "add_n",
    "top_k_v2": "topk",
    "transpose2": "transpose",
    "trilinear_interp_v2": "trilinear_interp",
    "unsqueeze2": "unsqueeze",
    "where_index": "nonzero",
}
"""What Paddle 3 calls the operators whose names have changed."""

# Early operators whose names went to successors that mean something else.
_SUPERSEDED = {"expand_as", "isfinite", "isinf", "isnan", "one_hot"}


def parse(data: bytes) -> Program:
    blocks = schema.decode("Program", data, _DAMAGED).blocks
    if not blocks:
        raise ModelError(_DAMAGED)
    tensors = [x for block in blocks for x in block.variables if x.type.kind == schema.DENSE_TENSOR]
    operators = _block(dict(enumerate(blocks)), 0, depth=0).operators
    return Program(
        main=Block([x for x in operators if x.kind not in ("feed", "fetch")]),
        inputs=_ports(x for x in operators if x.kind == "feed"),
        outputs=[(name, name) for name in _ports(x for x in operators if x.kind == "fetch")],
        stored=sorted({_text(x.name) for x in tensors if x.persistable}),
        declared={_text(x.name): schema.declared(x.type.dense.tensor) for x in tensors},
        is_pir=False,
    )


def _ports(operators: Iterable[Operator]) -> list[str]:
    columns = []
    for operator in operators:
        names = variables(operator.outputs if operator.kind == "feed" else operator.inputs)
        if len(names) != 1 or not isinstance(column := operator.attributes.get("col"), int):
            raise ModelError(_DAMAGED)
        columns.append((column, names[0]))
    return [name for _, name in sorted(columns)]


def _block(unread: dict[int, Any], number: int, depth: int) -> Block:
    """A block belongs to one operator, so that a damaged file cannot form a cycle."""
    limits.check_nesting(depth)
    if number not in unread:
        raise ModelError(_DAMAGED)
    return Block([_operator(x, unread, depth) for x in unread.pop(number).operators])


def _operator(proto: Any, unread: dict[int, Any], depth: int) -> Operator:
    inputs, outputs = _slots(proto.inputs), _slots(proto.outputs)
    attributes, blocks = {}, []
    for attribute in proto.attributes:
        if attribute.name == b"op_callstack":  # Most of the file, and of no use.
            continue
        if not 0 <= attribute.kind < len(schema.ATTRIBUTE_FIELDS):
            raise ModelError(_DAMAGED)
        name, field = _text(attribute.name), schema.ATTRIBUTE_FIELDS[attribute.kind]
        value = _value(getattr(attribute, field))
        if field == "block":
            blocks.append(_block(unread, value, depth + 1))
        elif field.startswith("variable"):  # An attribute that the program computes.
            inputs[name] = (value,) if field == "variable" else tuple(value)
        else:
            attributes[name] = value
    spelling = _text(proto.kind)
    kind = f"{spelling}_v1" if spelling in _SUPERSEDED else RENAMED.get(spelling, spelling)
    # Operators have no names, so each goes by that of its main result.
    main = outputs.get("Out") or outputs.get("Y") or variables(outputs) or [spelling]
    return Operator(main[0], kind, spelling, inputs, outputs, attributes, blocks)


def _slots(protos: Iterable[Any]) -> dict[str | int, tuple[str, ...]]:
    return {_text(x.name): tuple(map(_text, x.variables)) for x in protos if x.variables}


def _value(stored: Any) -> Any:
    if isinstance(stored, bytes):
        return _text(stored)
    if isinstance(stored, int | float):
        return stored
    if hasattr(stored, "kind"):  # A complex scalar has no field here, and no converter takes None.
        field = schema.SCALAR_FIELDS.get(stored.kind)
        return getattr(stored, field) if field else None
    return list(map(_value, stored))


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
