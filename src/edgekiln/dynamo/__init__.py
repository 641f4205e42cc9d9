"""The back end of `torch.compile(model, backend="edgekiln")`, which PyTorch finds by its name."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config, partitioners
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from edgekiln.dynamo.options import Options
from edgekiln.dynamo.part import Part
from edgekiln.dynamo.splitting import split
from edgekiln.dynamo.trial import is_random, refusals
from edgekiln.frontends.torch.decomposing import decompositions, keeping_resizes


def backend(
    module: Any,
    examples: Sequence[Any],
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`mode` chooses among Inductor's habits, and means nothing here."""
    lower = aot_autograd(
        fw_compiler=partial(_compile, Options.of(options or {})),
        bw_compiler=lambda backward, examples: _boxed(backward),
        decompositions=decompositions(),
        partition_fn=_saving_least,
    )
    with keeping_resizes():
        compiled: Callable[..., Any] = lower(module, examples)
    return compiled


def _compile(options: Options, module: Any, examples: Sequence[Any]) -> Callable[..., Any]:
    refused = refusals(module)
    if reasons := sorted({f"{x.op} ({x.reason})" for x in refused.values()}):
        warnings.warn(f"edgekiln leaves these to PyTorch: {'; '.join(reasons)}", stacklevel=2)
    facts = torch._guards.TracingContext.get().fw_metadata
    lasting = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
    given = enumerate(module.graph.find_nodes(op="placeholder"))
    weights = {x for i, x in given if i in lasting and not has_free_symbols(x.meta["val"])}
    return _boxed(split(module, refused, weights, partial(Part, options)))


def _saving_least(joint: Any, *arguments: Any, **named: Any) -> Any:
    """Where gradients are possible, the backward pass recomputes whatever it needs.

    So a caller who forgets `no_grad` loses little. Random numbers cannot be drawn again.
    """
    if any(map(is_random, joint.graph.nodes)):
        return partitioners.default_partition(joint, *arguments, **named)
    with config.patch(activation_memory_budget=0):
        return partitioners.min_cut_rematerialization_partition(joint, *arguments, **named)


def _boxed(module: Any) -> Callable[..., Any]:
    """Takes its arguments as one list, as PyTorch prefers."""
    forward = module.forward

    def run(arguments: Sequence[Any]) -> Any:
        return forward(*arguments)

    vars(run)["_boxed_call"] = True
    return run
