"""What every test shares: a cache of its own, the `--full` option, seeds and machines."""

import os
import random
import shutil
import tempfile

import pytest

from edgekiln import targets
from tests.bochs import cases as bochs
from tests.bochs import faults, pc
from tests.harness import EMULATED, MACHINES, TARGETS_ON_HOST, Machine

FULL_SEEDS_FACTOR = 6
ONE_IN = 36

# Under the names that `--machine` takes, which seed the same cases.
_SAMPLED = {f"{name}:{x.threads}": x for name, x in EMULATED.items()}
_SAMPLED["c:1"] = Machine(targets.find("c"))


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run more seeds and denser sweeps")
    parser.addoption("--bochs", action="store_true", help="run only the x86 check under Bochs")
    parser.addoption("--seeds", type=int, help="run each seeded test with so many seeds")
    parser.addoption(
        "--machine",
        action="append",
        metavar="TARGET[:THREADS]",
        help="run the tests that take a machine on this target instead; may be repeated",
    )


def pytest_configure(config):
    cache = tempfile.mkdtemp(prefix="edgekiln-tests-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ.update(EDGEKILN_CACHE_DIR=cache, ORT_DISABLE_TELEMETRY="1")
    os.environ.update(POCL_CACHE_DIR=os.path.join(cache, "pocl"))
    if config.getoption("bochs"):
        pc.is_wanted = True
        faults.lengthen_offsets(pytest.MonkeyPatch())
    config.addinivalue_line("markers", "seeds(count): repeat with so many seeds, more if --full")
    config.addinivalue_line("markers", "machines(by_name): run on these, not on the usual ones")
    config.addinivalue_line(
        "markers", "always: runs on just its own machines, and is never sampled"
    )
    config.addinivalue_line("markers", "only_full: is left out without --full")
    config.addinivalue_line("markers", "sample(*ids): without --full, run only these cases")
    config.addinivalue_line("markers", "roomy: expects a schedule that no microcontroller gets")


def pytest_generate_tests(metafunc):
    if "machine" in metafunc.fixturenames:
        machines = _machines(metafunc)
        metafunc.parametrize("machine", machines.values(), ids=list(machines))
    if marker := metafunc.definition.get_closest_marker("seeds"):
        factor = FULL_SEEDS_FACTOR if metafunc.config.getoption("full") else 1
        count = metafunc.config.getoption("seeds") or marker.args[0] * factor
        metafunc.parametrize("seed", range(count))


def _machines(metafunc):
    test = metafunc.definition
    marker = test.get_closest_marker("machines")
    machines = marker.args[0] if marker else MACHINES
    if named := metafunc.config.getoption("machine"):
        machines = {text: _machine(*text.split(":")) for text in named}
    elif metafunc.config.getoption("bochs"):
        machines = bochs.MACHINES
    elif test.path.parent.name == "kernels" and not test.get_closest_marker("always"):
        machines = machines | {k: x for k, x in _SAMPLED.items() if x not in machines.values()}
    if test.get_closest_marker("roomy"):
        return {name: x for name, x in machines.items() if x.target.system != "none"}
    return machines


def _machine(name, threads=1):
    """A GPU takes even the layers that the CPU would finish sooner."""
    return Machine(targets.find(name), int(threads), frozenset({"sharing"}))


def pytest_collection_modifyitems(config, items):
    """The other targets get a fixed sample of the kernel tests, or with --full one seed of all."""
    if config.getoption("bochs"):
        is_whole = config.getoption("full") or config.getoption("machine")
        items[:] = bochs.chosen(items, is_whole)
        return
    dropped = {item for item in items if bochs.is_own(item)}
    if not config.getoption("full"):
        dropped |= {item for item in items if item.get_closest_marker("only_full")}
        marked = ((item, item.get_closest_marker("sample")) for item in items)
        dropped |= {item for item, mark in marked if mark and item.callspec.id not in mark.args}
    for name, machine in _SAMPLED.items():
        own = [item for item in items if _given(item).get("machine") is machine]
        own = [item for item in own if not item.get_closest_marker("always")]
        kept = [item for item in own if not _given(item).get("seed")]
        if not config.getoption("full"):
            kept = random.Random(name).sample(kept, len(kept) // ONE_IN)
        dropped |= set(own) - set(kept)
    items[:] = [item for item in items if item not in dropped]


def _given(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


@pytest.fixture
def full(request):
    return request.config.getoption("full")


@pytest.fixture
def seed():
    """Replaced by each of a range in tests that are marked `seeds`."""
    return 0


@pytest.fixture
def sketch(request, seed):
    """Seeded by the test's name and parameters, so that each machine meets different cases."""
    kind = faults.sketch_for(_given(request.node).get("machine"))
    return kind(f"{request.node.name} {seed}")


@pytest.fixture(params=TARGETS_ON_HOST)
def target(request):
    return TARGETS_ON_HOST[request.param]
