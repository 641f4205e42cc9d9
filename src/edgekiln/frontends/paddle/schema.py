"""The protocol buffers in `.pdmodel` and `.pdiparams` files, as far as inference needs them."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from edgekiln.errors import ModelError
from edgekiln.frontends.paddle.program import ELEMENT_TYPES, Declared

# Each field's number and type, with a star if it repeats. Text is read as bytes, since damaged
# text would come as those anyway, and enumerations as integers, since unknown ones would be lost.
_MESSAGES = {
    "Program": {"blocks": (1, "Block*")},
    "Block": {"variables": (3, "Variable*"), "operators": (4, "Operator*")},
    "Variable": {"name": (1, "bytes"), "type": (2, "Type"), "persistable": (3, "bool")},
    "Type": {"kind": (1, "int32"), "dense": (3, "Dense")},
    "Dense": {"tensor": (1, "Tensor")},
    "Tensor": {"element_type": (1, "int32"), "shape": (2, "int64*")},
    "Operator": {
        "inputs": (1, "Slot*"),
        "outputs": (2, "Slot*"),
        "kind": (3, "bytes"),
        "attributes": (4, "Attribute*"),
    },
    "Slot": {"name": (1, "bytes"), "variables": (2, "bytes*")},
    "Attribute": {
        "name": (1, "bytes"),
        "kind": (2, "int32"),
        "int": (3, "int32"),
        "float": (4, "float"),
        "string": (5, "bytes"),
        "ints": (6, "int32*"),
        "floats": (7, "float*"),
        "strings": (8, "bytes*"),
        "bool": (10, "bool"),
        "bools": (11, "bool*"),
        "block": (12, "int32"),
        "long": (13, "int64"),
        "blocks": (14, "int32*"),
        "longs": (15, "int64*"),
        "doubles": (16, "double*"),
        "variable": (17, "bytes"),
        "variables": (18, "bytes*"),
        "double": (19, "double"),
        "scalar": (20, "Scalar"),
        "scalars": (21, "Scalar*"),
    },
    "Scalar": {
        "kind": (1, "int32"),
        "bool": (2, "bool"),
        "long": (3, "int64"),
        "double": (4, "double"),
    },
}

ATTRIBUTE_FIELDS = (
    *("int", "float", "string", "ints", "floats", "strings", "bool", "bools", "block", "long"),
    *("blocks", "longs", "doubles", "variable", "variables", "double", "scalar", "scalars"),
)
"""Where an attribute of each kind keeps its value."""
SCALAR_FIELDS = {1: "bool", 2: "long", 3: "double"}
DENSE_TENSOR = 7


def decode(message: str, data: bytes, problem: str) -> Any:
    try:
        return _class(message).FromString(data)
    except DecodeError:
        raise ModelError(problem) from None


def declared(tensor: Any) -> Declared:
    number = tensor.element_type
    return Declared(ELEMENT_TYPES.get(number, f"element type {number}"), tuple(tensor.shape))


@cache
def _class(message: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(message))


@cache
def _pool() -> Any:
    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, (number, type) in fields.items():
            label = Field.LABEL_REPEATED if type.endswith("*") else Field.LABEL_OPTIONAL
            field = described.field.add(name=name, number=number, label=label)
            if (type := type.removesuffix("*")) in _MESSAGES:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".{type}"
            else:
                field.type = getattr(Field, f"TYPE_{type.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
