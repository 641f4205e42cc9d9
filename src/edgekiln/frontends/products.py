"""Matrix products, and Einstein sums restated as them."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from edgekiln import ops
from edgekiln.frontends.refusal import fixed
from edgekiln.frontends.tensor import Tensor, aligned, apply
from edgekiln.ir import require
from edgekiln.symbolic import Dim, product


def _in_own_type(rows: Tensor, columns: Tensor) -> Tensor:
    return apply(ops.MatMul(), rows, columns) if rows.dtype.is_float else _wrapping(rows, columns)


def matmul(
    left: Tensor, right: Tensor, *, contract: Callable[[Tensor, Tensor], Tensor] = _in_own_type
) -> Tensor:
    """A vector is a row on the left and a column on the right, and the result lacks that axis."""
    require(left.rank and right.rank, "it does not take scalars")
    y = contract(*aligned([left, right.along(0, 2)]))
    return y.squeeze([y.rank - 2] * (left.rank == 1) + [y.rank - 1] * (right.rank == 1))


def _wrapping(left: Tensor, right: Tensor) -> Tensor:
    """The product of integers in their own type. The terms fuse into the sum, unstored."""
    require(left.shape[-1] == right.shape[-2], f"cannot multiply {left.type} by {right.type}")
    inner = left.rank - 1
    terms = left.reshape(*left.shape, 1) * right.reshape(*right.shape[:-2], 1, *right.shape[-2:])
    return terms.reduce("sum", [inner]).squeeze([inner])


def transposed(x: Tensor) -> Tensor:
    """With its last two axes swapped, if it has two."""
    return x.move_axis(-1, -2) if x.rank >= 2 else x


@dataclass(frozen=True)
class _Term:
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: list[str]

    def dims(self, labels: Sequence[str]) -> list[Dim]:
        """An axis that the term lacks has size 1."""
        sizes = dict(zip(self.labels, self.tensor.shape, strict=True))
        return [sizes.get(label, 1) for label in labels]

    def ordered(self, labels: Sequence[str]) -> Tensor:
        order = (self.labels.index(label) for label in labels if label in self.labels)
        return self.tensor.transpose(*order).reshape(*self.dims(labels))

    def without_single_cells(self) -> "_Term":
        """Axes of size 1 broadcast, which is the same as not being there."""
        labels = [label for label in self.labels if self.dims([label]) != [1]]
        return _Term(self.tensor.reshape(*self.dims(labels)), labels)

    def summed_to(self, kept: Collection[str]) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        labels = [label for label in self.labels if label in kept]
        return _Term(self.tensor.reduce("sum", axes).squeeze(axes), labels)

    def diagonal(self) -> "_Term":
        """With one axis for each label."""
        repeated = [label for label, count in Counter(self.labels).items() if count > 1]
        if not repeated:
            return self
        pair = [axis for axis, label in enumerate(self.labels) if label == repeated[0]][:2]
        others = [axis for axis in range(self.tensor.rank) if axis not in pair]
        squares = self.tensor.transpose(*others, *pair)
        *outer, height, width = squares.shape
        require(height == width, f"the axes labelled {repeated[0]!r} differ in size")
        flat = squares.reshape(*outer, height * width)
        taken = flat.slice(len(outer), 0, width, fixed(width, "a diagonal") + 1)
        return _Term(taken, [*(self.labels[axis] for axis in others), repeated[0]]).diagonal()


def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    """NumPy's `einsum`, which contracts the operands from left to right."""
    inputs, output = _parse(equation.replace(" ", ""), [x.rank for x in operands])
    terms = [_Term(*pair).diagonal() for pair in zip(operands, inputs, strict=True)]
    total, *rest = (term.without_single_cells() for term in terms)
    while rest:
        term = rest.pop(0)
        total = _contract(total, term, {*output, *(label for t in rest for label in t.labels)})
    return total.summed_to(output).ordered(output)


def _contract(left: _Term, right: _Term, kept: set[str]) -> _Term:
    left, right = left.summed_to({*kept, *right.labels}), right.summed_to({*kept, *left.labels})
    shared = [label for label in left.labels if label in right.labels]
    require(left.dims(shared) == right.dims(shared), f"the axes {shared} differ in size")
    batch = [label for label in shared if label in kept]
    inner = [label for label in shared if label not in kept]
    rows = [label for label in left.labels if label not in shared]
    columns = [label for label in right.labels if label not in shared]
    labels = batch + rows + columns
    if not inner:
        return _Term(left.ordered(labels) * right.ordered(labels), labels)

    def matrices(term: _Term, down: list[str], across: list[str]) -> Tensor:
        shape = *term.dims(batch), product(term.dims(down)), product(term.dims(across))
        return term.ordered(batch + down + across).reshape(*shape)

    y = matmul(matrices(left, rows, inner), matrices(right, inner, columns))
    return _Term(y.reshape(*left.dims(batch + rows), *right.dims(columns)), labels)


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[str]], list[str]]:
    """The labels of each operand and of the result. Those of an ellipsis are numbers."""
    given, arrow, wanted = equation.partition("->")
    texts, misfit = given.split(","), f"the equation {equation!r} does not fit its operands"
    require(len(texts) == len(ranks), misfit)
    spares = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    inputs = list(map(_labels, texts, spares))
    require([len(labels) for labels in inputs] == list(ranks), misfit)
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        wanted = "..." + "".join(sorted(c for c, n in counts.items() if n == 1 and c.isalpha()))
    output = _labels(wanted, max(spares))
    require(len(set(output) & set(counts)) == len(output), misfit)
    return inputs, output


def _labels(text: str, spare: int) -> list[str]:
    head, ellipsis, tail = text.partition("...")
    require(all(map(str.isalpha, head + tail)), f"{text!r} is not a list of labels")
    return [*head, *map(str, range(-spare, 0) if ellipsis else ()), *tail]
