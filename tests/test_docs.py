import re
from pathlib import Path

from benchmarks import chart, operators
from edgekiln import ir, ops
from edgekiln.frontends import limits
from edgekiln.frontends.onnx import OPSETS

DOCS = Path(__file__).parents[1] / "docs"


def test_the_operator_table_is_current():
    page = operators.PAGE.read_text()
    assert page == operators.updated_page(), "run `python -m benchmarks.operators`"
    assert f"opsets {OPSETS[0]} to {OPSETS[-1]}" in page


def test_the_stated_limits_are_the_real_ones():
    section = (DOCS / "models.md").read_text().partition("## Limits")[2].partition("\n## ")[0]
    assert re.findall(r"\| (\d[^|]*) \|", section) == [
        f"{limits.MOST_TENSOR_BYTES >> 30} GiB",
        *(f"{most:,}" for most in (limits.MOST_RANK, limits.MOST_NODES, limits.MOST_NESTING)),
    ]


def test_the_example_graph_parses():
    text = (DOCS / "architecture.md").read_text().partition("## Graph IR\n\n```")[2]
    graph = ir.parse(text.partition("```")[0])
    assert [type(node.op) for node in graph.nodes[1:]] == [ops.Conv, ops.Split, ops.Map]


def test_the_chart_shows_the_tables():
    assert chart.FILE.read_text("utf-8") == chart.drawn(), "run `python -m benchmarks.chart`"
