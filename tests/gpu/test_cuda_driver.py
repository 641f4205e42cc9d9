"""Our calls to NVIDIA's driver, through its real bindings and into a stand-in."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

from edgekiln.package.turns import Turns
from edgekiln.symbolic import substitute, symbol
from tests.gpu.machines import LARGE_CUDA, WHOLLY
from tests.harness import Machine, build, need

PROGRAM = """
import gc, pickle, sys
import numpy as np
from edgekiln import runtime, targets
from edgekiln.package.turns import Turns

target = targets.find("cuda")
assert (target.cpu, target.gpu.units, target.gpu.shares_memory) == ("sm_70", 20, True)
package = pickle.load(sys.stdin.buffer)
runner, plan = runtime.load(package), Turns.of(package)
assert (runner.session.read(plan.weights_offset, plan.weight_bytes) == package.weights).all()

(result,) = (plan.ports[name] for name in plan.outputs.values())
runner.session.write(result.offset, np.arange(200, dtype=np.float32))
x = np.linspace(0, 1, 1 * 4 * 5 * 2, dtype=np.float32).reshape(1, 4, 5, 2)
(y,) = runner.run({"x0": x}).values()
assert y.ravel().tolist() == list(range(80))
assert runner.session.read(plan.ports["x0"].offset, x.nbytes).tobytes() == x.tobytes()
assert set(runner.layer_seconds({"x0": x})) == {0.002}
del runner
gc.collect()
"""


def test_a_run_reaches_the_driver_whole_and_frees_everything(sketch, tmp_path):
    need(shutil.which("cc"), "there is no C compiler")
    source = Path(__file__).with_name("driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    sketch.keep(sketch.conv(sketch.conv(sketch.data(1, 4, symbol("h", 1, 9), 2), 8), 8))
    package = build(sketch.graph(), Machine(LARGE_CUDA, 1, WHOLLY))
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        input=pickle.dumps(package),
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()

    def line(call):
        numbers = call.groups, call.items, *call.arguments
        sizes = dict.fromkeys(package.manifest.symbols, 5)
        return " ".join([call.kernel, *(str(substitute(x, sizes)) for x in numbers)])

    ((_, calls, *_),) = Turns.of(package).turns
    assert done.stdout.decode().splitlines() == [*map(line, calls * 2), "left 0 0"]
