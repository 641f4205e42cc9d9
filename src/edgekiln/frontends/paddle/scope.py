"""Converting a block's operators in turn, while keeping track of what each variable holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from edgekiln.dtypes import Array
from edgekiln.errors import Refusal
from edgekiln.frontends.closure import Closure
from edgekiln.frontends.importing import Draft, Unknown
from edgekiln.frontends.paddle.converters import CONVERTERS
from edgekiln.frontends.paddle.node import Node
from edgekiln.frontends.paddle.program import Block, Operator, Program, variables
from edgekiln.frontends.refusal import Unsupported, refuse_if
from edgekiln.frontends.tensor import Tensor, constant
from edgekiln.ir import require

_NOT_SUPPORTED = "this operator is not supported"


class Scope:
    """The variables of the main graph or, with `outer`, of a branch or a loop's body."""

    def __init__(
        self,
        draft: Draft,
        program: Program,
        arrays: Mapping[str, Array],
        outer: tuple[Scope, Closure] | None = None,
    ) -> None:
        self.program, self._draft, self._arrays, self._outer = program, draft, arrays, outer
        self.builder = outer[1].builder if outer else draft.builder
        self._tensors: dict[str, Tensor | None] = {}
        self._omitted: dict[str, Operator] = {}
        """Results that only training needs, and whose they are."""
        self._named: set[str] = set()

    def inside(self, closure: Closure | None) -> Scope:
        """Without a closure, a block is part of this graph."""
        if closure is None:
            return self
        return Scope(self._draft, self.program, self._arrays, (self, closure))

    def has(self, variable: str) -> bool:
        is_here = variable in self._tensors or variable in self._arrays
        return is_here or (self._outer is not None and self._outer[0].has(variable))

    def tensor(self, variable: str) -> Tensor:
        if variable not in self._tensors:
            self._tensors[variable] = self._first_read(variable)
        if (found := self._tensors[variable]) is None:
            raise Unknown
        return found

    def define(self, variable: str, tensor: Tensor) -> None:
        # A value's name identifies it, so only a variable's first value takes the variable's.
        if not (self._outer or tensor.value.name or variable in self._named):
            tensor.value.name = variable
        self._named.add(variable)
        self._tensors[variable] = tensor

    def forget(self, variables: Iterable[str]) -> None:
        self._tensors.update(dict.fromkeys(variables))

    def run(self, block: Block) -> None:
        for operator in block.operators:
            with self._draft.blaming(operator.name, operator.spelling, self.builder):
                try:
                    self._convert(operator)
                except (Unsupported, Unknown):
                    self._give_up(operator)
                    raise

    def _first_read(self, variable: str) -> Tensor:
        if maker := self._omitted.get(variable):
            raise Unsupported(f"it reads {variable!r}, which {maker.spelling} gives for training")
        if self._outer:
            scope, closure = self._outer
            outer = scope.tensor(variable)
            inner = closure.capture(outer)
            self._draft.captures[inner.value] = outer.value
            return inner
        require(variable in self._arrays, f"nothing computes {variable!r} before it is read")
        self.define(variable, stored := constant(self.builder, self._arrays[variable]))
        return stored

    def _give_up(self, operator: Operator) -> None:
        whole = Block([operator])
        self.forget(x for x in whole.written() if x not in self._arrays)
        nested = (x for x in whole.walk() if x is not operator and x.kind not in CONVERTERS)
        self._draft.refusals += (Refusal(x.name, x.spelling, _NOT_SUPPORTED) for x in nested)

    def _convert(self, operator: Operator) -> None:
        self._draft.count_node()
        refuse_if(operator.kind not in CONVERTERS, _NOT_SUPPORTED)
        convert, inputs, outputs = CONVERTERS[operator.kind]
        node = Node(operator, inputs, self)
        converted = convert(node)
        node.refuse_what_is_unread()
        results = [converted] if isinstance(converted, Tensor) else converted
        slots: Sequence[str | int] = range(len(results)) if self.program.is_pir else outputs
        for slot, result in zip(slots, results, strict=False):
            if result is not None and slot in operator.outputs:
                tensors = [result] if isinstance(result, Tensor) else result
                self._define_all(operator.outputs[slot], tensors)
        if not operator.blocks:
            self._omitted |= {x: operator for x in variables(operator.outputs) if not self.has(x)}

    def _define_all(self, names: Sequence[str], tensors: Sequence[Tensor]) -> None:
        require(len(names) == len(tensors), f"it gives {len(tensors)} results, not {len(names)}")
        for name, tensor in zip(names, tensors, strict=True):
            declared = self.program.declared.get(name)
            if declared and declared.shape == (1,) and not tensor.rank:
                tensor = tensor.reshape(1)  # Paddle had no scalars before version 2.5.
            if declared and self.program.is_pir:  # The older format's claims are not reliable.
                kind = tensor.dtype.numpy.name, tensor.rank
                fits = kind == (declared.element_type, len(declared.shape))
                require(fits, f"it gives {tensor.type}, but the file declares {declared}")
            self.define(name, tensor)
