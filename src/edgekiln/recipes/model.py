"""A model with a recipe's steps around it, which the rest of the compiler takes for any other."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgekiln.dtypes import Array, DType
from edgekiln.errors import InputError
from edgekiln.frontends.model import DeclaredInput, SourceModel
from edgekiln.frontends.tensor import Tensor, constant
from edgekiln.ir import Builder, Graph, Shape, TensorType
from edgekiln.recipes import decoding, feeding, fitting
from edgekiln.recipes.recipe import IMAGE, Recipe
from edgekiln.symbolic import lower

_USUAL_IMAGE = (480, 640, 3)


class ModelWithRecipe:
    inputs = (DeclaredInput(IMAGE, DType.u8, ("height", "width", 3), _USUAL_IMAGE),)

    def __init__(
        self, bare: SourceModel, recipe: Recipe, shapes: Mapping[str, Sequence[object]]
    ) -> None:
        """`shapes` may settle the bare model's input."""
        if len(bare.inputs) != 1:
            names = ", ".join(repr(x.name) for x in bare.inputs) or "none"
            raise InputError(f"a recipe feeds a model of one input, and this one has {names}")
        self.bare, self.recipe = bare, recipe
        (own,) = bare.inputs
        self.slot = feeding.find_slot(recipe.input, own.name, shapes.get(own.name, own.shape))
        self.output_names = decoding.result_names(recipe.output, bare.output_names)
        is_decoded = recipe.output.decoder != "none"
        self.output_quantizations = {} if is_decoded else bare.output_quantizations
        self.external_files = bare.external_files

    def to_graph(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array] | None = None
    ) -> Graph:
        b, network = Builder(), self.network()
        x, placements = self.before(b, shapes[IMAGE])
        copies = {network.inputs[0]: x.value}
        for node in network.nodes:
            results = b.copy(node, [copies[value] for value in node.inputs])
            copies.update(zip(node.results, results, strict=True))
        for value in copies.values():  # A name must still tell which tensor is meant.
            value.name = "" if value.name == IMAGE else value.name
        outputs = {name: Tensor(b, copies[v], v.dtype) for name, v in network.outputs.items()}
        return self.after(b, network, outputs, placements)

    def network(self) -> Graph:
        return self.bare.to_graph({self.slot.name: self.slot.shape})

    def before(self, b: Builder, shape: Shape) -> tuple[Tensor, list[fitting.Placement]]:
        """Add the input `image` and the steps that make the network's input of it."""
        if min(map(lower, shape)) < 1:
            raise InputError(f"input {IMAGE!r} must have at least one row and one column")
        image = Tensor(b, b.input(IMAGE, TensorType(DType.u8, shape)), DType.u8)
        b.origins = ("recipe.resize",)
        whole = constant(b, np.zeros((), np.int64))
        placements = self.place([whole.size(dim) for dim in shape[:2]])
        pixels = fitting.fitted(image, self.recipe.resize, placements)
        b.origins = ("recipe.input",)
        x = feeding.fed(pixels, self.recipe.input, self.slot, self.bare.inputs[0])
        x.value.name = self.slot.name
        return x, placements

    def place(self, extents: Sequence[Tensor]) -> list[fitting.Placement]:
        return fitting.place(self.recipe.resize, extents, self.slot.size)

    def after(
        self,
        b: Builder,
        network: Graph,
        outputs: Mapping[str, Tensor],
        placements: Sequence[fitting.Placement],
    ) -> Graph:
        """Finish the graph with the steps that make results of the network's outputs."""
        b.origins = ("recipe.output",)
        scales = self.bare.output_quantizations
        results = decoding.decoded(self.recipe.output, network, outputs, scales, placements)
        return b.finish({name: x.value for name, x in results.items()}).without_dead_nodes()
