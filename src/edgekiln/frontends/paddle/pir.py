"""Reading the `.json` file that Paddle 3 writes, which holds its intermediate representation, PIR.

Its values are numbered, and may be vectors of tensors. Here each stands for a tuple of variables.
"""

import json
from collections.abc import Sequence
from typing import Any

from edgekiln.errors import ModelError
from edgekiln.frontends import limits
from edgekiln.frontends.paddle.program import Block, Declared, Operator, Program, Slots

_ELEMENT_TYPES = {
    "bool": "bool",
    "bf16": "bfloat16",
    "ui8": "uint8",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}
_DIALECTS = {"0": "builtin.", "1": "", "pd_op": "", "2": "cf."}
# An operator whose name ends in an underscore overwrites its first operand, but for these.
_OVERWRITTEN = {"batch_norm_": None, "assign_out_": 1}


def parse(data: bytes) -> Program:
    try:
        file = json.loads(data)
    except (ValueError, RecursionError) as fault:
        raise ModelError(f"this JSON file is damaged: {fault}") from None
    try:
        if file["base_code"]["magic"] != "pir":
            raise KeyError("pir")
        (region,) = file["program"]["regions"]
        return _Reader().program(region)
    except (LookupError, TypeError, ValueError, RecursionError) as fault:
        detail = f"it lacks {fault}" if isinstance(fault, KeyError) else fault
        raise ModelError(
            f"this is not a PaddlePaddle program, or it is damaged: {detail}"
        ) from None


class _Reader:
    """Any structure other than the expected one raises what `parse` catches."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[str, ...]] = {0: ()}  # 0 is an operand that is left out.
        self._declared: dict[str, Declared] = {}
        self._stored: list[str] = []
        self._inputs: list[str] = []
        self._outputs: list[tuple[int, str, str]] = []

    def program(self, region: Any) -> Program:
        main = self._block(region, depth=0)
        outputs = [(name, variable) for _, name, variable in sorted(self._outputs)]
        stored = sorted(set(self._stored))
        return Program(main, self._inputs, outputs, stored, self._declared, is_pir=True)

    def _block(self, region: Any, depth: int) -> Block:
        limits.check_nesting(depth)
        (block,) = region["blocks"]
        parameters = [
            x for value in block["args"] for x in self._define(value["#"], value, "argument")
        ]
        operators = [x for entry in block["ops"] if (x := self._operator(entry, depth))]
        if not operators or operators[-1].kind != "cf.yield":
            return Block(operators, (), parameters)
        results = [variable for (variable,) in operators.pop().inputs.values()]
        return Block(operators, results, parameters)

    def _operator(self, entry: Any, depth: int) -> Operator | None:
        """None for one that only names or regroups values."""
        if entry["#"] == "p":
            self._stored.append(name := _text(entry["A"][3]))
            self._name(entry["O"], name)
            return None
        dialect, _, bare = _text(entry["#"]).partition(".")
        spelling = _DIALECTS.get(dialect, f"{dialect}.") + bare
        attributes = {_text(x["N"]): _attribute(x["AT"]) for x in entry["A"]}
        operands, results = [self._values[x["%"]] for x in entry["I"]], entry["O"]
        if self._is_bookkeeping(spelling, attributes, operands, results):
            return None
        blocks = [self._block(region, depth + 1) for region in entry.get("regions", ())]
        kind = spelling.removesuffix("_")
        stem = _text(attributes.pop("struct_name", "")) + kind
        outputs = [self._define(result["%"], result, stem) for result in results]
        name = next((variable for slot in outputs for variable in slot), kind)
        if kind != spelling and (position := _OVERWRITTEN.get(spelling, 0)) is not None:
            outputs[0] = self._values[results[0]["%"]] = operands[position]
        return Operator(name, kind, spelling, _slots(operands), _slots(outputs), attributes, blocks)

    def _is_bookkeeping(
        self, kind: str, attributes: Any, operands: Sequence[tuple[str, ...]], results: Any
    ) -> bool:
        """If so, this takes note of what it says."""
        match kind:
            case "data" | "feed":
                self._name(results[0], name := _text(attributes["name"]))
                self._inputs.append(name)
            case "fetch":
                ((variable,),) = operands
                self._outputs.append((attributes["col"], _text(attributes["name"]), variable))
            case "builtin.combine":
                self._values[results[0]["%"]] = tuple(variable for (variable,) in operands)
            case "builtin.split":
                for result, variable in zip(results, operands[0], strict=True):
                    self._values[result["%"]] = (variable,)
            case "builtin.slice":
                self._values[results[0]["%"]] = (operands[0][attributes["index"]],)
            case "builtin.shadow_output":
                pass
            case _:
                return False
        return True

    def _name(self, value: Any, name: str) -> None:
        self._values[value["%"]] = (name,)
        self._declared[name] = _declared(value["TT"])

    def _define(self, number: int, value: Any, stem: str) -> tuple[str, ...]:
        name, type = f"{stem}.{number}", value["TT"]
        if number == 0 or type["#"] == "NULL":
            types = {}
        elif type["#"] == "0.t_vec":
            types = {f"{name}.{i}": part for i, part in enumerate(type["D"])}
        else:
            types = {name: type}
        self._declared |= {x: _declared(t) for x, t in types.items() if t["#"] == "0.t_dtensor"}
        self._values[number] = tuple(types)
        return tuple(types)


def _slots(values: Sequence[tuple[str, ...]]) -> Slots:
    return {position: value for position, value in enumerate(values) if value}


def _declared(type: Any) -> Declared:
    element, shape, *_ = type["D"]
    if not all(isinstance(dim, int) for dim in shape):
        raise TypeError(f"a tensor has the shape {shape}")
    name = _text(element["#"]).partition(".t_")[2]
    return Declared(_ELEMENT_TYPES.get(name, name), tuple(shape))


def _attribute(entry: Any) -> object:
    if "VD" in entry:  # JSON has no infinities.
        return float(entry["VD"])
    match entry["#"]:
        case "0.a_array":
            return list(map(_attribute, entry["D"]))
        case "1.a_scalar":  # Its type, and then its value.
            return entry["D"][1]
    return entry.get("D")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} stands where a name should")
    return value
