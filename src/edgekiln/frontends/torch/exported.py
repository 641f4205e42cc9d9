"""Programs that `torch.export` has traced and saved."""

import io
import itertools
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch._export.utils import _get_shape_env_from_gm
from torch._higher_order_ops.effects import with_effects
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as trees

from edgekiln.errors import Error, InputError, ModelError, Refusal, UnsupportedError
from edgekiln.frontends.torch.decomposing import decompositions
from edgekiln.frontends.torch.model import Port, TorchModel
from edgekiln.ir import Shape
from edgekiln.symbolic import Symbol, substitute, symbols_of

_MOST_SIZES_CHECKED = 1024


def load(data: bytes) -> TorchModel:
    try:
        with _quietly(), _unknown_classes_as_dicts(data):
            saved = torch.export.load(io.BytesIO(data))
            guards = _guards_of(saved)
            _drop_ranges_of_formulas(saved)
            program = saved.run_decompositions(decompositions())
            names = _output_names(program.call_spec.out_spec)
    except Error:
        raise
    except Exception as fault:  # PyTorch has no narrower base for what a file can cause.
        reason = str(fault).strip().partition("\n")[0] or type(fault).__name__
        raise ModelError(f"PyTorch {torch.__version__} cannot read it: {reason}") from fault
    given, constants, arguments = _arguments(program)
    results = _results(program, names)
    return TorchModel(program.graph_module, given, results, constants, _Guards(guards, arguments))


@contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch warns of its own deprecations, and logs a traceback for a damaged file."""
    with warnings.catch_warnings(), mock.patch.object(logging.getLogger("torch.export"), "warning"):
        warnings.simplefilter("ignore")
        yield


@contextmanager
def _unknown_classes_as_dicts(data: bytes) -> Iterator[None]:
    """Only its keys matter of a class that holds the results, so its package need not be here."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        texts = [archive.read(x) for x in archive.namelist() if x.endswith("/models/model.json")]
    known = trees.SERIALIZED_TYPE_TO_PYTHON_TYPE
    found = re.findall(rb'\\"type\\": \\"([\w.]+)\\"', b"".join(texts))
    with mock.patch.dict(known, {x.decode(): dict for x in found if x.decode() not in known}):
        yield


def _guards_of(program: Any) -> Any:
    """PyTorch writes them only for a program that has kept its example, and for most callers."""
    nodes = program.graph.find_nodes(op="placeholder")
    pairs = zip(nodes, program.graph_signature.input_specs, strict=True)
    examples = [node.meta.get("val") for node, spec in pairs if spec.kind == InputKind.USER_INPUT]
    if not examples:
        return lambda: None
    example = program.example_inputs or trees.tree_unflatten(examples, program.call_spec.in_spec)
    with (
        mock.patch.object(program, "_example_inputs", example),
        mock.patch("torch.export._unlift._ok_to_generate_guards_fn", return_value=True),
    ):
        return program.module()._guards_fn


def _drop_ranges_of_formulas(program: Any) -> None:
    """Loading files the range of a size like `n + 1` among the symbols', where tracing trips."""
    if known := _get_shape_env_from_gm(program.graph_module):
        for formula in [x for x in known.var_to_range if not x.is_Symbol]:
            del known.var_to_range[formula]


def _arguments(program: Any) -> tuple[dict[str, Port], dict[Any, Any], list[Any]]:
    """The tensors that a caller gives, all that is constant, and the caller's arguments."""
    stored = {**program.state_dict, **program.constants}
    placeholders = program.graph.find_nodes(op="placeholder")
    given, constants, arguments = {}, {}, []
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        example = node.meta.get("val")
        if spec.kind != InputKind.USER_INPUT:
            constants[node] = stored.get(spec.target)
            continue
        arguments.append(node)
        if isinstance(example, torch.Tensor):
            given[node.name] = Port(node)
        elif isinstance(example, torch.SymInt):
            reason = "a plain integer that varies is not supported; pass it in a tensor"
            raise UnsupportedError([Refusal(node.name, "input", reason)])
        else:
            constants[node] = example
    return given, constants, arguments


def _results(program: Any, names: Sequence[str]) -> dict[str, Port]:
    specs = program.graph_signature.output_specs
    if effects := program.graph.find_nodes(op="call_function", target=with_effects):
        reason = "it may print or raise an error, which is not supported"
        raise UnsupportedError([Refusal(x.name, str(x.args[1]), reason) for x in effects])
    if changed := [x for x in specs if x.kind != OutputKind.USER_OUTPUT]:
        reason = "a run changes it, and models keep no state; make it an input and an output"
        raise UnsupportedError([Refusal(str(x.target), "mutation", reason) for x in changed])
    nodes = zip(names, program.graph.output_node().args[0], strict=True)
    if not (found := {name: Port(x) for name, x in nodes if isinstance(x, torch.fx.Node)}):
        raise ModelError("the model has no outputs")
    return found


def _output_names(spec: Any) -> list[str]:
    """By their keys, as in "logits". Those without any are "output", or "output_0" and so on."""

    def paths(spec: Any) -> Iterator[list[str]]:
        if spec.is_leaf():
            yield []
        keys = spec.context if isinstance(spec.context, list) else []
        keys = keys[0] if keys and isinstance(keys[0], list) else keys  # A dataclass's.
        for number, child in enumerate(spec.children()):
            key = str(keys[number] if len(keys) == spec.num_children else number)
            yield from ([key, *path] for path in paths(child))

    names = ["_".join(x if x and not x[0].isdigit() else ["output", *x]) for x in paths(spec)]
    return names if len(set(names)) == len(names) else [f"output_{i}" for i in range(len(names))]


@dataclass(frozen=True)
class _Guards:
    """What tracing assumed of the sizes, such as that a branch is taken."""

    function: Any
    arguments: Sequence[Any]

    def __call__(self, shapes: Mapping[str, Shape]) -> None:
        for sizes in _samples(sorted(symbols_of(itertools.chain(*shapes.values())))):
            fixed = {name: [substitute(x, sizes) for x in shape] for name, shape in shapes.items()}
            try:
                self.function(*(self._example(node, fixed) for node in self.arguments))
            except (AssertionError, ArithmeticError) as fault:
                listed = ", ".join(f"{name!r} {tuple(shape)}" for name, shape in fixed.items())
                raise InputError(f"the program was not exported for {listed}: {fault}") from None

    @staticmethod
    def _example(node: Any, shapes: Mapping[str, Sequence[object]]) -> Any:
        if node.name not in shapes:
            return node.meta.get("val")
        return torch.empty(shapes[node.name], device="meta")


def _samples(symbols: Sequence[Symbol]) -> Iterator[dict[Symbol, int]]:
    """Each symbol's values in turn, with the others all at their least and all at their most."""
    for ends in {s: s.lo for s in symbols}, {s: s.hi for s in symbols}:
        yield ends
        for s in symbols:
            values = range(s.lo, s.hi + 1)
            half = _MOST_SIZES_CHECKED // 2
            yield from ({**ends, s: x} for x in {*values[:half], *values[-half:]})
