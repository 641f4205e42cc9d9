"""The table of cases, and ways to write them."""

import importlib
from itertools import product

from tests.frontends.openvino_models import op, ov

CASES = {}


def opset(number):
    return importlib.import_module(f"openvino.opset{number}")


def case(name, build, **choices):
    """One case for each combination of `choices`, which `build` takes in order."""
    for chosen in product(*choices.values()):
        CASES["-".join([name, *map(str, chosen)])] = lambda m, chosen=chosen: build(m, *chosen)


def made(number, kind, *inputs, **attributes):
    """For the forms that OpenVINO's Python functions do not offer."""
    factory = ov.utils.node_factory.NodeFactory(f"opset{number}")
    return factory.create(kind, list(inputs), attributes)


def each(names, *operands):
    return [getattr(op, name)(*operands) for name in names.split()]


BOTH = [False, True]
