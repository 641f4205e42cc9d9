"""Drivers that differ from PoCL."""

from types import SimpleNamespace

import pytest

from edgekiln import gpus
from edgekiln.errors import TargetError
from tests.gpu.machines import need_opencl


@pytest.fixture
def opencl():
    need_opencl()
    return gpus.opencl


def test_the_first_available_gpu_is_taken_whatever_else_it_is(opencl, monkeypatch):
    kind = opencl.cl.device_type
    devices = [
        SimpleNamespace(name="CPU", type=kind.CPU, available=True),
        SimpleNamespace(name="asleep", type=kind.GPU, available=False),
        SimpleNamespace(name="Mali", type=kind.GPU | kind.DEFAULT, available=True),
    ]
    platform = SimpleNamespace(get_devices=lambda: devices)
    monkeypatch.delenv("EDGEKILN_OPENCL_DEVICE", raising=False)
    monkeypatch.setattr(opencl.cl, "get_platforms", lambda: [platform])
    monkeypatch.setattr(opencl, "OpenClDevice", lambda device: device.name)
    assert opencl.find() == "Mali"


def test_more_memory_than_the_driver_gives_is_refused_with_both_sizes(opencl):
    with pytest.raises(TargetError, match=r"needs 1,125,899,906,842,624 bytes.*at most"):
        gpus.find("opencl").open("", 2**50, 0)


def test_a_cache_that_cannot_be_written_says_what_to_set(opencl, monkeypatch):
    def refuse(*arguments):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(opencl.cl, "Program", refuse)
    with pytest.raises(TargetError, match=r"Permission denied.*PYOPENCL_NO_CACHE"):
        gpus.find("opencl").open("", 16, 0)


def test_bindings_without_their_library_are_not_called_missing(monkeypatch):
    def refuse(name):
        raise ImportError("libOpenCL.so.1: cannot open shared object file")

    monkeypatch.setattr(gpus, "import_module", refuse)
    monkeypatch.setattr(gpus, "_found", {})
    assert "libOpenCL.so.1" in gpus.obstacle("opencl", ())
