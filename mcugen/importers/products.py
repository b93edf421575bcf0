"""Matrix products of any two tensors, and Einstein sums."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers import layers
from mcugen.importers.builder import Builder, Computed, Fixed, Operand
from mcugen.ir.numerics import Rescale
from mcugen.ir.ops import Dense, MatMul, Sum
from mcugen.ir.tensor import shape_text

Labels = list[str]  # one for each axis


def reshaped(builder: Builder, tensor: Operand, shape: Sequence[int]) -> Operand:
    if isinstance(tensor, Computed):
        return builder.reshape(tensor, shape)
    return replace(tensor, values=tensor.values.reshape(shape), step=None)


def transposed(builder: Builder, tensor: Operand, axes: Sequence[int]) -> Operand:
    if isinstance(tensor, Computed):
        return builder.transpose(tensor, axes)
    return replace(tensor, values=tensor.values.transpose(axes), step=None)


def flipped(builder: Builder, tensor: Operand) -> Operand:
    """With rows for columns."""
    return transposed(builder, tensor, (*range(len(tensor.shape) - 2), -1, -2))


def matmul(builder: Builder, first: Operand, second: Operand, *, factor: Rescale | None = None) -> Computed:
    """As NumPy's."""
    shapes = builder.batch_shape(first), builder.batch_shape(second)
    rank, gone = max(*map(len, shapes), 2), [axis for axis in (-2, -1) if len(shapes[axis]) == 1]
    left, right = (
        reshaped(builder, tensor, (1,) * (rank - len(shape)) + shape)
        for tensor, shape in ((first, shapes[0]), (second, (*shapes[1], 1) if -1 in gone else shapes[1]))
    )
    op = MatMul(left.shape[-1], factor=factor)
    shape = op.shape(left.shape, right.shape)
    builder.works_along([0] if shape[0] > 1 or (rank == 2 and isinstance(right, Computed)) else [])
    result = _as_dense(builder, left, right)
    if not result and (
        turned := isinstance(left, Fixed) and _as_dense(builder, *(flipped(builder, t) for t in (right, left)))
    ):
        result = builder.transpose(turned, (*range(rank - 2), -1, -2))
    if not result:
        frame = [*(axis for axis in range(rank - 2) if shape[axis] > 1), rank - 2, rank - 1]
        names = [layers.operand(builder, tensor, frame) for tensor in (left, right)]
        result = Computed.of(builder.emit(op, *names), shape)
    return layers.squeeze(builder, result, gone) if gone else result


def _as_dense(builder: Builder, value: Operand, weights: Operand) -> Computed | None:
    """One matrix of float weights makes a dense layer, whose kernels are faster."""
    if isinstance(value, Fixed) or isinstance(weights, Computed) or weights.quant or math.prod(weights.shape[:-2]) > 1:
        return None
    weight = np.ascontiguousarray(weights.values.reshape(weights.shape[-2:]).T, np.float32)
    return layers.dense(builder, Dense(weight=weight, bias=np.zeros(len(weight), np.float32)), value)


def einsum(builder: Builder, equation: str, tensors: Sequence[Operand]) -> Operand:
    builder.works_along([0])
    terms, wanted = _parsed(equation, tensors)
    pending = sorted(zip(tensors, terms, strict=True), key=lambda pair: isinstance(pair[0], Fixed))
    tensor, labels = pending.pop(0)
    while pending:
        other, its = pending.pop(0)
        needed = {*wanted, *(label for _, later in pending for label in later)}
        first, second = (
            _summed(builder, tensor, labels, {*needed, *its}),
            _summed(builder, other, its, {*needed, *labels}),
        )
        tensor, labels = _contracted(builder, *first, *second, needed)
    tensor, labels = _summed(builder, tensor, labels, set(wanted))
    return transposed(builder, tensor, [labels.index(label) for label in wanted])


def _parsed(equation: str, tensors: Sequence[Operand]) -> tuple[list[Labels], Labels]:
    """The axes of an ellipsis are labelled by their distance from its end."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    texts, term = given.split(","), r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
    if len(texts) != len(tensors) or not all(re.fullmatch(term, text) for text in (*texts, result)):
        raise McugenError(f"its equation {equation!r} does not fit its inputs")

    def spelled(text: str, count: int) -> Labels:
        before, dots, after = text.partition("...")
        return [*before, *(map(str, range(count, 0, -1)) if dots else ()), *after]

    counts = [len(tensor.shape) - len(text.replace(".", "")) for text, tensor in zip(texts, tensors, strict=True)]
    terms, once = (
        list(map(spelled, texts, counts)),
        sorted(k for k, n in Counter(given).items() if n == 1 and k.isalpha()),
    )
    for labels, tensor in zip(terms, tensors, strict=True):
        if len(set(labels)) < len(labels):
            raise McugenError("a diagonal is not supported")
        if len(labels) != len(tensor.shape):
            raise McugenError(f"its equation {equation!r} does not fit a {shape_text(tensor.shape)} input")
    return terms, spelled(result if arrow else "..." + "".join(once), max(counts))


def _summed(builder: Builder, tensor: Operand, labels: Labels, needed: set[str]) -> tuple[Operand, Labels]:
    if not (axes := tuple(axis for axis, label in enumerate(labels) if label not in needed)):
        return tensor, labels
    kept = [label for label in labels if label in needed]
    if isinstance(tensor, Fixed):
        return Fixed(np.asarray(tensor.values.sum(axes))), kept
    return layers.reduce(builder, tensor, axes, keep=False, op=Sum()), kept


def _contracted(
    builder: Builder, first: Operand, ours: Labels, second: Operand, theirs: Labels, needed: set[str]
) -> tuple[Operand, Labels]:
    shared = [label for label in ours if label in theirs]
    stack, inner = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in labels if label not in shared] for labels in (ours, theirs))
    sizes = dict(zip(ours, first.shape, strict=True)), dict(zip(theirs, second.shape, strict=True))

    def matrices(tensor: Operand, size: dict[str, int], down: Labels, across: Labels) -> Operand:
        ordered = transposed(builder, tensor, [list(size).index(label) for label in (*stack, *down, *across)])
        groups = *([label] for label in stack), down, across
        return reshaped(builder, ordered, [math.prod(size[label] for label in group) for group in groups])

    product = matmul(builder, matrices(first, sizes[0], rows, inner), matrices(second, sizes[1], inner, columns))
    shape = *product.shape[:-2], *(sizes[0][label] for label in rows), *(sizes[1][label] for label in columns)
    return builder.reshape(product, shape), stack + rows + columns
