"""The IR has no complex type, so each complex tensor becomes a real and an imaginary one."""

from dataclasses import replace

from edgekiln.frontends.tflite.parsing import Operator, Subgraph, TensorInfo

_MOVEMENT = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE"}
"""These treat both parts of their first input alike."""
_READERS = {"REAL", "IMAG", "COMPLEX_ABS"}


def split_complex(subgraph: Subgraph) -> list[Operator]:
    """The subgraph's operators, on the parts of whatever comes from a Fourier transform.

    Any other use of a complex tensor stays as it is, and is refused.
    """
    parts: dict[TensorInfo | None, list[TensorInfo]] = {}

    def split(info: TensorInfo) -> list[TensorInfo]:
        real = replace(info, element_type="float32")
        parts[info] = [replace(real, name=f"{info.name}.{part}") for part in ("real", "imag")]
        return parts[info]

    operators = []
    for operator in subgraph.operators:
        kind = "" if operator.is_custom else operator.kind
        given = parts.get(operator.inputs[0]) if operator.inputs else None
        is_complex = [info.element_type for info in operator.outputs] == ["complex64"]
        if kind == "RFFT2D" and is_complex:
            operators.append(replace(operator, outputs=tuple(split(operator.outputs[0]))))
        elif kind in _MOVEMENT and given and is_complex:
            for old, new in zip(given, split(operator.outputs[0]), strict=True):
                inputs = (old, *operator.inputs[1:])
                operators.append(replace(operator, inputs=inputs, outputs=(new,)))
        elif kind in _READERS and given:
            operators.append(replace(operator, inputs=(*given, *operator.inputs[1:])))
        else:
            operators.append(operator)
    return operators
