"""This machine's OpenCL device, which is PoCL in CI, scheduled for as other GPUs would be."""

import importlib.util
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from edgekiln import gpus
from edgekiln.targets import gpu
from tests.harness import Machine, need

WHOLLY = frozenset({"sharing"})
LARGE_CUDA = gpu.described("cuda", gpus.Facts("Large", 132, 1024, 48 << 10, False, capability=90))

_SMALL = gpu.OPENCL
_LARGE = replace(_SMALL, gpu=replace(_SMALL.gpu, units=132, registers=128))
MACHINES = {"small": Machine(_SMALL, 1, WHOLLY), "large": Machine(_LARGE, 1, WHOLLY)}


def need_opencl():
    obstacle = gpus.obstacle("opencl", ())
    need(not obstacle, obstacle)


def assemble(ptx, chip, folder):
    """Asserts that NVIDIA's assembler takes it without spills. Returns the kernels' count."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations if wheels else ()
    found = (path for root in roots for path in Path(root).glob("*/bin/ptxas"))
    ptxas = next(found, None) or shutil.which("ptxas")
    need(ptxas, "ptxas is not installed")
    (folder / "in.ptx").write_text(ptx)
    command = [ptxas, "-v", f"-arch={chip}", "in.ptx", "-o", "out.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", done.stderr)
    assert len(frames) == ptx.count(".entry ") and set(frames) == {("0", "0")}, done.stderr
    return len(frames)
