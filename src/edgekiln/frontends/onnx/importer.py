"""Converting a model's nodes in turn."""

from collections.abc import Mapping

from edgekiln import ir
from edgekiln.dtypes import Array
from edgekiln.frontends.importing import Draft
from edgekiln.frontends.onnx.scope import Conversion, Scope
from edgekiln.frontends.onnx.source import Source, qualified_op
from edgekiln.frontends.onnx.topology import label


def convert(
    source: Source, inputs: Mapping[str, ir.TensorType], values: Mapping[str, Array]
) -> Draft:
    """Inputs left out of `inputs` are unknown, like a refused node's outputs."""
    draft = Draft()
    scope = Scope(Conversion(source, draft), source.main, source.opsets, draft.builder)
    for name, type in inputs.items():
        scope.define(name, draft.input(name, type, values.get(name)))
    for proto in scope.block.nodes:
        with draft.blaming(label(proto), qualified_op(proto)):
            scope.convert(proto)
    for name in dict.fromkeys(scope.block.outputs):
        with draft.blaming(name, "output"):
            draft.output(name, scope.tensor(name))
    return draft
