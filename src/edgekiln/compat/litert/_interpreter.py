"""`Interpreter`: a model that is compiled when its tensors are allocated."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import NoReturn

import numpy as np

from edgekiln.compat import _jobs
from edgekiln.compat._errors import also, bad_value, raising
from edgekiln.compat.litert._details import Details
from edgekiln.compat.litert._ports import Ports
from edgekiln.compat.litert._subgraph import Subgraph
from edgekiln.dtypes import Array
from edgekiln.errors import ModelError, TargetError
from edgekiln.frontends.tflite.parsing import Entry, TensorInfo, parse


class OpResolverType(Enum):
    """All of them give the same code."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> NoReturn:
    """Fails as it does where the accelerator is missing, so that a program takes its CPU path."""
    refusal = TargetError(f"the delegate {library!r} cannot be used, as models run on the CPU")
    raise also(refusal, ValueError, OSError)


class SignatureRunner:
    """Runs one of a model's signatures. `Interpreter.get_signature_runner` makes it."""

    def __init__(self, subgraph: Subgraph, signature: Entry) -> None:
        def by_name(ports: Sequence[tuple[str, TensorInfo]]) -> dict[str, int]:
            indices = subgraph.indices(info for _, info in ports)
            return dict(sorted(zip((name for name, _ in ports), indices, strict=True)))

        self._subgraph = subgraph
        self._inputs, self._outputs = by_name(signature.inputs), by_name(signature.outputs)

    def __call__(self, /, **inputs: Array) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise bad_value(f"the signature takes {list(self._inputs)}, not {list(inputs)}")
        subgraph = self._subgraph
        for name, index in self._inputs.items():
            subgraph.resize(index, np.shape(inputs[name]), is_strict=False)
        subgraph.allocate()
        for name, index in self._inputs.items():
            subgraph.write(index, inputs[name])
        subgraph.invoke()
        return {name: subgraph.view(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}


class Interpreter:
    """Tensors go by their indices in the file. As in LiteRT, one thread may use it at a time."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if bool(model_path) == bool(model_content):
            raise bad_value("exactly one of model_path and model_content must be given")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise bad_value(f"num_threads must be a whole number from 1, not {num_threads!r}")
        # By its name, since it may be LiteRT's own.
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            raise bad_value(f"{experimental_op_resolver_type!r} is not an OpResolverType")
        if experimental_delegates:
            warnings.warn("delegates are not used, so the model runs on the CPU", stacklevel=2)
        with raising(ValueError):
            self._job = job = _jobs.job_for(model_path or model_content, num_threads or 1)
            if not job.source.is_tflite:
                raise ModelError(f"{job.source.label or 'the model'} is not a TFLite file")
            self._file = parse(job.source.data)
        self._keeps_all = experimental_preserve_all_tensors
        self._subgraphs: dict[int, Subgraph] = {}
        self._main = self._subgraph(0)

    def allocate_tensors(self) -> None:
        """Compiles for the inputs' shapes and resets the variables, unless nothing has changed."""
        self._main.allocate()

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int], strict: bool = False
    ) -> None:
        self._main.resize(input_index, tensor_size, strict)

    def get_input_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.inputs))

    def get_output_details(self) -> list[Details]:
        return list(map(self._main.details, self._main.outputs))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        return self._subgraph(subgraph_index).all_details()

    def num_subgraphs(self) -> int:
        return len(self._file.subgraphs)

    def set_tensor(self, tensor_index: int, value: object) -> None:
        self._main.write(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        return self._subgraph(subgraph_index).view(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor itself, which is good until the next `invoke`."""
        return lambda: self._main.view(tensor_index).view()

    def invoke(self) -> None:
        self._main.invoke()

    def reset_all_variables(self) -> None:
        """Those of the first subgraph, as in LiteRT."""
        self._main.reset_variables()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": sorted(dict(entry.inputs)), "outputs": sorted(dict(entry.outputs))}
            for key, entry in self._file.signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has just one."""
        signatures = self._file.signatures
        if signature_key is None and len(signatures) == 1:
            (signature_key,) = signatures
        if signature_key is None or signature_key not in signatures:
            raise bad_value(f"the model's signatures are {list(signatures)}, not {signature_key!r}")
        entry = signatures[signature_key]
        return SignatureRunner(self._subgraph(self._file.subgraphs.index(entry.subgraph)), entry)

    def _subgraph(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            if not 0 <= index < self.num_subgraphs():
                raise bad_value(f"there is no subgraph {index} among {self.num_subgraphs()}")
            ports = Ports.of(self._job.source, self._file, index, self._keeps_all)
            self._subgraphs[index] = Subgraph(self._job, ports)
        return self._subgraphs[index]
