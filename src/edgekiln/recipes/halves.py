"""A recipe's steps compiled apart from the model, for those who run the model in their own way."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from edgekiln import runtime, targets
from edgekiln.compiler import compile_graph
from edgekiln.dtypes import Array, DType
from edgekiln.frontends.tensor import Tensor
from edgekiln.ir import Builder, Graph, TensorType
from edgekiln.recipes.model import ModelWithRecipe
from edgekiln.recipes.recipe import IMAGE, LONGEST_SIDE
from edgekiln.symbolic import symbol


class Halves:
    """Each half is compiled for the host at its first use, once for images of every size."""

    def __init__(self, model: ModelWithRecipe) -> None:
        self._model, self.recipe = model, model.recipe

    def prepare(self, image: object) -> dict[str, Array]:
        """From an image, H×W×3 uint8 RGB, to the model's inputs."""
        return self._before.run({IMAGE: image})

    def decode(self, outputs: Mapping[str, Array], size: tuple[int, int]) -> dict[str, Array]:
        """From the model's outputs to results, for an image of this height and width."""
        if self.recipe.output.decoder == "none":
            return dict(outputs)
        arrays = [np.array(extent, np.int64) for extent in size]
        arrays += [outputs[name] for name in self._model.bare.output_names]
        return self._after.run({str(i): array for i, array in enumerate(arrays)})

    def for_scoring(self) -> "Halves":
        """With a `decode` that keeps doubtful boxes too."""
        bare, slot = self._model.bare, self._model.slot
        return Halves(ModelWithRecipe(bare, self.recipe.for_scoring(), {slot.name: slot.shape}))

    @cached_property
    def _before(self) -> runtime.Runner:
        b, sides = Builder(), (symbol(name, 1, LONGEST_SIDE) for name in ("height", "width"))
        x, _ = self._model.before(b, (*sides, 3))
        return _loaded(b.finish({self._model.slot.name: x.value}))

    @cached_property
    def _after(self) -> runtime.Runner:
        b, network = Builder(), self._model.network()

        def input(type: TensorType) -> Tensor:  # Numbered, since the model's names could be any.
            return Tensor(b, b.input(str(len(b.inputs)), type), type.dtype)

        b.origins = ("recipe.resize",)
        placements = self._model.place([input(TensorType(DType.i64, ())) for _ in range(2)])
        outputs = {name: input(value.type) for name, value in network.outputs.items()}
        return _loaded(self._model.after(b, network, outputs, placements))


def _loaded(graph: Graph) -> runtime.Runner:
    return runtime.load(compile_graph(graph, targets.find("host"), 1).package)
