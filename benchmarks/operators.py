"""Rewrites the table of ONNX operators in docs/models.md: `python -m benchmarks.operators`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from onnx.backend.test.case.test_case import TestCase

from benchmarks.conformance import plain_cases
from edgekiln.api.job import Job
from edgekiln.errors import Error, ValuesNeeded
from edgekiln.frontends.onnx.converters import CONVERTERS

PAGE = Path(__file__).parents[1] / "docs" / "models.md"
_TABLE = re.compile(r"(?<=<!-- python -m benchmarks.operators -->\n)(?:\|.*\n)*")


def _is_accepted(case: TestCase) -> bool:
    try:
        Job.of(case.model, None, 1, "host").graph()
    except Error as error:
        return isinstance(error, ValuesNeeded)
    return True


def table(cases: Iterable[TestCase]) -> str:
    """An op without a converter is listed if its definition serves for a conformance case."""
    rows: dict[tuple[str, str], set[str]] = defaultdict(set)
    for domain, op in CONVERTERS:
        rows[domain, "Directly"].add(op)
    for case in cases:
        assert case.model
        node, *others = case.model.graph.node
        if not others and (node.domain, node.op_type) not in CONVERTERS and _is_accepted(case):
            rows[node.domain, "Through ONNX's definition"].add(node.op_type)
    lines = [
        f"| {domain or 'ai.onnx'} | {way} | {', '.join(sorted(ops))} |\n"
        for (domain, way), ops in sorted(rows.items())
    ]
    return "".join(["| Domain | Converted | Operators |\n", "|---|---|---|\n", *lines])


def updated_page() -> str:
    page, count = _TABLE.subn(table(plain_cases()), PAGE.read_text(), count=1)
    assert count, f"{PAGE} has lost the comment that marks the table"
    return page


if __name__ == "__main__":
    PAGE.write_text(updated_page())
