"""Rounding a layer's weights so that their errors cancel, where its inputs tend to move together.

Each weight is rounded in turn, and the later ones take up its error as a least-squares fit would have them
(the method of optimal brain quantisation and GPTQ).
"""

from dataclasses import dataclass

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array
from mcugen.ir.op import Op
from mcugen.ir.ops import Conv, Dense

WIDEST_FILTER = 1024  # weights; the work grows with the square
PATCHES = 8192  # about so many of a convolution's windows are looked at
DAMPING = 1e-4  # of the mean square input, added to each input's own
DOUBT = 0.3  # and this times weights / patches, since few patches show chance relations


@dataclass(eq=False)
class _Products:
    total: Array
    patches: int = 0


def error_spreads(graph: Graph, inputs: Array) -> dict[str, Array]:
    """For each layer, an upper triangle: row i is what the later weights give up for an error of 1 in weight i."""
    products: dict[str, _Products] = {}
    for batch in interpreter.batches(graph, inputs):
        for name, tensor in interpreter.walk(graph, batch):
            for reader in () if name in graph.quants else graph.readers[name]:
                if (patches := _patches(reader.op, np.moveaxis(tensor, 0, -1), len(inputs))) is not None:
                    found = products.setdefault(reader.name, _Products(np.zeros((len(patches), len(patches)))))
                    found.total += patches @ patches.T
                    found.patches += patches.shape[1]
    return {name: _spread(found) for name, found in products.items() if found.total.any()}


def _patches(op: Op, values: Array, samples: int) -> Array | None:
    """[weights of one filter, patches], for the layers that this suits."""
    if not isinstance(op, Conv | Dense) or op.step is not None or not 1 < op.weight[0].size <= WIDEST_FILTER:
        return None
    if isinstance(op, Dense):
        return values.astype(np.float64)
    if op.groups > 1:
        return None
    height, width = op.window.placements(values.shape[:3])
    pixels = np.random.RandomState(0).permutation(height * width)[: -(-PATCHES // samples)]
    taps = [tap[pixels // width, pixels % width] for tap in op.window.taps(op.window.pad(values, 0))]
    return np.moveaxis(np.stack(taps), 1, 2).reshape(op.weight[0].size, -1).astype(np.float64)


def _spread(found: _Products) -> Array:
    size = len(found.total)
    damped = found.total * size / np.trace(found.total) + np.eye(size) * (DAMPING + DOUBT * size / found.patches)
    triangle = np.linalg.cholesky(np.linalg.inv(damped), upper=True)
    return np.asarray(triangle / np.diag(triangle)[:, None])


def round_with_feedback(steps: Array, spread: Array, most: int) -> Array:
    """Integers from -most to most for [filters, weights]. A weight of 0 stays 0, since the C may skip it."""
    wanted = np.ascontiguousarray(steps.T)
    integers, errors = np.zeros_like(wanted), np.zeros_like(wanted)
    for index, shares in enumerate(np.ascontiguousarray(spread.T)):
        target = wanted[index] - shares[:index] @ errors[:index]
        integers[index] = np.where(wanted[index] == 0, 0, np.clip(np.rint(target), -most, most))
        errors[index] = target - integers[index]
    return integers.T
