"""Rounding a layer's weights and bias to integers."""

from dataclasses import dataclass

import numpy as np

from edgekiln.dtypes import Array
from edgekiln.quantizer.layers import Layer
from edgekiln.quantizer.moments import Moments
from edgekiln.quantizer.pairs import MOST_PAIR, largest_pair, with_safe_pairs
from edgekiln.quantizer.ranges import LEAST_SCALE, Range
from edgekiln.quantizer.settings import Settings

MOST_WEIGHT = 127
_MOST_BIAS = 2**24  # Weights that would need more are negligible beside their bias.
_DAMPING = 0.02
_FEW_PATCHES = 4


@dataclass(frozen=True)
class Weights:
    """Shaped as `Layer.matrix` and `Layer.bias` are."""

    matrix: Array
    scales: Array
    bias: Array
    """In units of the input's scale times the weights'."""


def round_weights(layer: Layer, input: Range, moments: Moments, settings: Settings) -> Weights:
    scales = _scales(layer, input)
    exact = layer.matrix.reshape(*scales.shape, -1) / scales[..., None]
    bias = layer.bias / (scales.astype(np.float64) * input.scale)
    if settings.compensate and moments.count:
        rounded = _compensated(exact, moments, centred=settings.correct_bias)
    else:
        rounded = np.rint(exact)
    if _sums_pairs(layer):
        rounded = with_safe_pairs(rounded.reshape(layer.matrix.shape)).reshape(exact.shape)
    if settings.correct_bias and moments.count:
        drift = rounded @ moments.rounded_mean[..., None] - exact @ moments.exact_mean[..., None]
        bias -= drift[..., 0] * moments.count / (moments.count + _FEW_PATCHES)
    matrix = rounded.astype(np.int8).reshape(layer.matrix.shape)
    return Weights(matrix, scales, np.rint(bias).astype(np.int32))


def _sums_pairs(layer: Layer) -> bool:
    return layer.kind != "depthwise"


def _scales(layer: Layer, input: Range) -> Array:
    """One for each output channel, coarse enough for its bias to fit an i32 with room to spare."""
    for_weights = abs(layer.matrix).max((2, 3)) / MOST_WEIGHT
    if _sums_pairs(layer):
        for_weights = np.maximum(for_weights, largest_pair(layer.matrix) / (MOST_PAIR - 1))
    for_bias = abs(layer.bias.astype(np.float64)) / input.scale / _MOST_BIAS
    scales = np.maximum(for_weights, for_bias)
    return np.asarray(
        np.maximum(np.where(scales > 0, scales, scales.max()), LEAST_SCALE), np.float32
    )


def _compensated(exact: Array, moments: Moments, *, centred: bool) -> Array:
    """Rounds `[groups, outputs, terms]` a term at a time, as GPTQ does.

    Errors `e` in the weights put the power `e H e` into a sum, where `H` holds the products of the
    inputs. With `H = L Lᵀ` that is `|Lᵀ e|²`, whose term `i` involves only `e[i:]`. So going
    backwards, each weight can be nudged to cancel what is already lost. The strongest go first.
    """
    products = moments.products(centred=centred)
    width = products.shape[-1]
    power = np.einsum("...ii->...i", products)  # A view, so that this damps the diagonal.
    power += 1 / 12 + (_DAMPING + width / moments.count / 4) * power.mean(-1, keepdims=True)
    order = power.argsort(-1, kind="stable")[..., None]
    products = np.take_along_axis(np.take_along_axis(products, order, -2), order.mT, -1)
    lower = np.linalg.cholesky(products)
    nudges = np.ascontiguousarray(lower.mT / np.einsum("...ii->...i", lower)[..., None], np.float32)

    weights = np.take_along_axis(moments.in_blocks(exact.mT), order, -2)
    errors, rounded = np.zeros_like(weights), np.empty_like(weights)
    for i in reversed(range(width)):
        term, done = np.s_[..., i : i + 1, :], slice(i + 1, None)
        wanted = weights[term] + nudges[term][..., done] @ errors[..., done, :]
        rounded[term] = np.rint(wanted).clip(-MOST_WEIGHT, MOST_WEIGHT)
        errors[term] = weights[term] - rounded[term]
    rounded = np.take_along_axis(rounded, order.argsort(-2), -2)
    return rounded.reshape(len(exact), -1, exact.shape[1])[:, : exact.shape[2]].mT
