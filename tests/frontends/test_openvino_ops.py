"""Each operation against OpenVINO itself."""

import random
import re
from pathlib import Path

import pytest

from edgekiln.frontends import openvino
from tests.frontends.openvino_cases import CASES
from tests.frontends.openvino_models import Maker, check, run_compiled

PAGE = Path(__file__).parents[2] / "docs" / "openvino.md"
ONE_IN = 24


@pytest.mark.seeds(1)
@pytest.mark.parametrize("name", CASES)
def test_an_operation_means_what_it_does_in_openvino(name, seed, tmp_path):
    check(CASES[name], tmp_path, seed)


@pytest.mark.parametrize("share", range(4))
def test_compiled_code_agrees(share, full, tmp_path):
    names = list(CASES)[share::4]
    for name in names if full else random.Random(share).sample(names, len(names) // ONE_IN):
        print(name)
        check(CASES[name], tmp_path, run=run_compiled)


def test_every_operation_has_a_case():
    kinds = {"const"}
    for build in CASES.values():
        maker = Maker()
        kinds |= {node.get_type_name().lower() for node in maker.model(build(maker)).get_ops()}
    assert [kind for kind in openvino.supported_ops() if kind.lower() not in kinds] == []


def test_the_manual_lists_the_operations():
    section = PAGE.read_text().partition("## Operations")[2].partition("\n| ")[0]
    assert re.findall(r"`(\w+)`", section) == openvino.supported_ops()
    assert f"opsets 1 to {openvino.NEWEST_OPSET}" in section
