"""Published models, wholly in OpenCL kernels and split with the CPU, and their PTX."""

from dataclasses import replace

import numpy as np
import pytest

import edgekiln as ek
from benchmarks import engines
from benchmarks.files import CORPUS
from benchmarks.gpu import LIMITS, error, job, loaded, on_cpu
from benchmarks.models import ALL_MODELS
from edgekiln import runtime
from edgekiln.backends.gpu import Costs, placement
from edgekiln.data.images import load_photo
from edgekiln.package.turns import Turns
from edgekiln.targets.gpu import CUDA, OPENCL
from tests.gpu.machines import LARGE_CUDA, assemble, need_opencl
from tests.harness import need

pytestmark = pytest.mark.slow

SMALL = "mlperf_tiny_resnet8_float"
NAMES = SMALL, "resnet18", "efficientnet_lite0", "yolox_nano", "minilm_l6_128"


def published(name):
    need(ALL_MODELS[name].available and CORPUS.is_dir(), f"the corpus is not at {CORPUS}")
    return ALL_MODELS[name]


@pytest.mark.sample(f"{SMALL}-fp32", f"{SMALL}-fp16")
@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("name", NAMES)
def test_a_model_runs_wholly_in_opencl(name, precision):
    need_opencl()
    model = published(name)
    runner = loaded(job(model, "opencl", precision))
    assert set(runner.manifest.devices) == {"opencl"}
    assert error(runner.run(model.inputs()), on_cpu(model, precision)) <= LIMITS[precision]


@pytest.mark.only_full
def test_costs_split_a_detector(monkeypatch):
    """Beside this GPU, whose launches are slow, the CPU is better at the small maps."""
    need_opencl()
    model = published("yolox_nano")
    cpu, gpu = placement.Speeds(1e10, 1e10, 0), placement.Speeds(1e12, 1e11, 4e-4)
    monkeypatch.setattr(Costs, "of", lambda *_: Costs(cpu, gpu, 2e-5, 5e9))
    board = replace(OPENCL, gpu=replace(OPENCL.gpu, is_here=True))
    shared = replace(job(model, "opencl").without(()), target=board)
    runner = runtime.load(shared.compile())
    devices = runner.manifest.devices
    assert min(devices.count("cpu"), devices.count("opencl")) >= 10
    assert len(runner.manifest.partitions) > 2
    assert engines.disagreement(runner.run(model.inputs()), on_cpu(model)) is None


@pytest.mark.only_full
def test_a_recipe_finds_the_same_boxes_with_the_cpu_on_either_side():
    need_opencl()
    path, photo = published("yolox_nano").path(), CORPUS / "coco/000000397133.jpg"
    image = {"image": np.asarray(load_photo(photo))}
    ours, theirs = (
        ek.compile(path, recipe="yolox", target=x).run(image) for x in ("opencl", "host")
    )
    assert all(len(x) for x in theirs.values()) and engines.disagreement(ours, theirs) is None


def test_a_quantised_model_stays_on_the_cpu_and_says_so():
    need_opencl()
    model = published("mlperf_tiny_kws_int8")
    with pytest.warns(UserWarning, match="no layer.*quantised"):
        outputs = ek.compile(model.path(), target="opencl").run(model.inputs())
    assert engines.disagreement(outputs, on_cpu(model)) is None


CHIPS = {"sm_87": CUDA, "sm_90": LARGE_CUDA}  # A Jetson Orin, and a GPU with many units.


@pytest.mark.sample(f"{SMALL}-fp16-sm_87", f"{SMALL}-fp32-sm_90")
@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("precision", LIMITS)
@pytest.mark.parametrize("name", NAMES)
def test_its_ptx_assembles_without_spills(name, precision, chip, tmp_path):
    wanted = replace(job(published(name), "cuda", precision), target=CHIPS[chip])
    ptx = Turns.of(wanted.compile()).source
    assert assemble(ptx, chip, tmp_path) > 5
    # Such an access would first have to find out which memory it is in.
    assert "\tld.v" not in ptx and "\tld.b" not in ptx and "\tst.v" not in ptx
