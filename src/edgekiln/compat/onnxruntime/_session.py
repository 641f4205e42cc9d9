"""`InferenceSession`: a model that is compiled when it is opened, or else when it is first run."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from edgekiln import files
from edgekiln.api.job import Job
from edgekiln.compat import _jobs
from edgekiln.compat._errors import also, bad_state, raising
from edgekiln.compat.onnxruntime import _editing, _interface
from edgekiln.compat.onnxruntime._binding import IOBinding, OrtValue
from edgekiln.compat.onnxruntime._environment import CPU, Providers, check_providers
from edgekiln.compat.onnxruntime._interface import ModelMetadata, NodeArg
from edgekiln.compat.onnxruntime._options import RunOptions, SessionOptions, edits_of
from edgekiln.dtypes import Array
from edgekiln.errors import Error, InputError, ModelError, ValuesNeeded
from edgekiln.frontends.onnx.parsing import parse


class InferenceSession:
    """Several threads may run it at once. `sess_options` may also be onnxruntime's own."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[str, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            kind = type(path_or_bytes).__name__
            raise also(ModelError(f"a model is a path or bytes, not {kind}"), TypeError)
        check_providers(providers, provider_options)
        self._options = options = sess_options or SessionOptions()
        with raising(RuntimeError):
            job = _jobs.job_for(path_or_bytes, max(0, options.intra_op_num_threads))
            self._job = job = _editing.edited(job, edits_of(options))
            model = parse(job.source.data)
            self._code = _Code(job)
            if saved := options.optimized_model_filepath:
                _save(job, Path(saved))
        self._inputs, self._overridable = _interface.inputs(model)
        self._output_names = [x.name for x in model.graph.output]
        self._metadata = _interface.metadata(model)
        self._overridden: dict[frozenset[str], _Code] = {}

    def get_inputs(self) -> list[NodeArg]:
        return _copies(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _copies(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _copies(self._overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return deepcopy(self._metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[dict[str, Any]] | None = None,
    ) -> None:
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """Has no effect, as there is one provider."""

    def enable_fallback(self) -> None:
        """Has no effect, as there is one provider."""

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty as none is written."""
        return ""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """The outputs that are named, or else all of them."""
        if run_options is not None and run_options.terminate:
            raise bad_state("the run was stopped, since its options say to terminate")
        try:  # `raising` would take as long as a tiny model does.
            code = self._code
            if self._overridable and len(input_feed) > len(self._inputs):
                code = self._overriding(input_feed)
            results = code.run(input_feed)
        except Error as error:
            raise _failed(error) from None
        try:
            return [results[name] for name in output_names or self._output_names]
        except KeyError as unknown:
            listed = ", ".join(map(repr, results))
            refusal = InputError(f"the model has no output {unknown}; it has {listed}")
            raise _failed(refusal) from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread gives `callback` the outputs, `user_data` and any error's message."""
        feed = dict(input_feed)

        def answer() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Error as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        # Asking for the result logs whatever the callback raises.
        self._background.submit(answer).add_done_callback(Future.result)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not (names := list(iobinding._homes)):
            raise bad_state("no output is bound")
        results = self.run(names, iobinding._inputs, run_options)
        iobinding._deliver(dict(zip(names, results, strict=True)))

    @cached_property
    def _outputs(self) -> list[NodeArg]:
        return _interface.outputs(parse(self._job.source.data))

    @cached_property
    def _background(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "edgekiln-async")

    def _overriding(self, feed: Mapping[str, Any]) -> "_Code":
        """Initializers are folded into the code, so feeding some takes another compile."""
        if not (names := frozenset(x.name for x in self._overridable if x.name in feed)):
            return self._code
        if names not in self._overridden:
            self._overridden[names] = _Code(_editing.with_inputs(self._job, names))
        return self._overridden[names]


class _Code:
    """Runs one variant of the model on whatever onnxruntime takes as a tensor."""

    def __init__(self, job: Job) -> None:
        self._dtypes = {x.name: x.dtype.numpy for x in job.source.model.inputs}
        self._scalars = [x.name for x in job.source.model.inputs if x.shape == ()]
        self._run: Callable[[Mapping[str, object]], dict[str, Array]] = _jobs.adaptive(job).run
        if not job.open_inputs():
            with suppress(ValuesNeeded):
                self._run = _jobs.fixed(job).run

    def run(self, feed: Mapping[str, Any]) -> dict[str, Array]:
        if not hasattr(feed, "values"):
            raise InputError(f"the feed must be a dict of arrays, not {type(feed).__name__}")
        for value in feed.values():
            if type(value) is not np.ndarray:
                feed = {name: self._tensor(name, x) for name, x in feed.items()}
                break
        for name in self._scalars:  # onnxruntime does not check their ranks, so programs give [x].
            if isinstance(x := feed.get(name), np.ndarray) and x.ndim and x.size == 1:
                feed = {**feed, name: x.reshape(())}
        return self._run(feed)

    def _tensor(self, name: str, value: Any) -> object:
        """A list takes the input's type, but an array must have it."""
        if not isinstance(value, list):
            return value.numpy() if hasattr(value, "is_tensor") else value
        try:
            return np.array(value, self._dtypes.get(name))
        except (TypeError, ValueError, OverflowError) as fault:
            raise InputError(f"input {name!r} is not an array: {fault}") from None


def _failed(error: Error) -> Error:
    """onnxruntime raises either type for a bad feed, by which of its layers notices."""
    if isinstance(error, InputError):
        return also(error, ValueError, RuntimeError)
    return also(error, RuntimeError)


def _copies(args: Sequence[NodeArg]) -> list[NodeArg]:
    """Programs fill in the open sizes of a shape in place."""
    return [NodeArg(x.name, x.type, list(x.shape)) for x in args]


def _save(job: Job, path: Path) -> None:
    """A program opens this file next time, so it must hold the model, if not an optimised one."""
    files.check_writable(path)
    with files.writing(path) as file:
        file.write(job.source.portable().data)
