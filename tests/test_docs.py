import re
from pathlib import Path

from edgekiln import ir, ops
from edgekiln.frontends.onnx import OPSETS, supported_ops

DOCS = Path(__file__).parents[1] / "docs"


def test_the_listed_operators_are_the_supported_ones():
    page = (DOCS / "models.md").read_text()
    listed = page.partition("## Operators\n\n")[2].partition(".\n")[0]
    assert re.split(r",\s", listed) == supported_ops()
    assert f"opsets {OPSETS[0]} to {OPSETS[-1]}" in page


def test_the_example_graph_parses():
    text = (DOCS / "architecture.md").read_text().partition("## Graph IR\n\n```")[2]
    graph = ir.parse(text.partition("```")[0])
    assert [type(node.op) for node in graph.nodes[1:]] == [ops.Conv, ops.Split, ops.Map]
