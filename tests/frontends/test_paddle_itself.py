"""Models that Paddle saves, against what Paddle makes of them.

`EDGEKILN_PADDLE_PYTHON` names another interpreter that has Paddle. Version 2 writes `.pdmodel`
files, and version 3 `.json` ones.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgekiln as ek
from edgekiln.api.source import Source
from tests.frontends.paddle_models import assert_all_match
from tests.harness import need

pytestmark = [pytest.mark.only_full, pytest.mark.slow]

SCRIPT = Path(__file__).with_name("paddle_cases.py")
CASES = re.findall(r'^    "(\w+)": \(', SCRIPT.read_text(), re.MULTILINE)
NETWORKS = ["mobilenet_v3_small", "shufflenet_v2_x0_25", "squeezenet1_1", "resnet18"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    python = os.environ.get("EDGEKILN_PADDLE_PYTHON", sys.executable)
    probe = subprocess.run([python, "-c", "import paddle"], capture_output=True)
    need(probe.returncode == 0, "Paddle is not installed")
    folder = tmp_path_factory.mktemp("paddle")
    command = [python, "-P", SCRIPT, folder, *CASES, *NETWORKS]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.parametrize("name", CASES + NETWORKS)
def test_it_matches_paddle(folder, name):
    (path,) = (x for x in folder.glob(f"{name}.*") if x.suffix in (".json", ".pdmodel"))
    feeds, expected = (np.load(folder / f"{name}.{side}.npz") for side in ("inputs", "outputs"))
    # A size that the file leaves open becomes a range, so that its arithmetic stays symbolic.
    shapes = {
        x.name: [
            dim or range(size, 2 * size + 1, 2)
            for dim, size in zip(x.shape, feeds[x.name].shape, strict=True)
        ]
        for x in Source.open(path).model.inputs
    }
    actual = ek.compile(path, shapes, threads=1).run(dict(feeds))
    assert_all_match(actual.values(), expected.values())
