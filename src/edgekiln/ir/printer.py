"""Writing a graph as text, which `parser` reads back.

    symbol h in 8..64
    graph(%x: f32[2, h], %"any name": i8[4] quant(scales=(0.5,), zero_points=(3,))) {
      %w = constant(f32[2, 1]{1.0, -inf})
      %0 = map(%x, %w, function="add") : f32[2, h] layout(1, 0) from("Add_0")
      %a, %a'1 = split(%0, axis=0, sizes=(1, 1)) : f32[1, h], f32[1, h]
      return %a, %a'1 as "b"
    }

An op's attributes are its dataclass fields, left out at their defaults. `%0` has no name, and
`%a'1` is a second value named "a". A symbol whose name cannot stand in an expression is declared
under an alias: `symbol s0 in 1..8 as "batch size"`.
"""

import hashlib
import json
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import MISSING, fields
from itertools import count
from typing import Any

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.ir.graph import Constant, Graph, Node, Value
from edgekiln.ir.types import TensorType
from edgekiln.symbolic import Dim, Expr, Symbol, substitute, symbols_of

INLINE_LIMIT = 16
"""The most elements that an array prints when there is a store to hold it."""

WORD = r"[A-Za-z_][A-Za-z0-9_]*"
LITERALS = {"true": True, "false": False, "none": None}
RESERVED = {"graph", "inf", "min", "nan", *LITERALS, *DType.__members__, *keyword.kwlist}


def to_text(graph: Graph, store: MutableMapping[str, Array] | None = None) -> str:
    """The graph's text. Large arrays go into `store`, if given, under a digest of their content."""
    printer = _Printer(store)
    body = printer.graph(graph, "")
    return "\n".join([*printer.declarations(), body, ""])


class _Scope(dict[Value, str]):
    """A distinct label for each value of one graph, chosen when it is first mentioned."""

    def __init__(self) -> None:
        self.taken: Counter[str] = Counter()

    def __missing__(self, value: Value) -> str:
        name, earlier = value.name, self.taken[value.name]
        self.taken[name] += 1
        label = name if re.fullmatch(WORD, name) else json.dumps(name)
        if earlier:
            label += f"'{earlier}"
        self[value] = f"%{label if name else earlier}"
        return self[value]


class _Printer:
    def __init__(self, store: MutableMapping[str, Array] | None) -> None:
        self.store = store
        self.symbols: dict[str, Symbol] = {}
        self.spellings: dict[Symbol, Dim] = {}

    def declarations(self) -> Iterator[str]:
        for word, symbol in sorted(self.symbols.items()):
            yield f"symbol {word} in {symbol.lo}..{symbol.hi}{_renamed(word, symbol.name)}"

    def graph(self, graph: Graph, indent: str) -> str:
        scope, inner = _Scope(), indent + "  "
        inputs = ", ".join(f"{scope[value]}: {self.type(value.type)}" for value in graph.inputs)
        lines = [inner + self.node(node, scope, inner) for node in graph.nodes]
        outputs = ", ".join(scope[v] + _renamed(v.name, name) for name, v in graph.outputs.items())
        lines.append(f"{inner}return {outputs}".rstrip())
        return "\n".join([f"graph({inputs}) {{", *lines, indent + "}"])

    def node(self, node: Node, scope: _Scope, indent: str) -> str:
        op, types = node.op, [value.type for value in node.results]
        arguments = [scope[value] for value in node.inputs]
        if isinstance(op, Constant):
            arguments.append(self.array(op.data))
            if types == [op.infer()]:  # The literal says it all.
                types = []
        else:
            arguments += self.attributes(op, indent)
        text = f"{op.mnemonic}({', '.join(arguments)})"
        if node.results:
            text = f"{', '.join(scope[value] for value in node.results)} = {text}"
        if types:
            text += f" : {', '.join(map(self.type, types))}"
        if node.origins:
            text += f" from({self.listed(node.origins)})"
        return text

    def attributes(self, record: Any, indent: str = "") -> Iterator[str]:
        for field in fields(record):
            text = self.attribute(getattr(record, field.name), indent)
            # Spellings are compared because -0.0 == 0.0.
            if field.default is MISSING or text != self.attribute(field.default, indent):
                yield f"{field.name}={text}"

    def attribute(self, item: object, indent: str) -> str:
        match item:
            case None | bool():
                return str(item).lower()
            case np.generic():
                return self.attribute(item.item(), indent)
            case int() | float() | DType():
                return str(item)
            case Expr():
                return self.dim(item)
            case str():
                return json.dumps(item)
            case tuple():
                return f"({self.listed(item, indent)}{',' * (len(item) == 1)})"
            case np.ndarray():
                return self.array(item)
            case Graph():
                return self.graph(item, indent)
        raise TypeError(f"an attribute of type {type(item).__name__} has no text form")

    def listed(self, items: Iterable[object], indent: str = "") -> str:
        return ", ".join(self.attribute(item, indent) for item in items)

    def type(self, type: TensorType) -> str:
        text = f"{type.dtype}[{self.listed(type.shape)}]"
        if type.quantization:
            text += f" quant({', '.join(self.attributes(type.quantization))})"
        if type.layout is not None:
            text += f" layout({self.listed(type.layout)})"
        return text

    def array(self, array: Array) -> str:
        dtype = DType.of(array)
        type = self.type(TensorType(dtype, array.shape))
        is_symbolic = array.dtype == object and symbols_of(array.flat)
        if self.store is not None and array.size > INLINE_LIMIT and not is_symbolic:
            array = np.asarray(array, dtype.numpy)
            digest = hashlib.sha256(type.encode() + array.tobytes()).hexdigest()[:12]
            self.store[digest] = array
            return f"{type}@{digest}"
        elements = ", ".join(map(_float, array.flat)) if dtype.is_float else self.listed(array.flat)
        return f"{type}{{{elements}}}"

    def dim(self, dim: Expr) -> str:
        for symbol in sorted(dim.symbols, key=repr):
            if symbol not in self.spellings:
                word = next(word for word in _words_for(symbol) if word not in self.symbols)
                self.symbols[word] = symbol
                self.spellings[symbol] = Symbol(word, *symbol.bounds).dim
        aliases = {s: self.spellings[s] for s in dim.symbols if self.spellings[s] != s.dim}
        return str(substitute(dim, aliases))


def _words_for(symbol: Symbol) -> Iterator[str]:
    if re.fullmatch(WORD, symbol.name) and symbol.name not in RESERVED:
        yield symbol.name
    yield from (f"s{n}" for n in count())


def _renamed(implied: str, name: str) -> str:
    return "" if name == implied else f" as {json.dumps(name)}"


def _float(x: np.floating[Any]) -> str:
    """The shortest spelling, unless rounding twice, through a double, would misread it."""
    text = str(x)
    return text if type(x)(float(text)) == x else str(float(x))
