"""Ops that are defined by other ops, in the standard or in the model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper

from edgekiln.frontends.onnx.source import Block, Opsets, domain_of
from edgekiln.frontends.onnx.topology import live_nodes, nested_nodes
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.ir import InvalidGraph, TensorType, require


def find_schema(node: NodeProto, opsets: Opsets) -> defs.OpSchema | None:
    try:
        return defs.get_schema(node.op_type, opsets[domain_of(node)], domain_of(node))
    except (defs.SchemaError, KeyError, TypeError):  # The last is for a name that is not text.
        return None


def has_body(schema: defs.OpSchema) -> bool:
    return bool(_fixed_versions(schema) or _tailored_versions(schema))


def standard_function(
    schema: defs.OpSchema, call: NodeProto, opset: int, types: Sequence[TensorType | None]
) -> FunctionProto:
    """The standard's definition of `call`, which may depend on its attributes and input types."""
    # Every version of a body means the same, and they differ only in the opset that they speak.
    versions = sorted({*_fixed_versions(schema), *_tailored_versions(schema)})
    version = max((v for v in versions if v <= opset), default=versions[0])
    for attribute in call.attribute:
        refuse_if(
            attribute.name not in schema.attributes, f"unsupported attribute {attribute.name!r}"
        )
        expected: Any = schema.attributes[attribute.name].type
        is_right = attribute.type == expected.value
        require(is_right, f"attribute {attribute.name!r} must be of type {expected.name.lower()}")
    given = {attribute.name for attribute in call.attribute}
    for name, declared in schema.attributes.items():
        require(name in given or not declared.required, f"attribute {name!r} is missing")
    require(schema.min_input <= len(call.input) <= schema.max_input, "wrong number of inputs")
    require(all(call.input[: schema.min_input]), "an input is missing")
    require(schema.min_output <= len(call.output) <= schema.max_output, "wrong number of outputs")

    function = FunctionProto()
    function.ParseFromString(_serialised_body(schema, version, call, types))
    if not function.node:
        raise Unsupported("this form of the operator is not supported")
    if not any(domain_of(entry) == schema.domain for entry in function.opset_import):
        function.opset_import.add(domain=schema.domain, version=version)
    defaults = (declared.default_value for declared in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function


def instantiate(function: FunctionProto, call: NodeProto, used: Collection[str]) -> Block:
    """The body with the call's attributes filled in. It gives those outputs that are `used`."""
    fits = len(call.input) <= len(function.input) and not any(call.output[len(function.output) :])
    require(fits, "it has more inputs or outputs than its definition")
    arguments = {a.name: a for a in (*function.attribute_proto, *call.attribute)}
    inputs = tuple(inner for inner, outer in zip(function.input, call.input, strict=False) if outer)
    pairs = zip(function.output, call.output, strict=False)
    outputs = tuple(inner for inner, outer in pairs if outer and outer in used)
    omitted = set(function.input) - set(inputs)
    body = FunctionProto()
    body.CopyFrom(function)
    # Listed first, so that a graph which arrives as an argument is left as it is.
    for node in list(nested_nodes(body.node)):
        node.input[:] = ["" if name in omitted else name for name in node.input]
        _substitute(node, arguments)
    return Block(inputs, live_nodes(body.node, outputs, inputs), outputs)


def _substitute(node: NodeProto, arguments: Mapping[str, AttributeProto]) -> None:
    for position, attribute in reversed(list(enumerate(node.attribute))):
        if attribute.ref_attr_name in arguments:
            name = attribute.name
            attribute.CopyFrom(arguments[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[position]


def _fixed_versions(schema: defs.OpSchema) -> Iterable[int]:
    return list(schema.function_opset_versions)  # type: ignore[attr-defined]


def _tailored_versions(schema: defs.OpSchema) -> Iterable[int]:
    return list(schema.context_dependent_function_opset_versions)  # type: ignore[attr-defined]


def _serialised_body(
    schema: defs.OpSchema, version: int, call: NodeProto, types: Sequence[TensorType | None]
) -> bytes:
    if version not in _tailored_versions(schema):
        return bytes(schema.get_function_with_opset_version(version))  # type: ignore[attr-defined]
    described = [_type_proto(type).SerializeToString() for type in types]
    try:
        return bytes(
            schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                version, call.SerializeToString(), described
            )
        )
    except Exception as fault:  # The C++ library raises many unrelated types.
        raise InvalidGraph(str(fault)) from None


def _type_proto(type: TensorType | None) -> TypeProto:
    if type is None:
        return TypeProto()
    shape = [dim if isinstance(dim, int) else str(dim) for dim in type.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type.dtype.numpy), shape)
