import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.api.models import answer, convnet
from tests.frontends.onnx_models import assert_same, random


@pytest.mark.slow
def test_a_built_wheel_runs_elsewhere_without_a_c_compiler(tmp_path):
    root, site = Path(__file__).parents[1], tmp_path / "site"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=root, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("edgekiln-*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(site)
    assert (site / "edgekiln/zoo/chelsea.png").exists()

    def python(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(site), "PATH": ""}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    x = random(1, 3, 40, 40)
    onnx.save(convnet(), tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", x)
    assert python("-c", "import edgekiln; print(edgekiln.__file__)").startswith(str(site))
    python("-m", "edgekiln", "run", "net.onnx", "x.npy", "-o", "out.npz")
    assert_same(np.load(tmp_path / "out.npz").values(), answer(convnet(), x))
