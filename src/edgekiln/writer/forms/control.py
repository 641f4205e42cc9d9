"""Branches, loops, checks and lengths that the data decides."""

from edgekiln.dtypes import DType
from edgekiln.ir import Graph, Node, TensorType
from edgekiln.ops import Checked, If, Loop, Trim
from edgekiln.symbolic import lower, upper
from edgekiln.writer.draft import Block, Wire
from edgekiln.writer.scope import Scope, writes

_TRIP, _FLAG = TensorType(DType.i64, ()), TensorType(DType.bool, ())


@writes(If)
def branch(s: Scope, op: If, node: Node) -> list[Wire]:
    condition, *operands = s.operands(node)

    def arm(graph: Graph) -> Block:
        with s.draft.nested() as block:
            for wire, value in zip(s.nested(graph, operands), node.results, strict=True):
                s.draft.output(wire, value.type)
        return block

    dtypes, then, otherwise = [y.dtype for y in node.results], arm(op.then), arm(op.otherwise)
    return s.draft.add("If", [condition], dtypes, then_branch=then, else_branch=otherwise)


@writes(Loop)
def loop(s: Scope, op: Loop, node: Node) -> list[Wire]:
    operands, draft = s.operands(node), s.draft
    firsts, rest = operands[: op.states], operands[op.states :]
    with draft.nested() as body:
        trip, goes_on = draft.input(_TRIP), draft.input(_FLAG)
        states = [draft.input(state.type) for state in node.inputs[: op.states]]
        rows = [whole.op("Gather", trip) for whole in rest[: op.scanned]]
        results = s.nested(op.body, [*states, *rows, *rest[op.scanned :]])
        draft.output(results[0].reshape() if op.can_stop else goes_on, _FLAG)
        for wire, value in zip(results, op.body.outputs.values(), strict=True):
            draft.output(wire, value.type)
    may_start = firsts[0].reshape() if op.can_stop else draft.constant(True)
    inputs = s.size(op.trips).reshape(), may_start, *firsts
    outputs = draft.add("Loop", inputs, [y.dtype for y in node.results], body=body)

    for position, value in list(enumerate(node.results))[op.states :]:
        stack, row = outputs[position], value.shape[1:]
        if op.can_stop or lower(op.trips) == 0:  # After no trip, a runtime cannot know its shape.
            shape = stack.size(0).op("Concat", s.sizes(row), axis=0)
            stack = stack.op("Reshape", shape, since=14, allowzero=1)
        if op.can_stop:
            filled = stack.op("Concat", s.full(value.shape, 0, value.dtype), axis=0)
            stack = filled.slice(0, 0, s.size(op.trips))
        outputs[position] = stack
    return outputs


@writes(Checked)
def checked(s: Scope, op: Checked, node: Node) -> Wire:
    """ONNX has no assertion, but a Gather fails on any position other than 0 in a list of one."""
    x, is_fine = s.operands(node)
    if node.inputs[0].shape != node.result.shape:
        x = x.op("Expand", s.sizes(node.result.shape))
    faults = is_fine.op("Not").cast(DType.i64).op("ReduceSum", keepdims=0)
    return x.op("Unsqueeze", s.draft.integers(0)).op("Gather", faults)


@writes(Trim)
def trim(s: Scope, op: Trim, node: Node) -> Wire:
    """Compress, unlike a Slice, has a known bound. All tensors of one length share its result."""
    x, count = node.inputs
    if op.length not in s.counted:
        stop = s.reshaped(count, (1,)).cast(DType.i64).op("Min", s.size(x.shape[op.axis]))
        every = s.counting(upper(op.length))
        s.counted[op.length] = every.op("Compress", every.test("Less", stop), axis=0)
    return s[x].op("Gather", s.counted[op.length], axis=op.axis)
