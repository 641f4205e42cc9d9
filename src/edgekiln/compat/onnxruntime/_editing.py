"""Variants of a model, which a session's options and its feeds ask for."""

from collections.abc import Collection
from dataclasses import replace

from onnx import ModelProto, numpy_helper

from edgekiln.api.contents import Contents
from edgekiln.api.job import Job
from edgekiln.compat.onnxruntime._options import Edits
from edgekiln.errors import InputError
from edgekiln.frontends.onnx.parsing import parse


def edited(job: Job, edits: Edits) -> Job:
    if not edits:
        return job
    model = parse(job.source.data)
    for dim in (dim for x in model.graph.input for dim in x.type.tensor_type.shape.dim):
        size = edits.sizes_by_denotation.get(dim.denotation.lower())
        if (size := edits.sizes_by_name.get(dim.dim_param, size)) is None:
            continue
        if dim.dim_value > 0 and dim.dim_value != size:
            raise InputError(f"{dim.denotation} is fixed to {dim.dim_value}, and cannot be {size}")
        dim.dim_value = size
    for tensor in model.graph.initializer:
        if (array := edits.initializers.get(tensor.name)) is not None:
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return _with_model(job, model)


def with_inputs(job: Job, initializers: Collection[str]) -> Job:
    """These are declared as inputs already, so they need only lose their stored values."""
    model = parse(job.source.data)
    for tensor in [x for x in model.graph.initializer if x.name in initializers]:
        model.graph.initializer.remove(tensor)
    return _with_model(job, model)


def _with_model(job: Job, model: ModelProto) -> Job:
    contents = Contents.of(model.SerializeToString())
    return replace(job, source=replace(job.source, contents=contents))
