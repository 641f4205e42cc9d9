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
H100 = gpu.described("cuda", gpus.Facts("H100", 132, 1024, 48 << 10, False, capability=90))

_SMALL = gpu.OPENCL
# With a large GPU's shares and early loads, and the meaning of its tensor cores.
_LARGE = replace(
    _SMALL,
    gpu=replace(H100.gpu, most_items=128, registers=80, local_bytes=16 << 10),
    instructions=(replace(gpu.MMA, name=""),),
)
MACHINES = {"small": Machine(_SMALL, 1, WHOLLY), "large": Machine(_LARGE, 1, WHOLLY)}


def need_opencl():
    obstacle = gpus.obstacle("opencl", ())
    need(not obstacle, obstacle)


def assemble(ptx, folder):
    """Asserts that NVIDIA's assembler takes it without spills. Returns the kernels' count."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations if wheels else ()
    found = (path for root in roots for path in Path(root).glob("*/bin/ptxas"))
    ptxas = next(found, None) or shutil.which("ptxas")
    need(ptxas, "ptxas is not installed")
    (folder / "in.ptx").write_text(ptx)
    # It no longer has the oldest chips, but takes their code for newer ones.
    chip = max(int(re.search(r"\.target sm_(\d+)", ptx)[1]), 75)
    command = [ptxas, "-v", f"-arch=sm_{chip}", "in.ptx", "-o", "out.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", done.stderr)
    assert len(frames) == ptx.count(".entry ") and set(frames) == {("0", "0")}, done.stderr
    return len(frames)
