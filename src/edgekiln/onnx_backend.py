"""edgekiln behind ONNX's standard backend interface. Pass this module to `BackendTest`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend import base

from edgekiln.api import model as api
from edgekiln.api.source import Source
from edgekiln.errors import Error, InputError, TargetError

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_COMPILE_OPTIONS = ("shapes", "threads", "target", "precision")


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, model: api.Model) -> None:
        self._model = model
        self._outputs = base.namedtupledict("Outputs", model.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list or a dict. The outputs go by position or by name."""
        return self._outputs(*self._model.run(_by_name(inputs, self._model.input_names)).values())


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether its operators and input types are known. `prepare` may still refuse a form."""
        try:
            return cls.supports_device(device) and bool(Source.open(model).model)
        except Error:
            return False

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes the options of `edgekiln.compile`. Test runners pass others, which are ignored."""
        if not cls.supports_device(device):
            raise TargetError(f"the device must be 'CPU', not {device!r}")
        options = {name: kwargs[name] for name in _COMPILE_OPTIONS if name in kwargs}
        return BackendRep(api.compile(model, **options))

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Compile and run one node, in `opset_version` or else the latest."""
        given = _by_name(inputs, list(filter(None, node.input)))
        arrays = {name: np.asarray(x) for name, x in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        latest = defs.onnx_opset_version() if node.domain in ("", "ai.onnx") else 1
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", latest))
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(listed) != len(names):
        raise InputError(f"the model takes {len(names)} inputs, not {len(listed)}")
    return dict(zip(names, listed, strict=True))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
