"""What an operator says about itself is true. Passes rely on it without knowing the operator."""

import itertools

import numpy as np
import pytest

from mcugen.ir.ops import OPERATORS, Reshape
from mcugen.ir.tensor import Layout
from tests.operators.examples import EXAMPLES, MAPS, start


def uses(kind):
    """The operator in each of its examples: a function that runs it, its inputs and its result, batch last."""
    for example, shape in itertools.product(EXAMPLES[kind], MAPS.values()):
        builder = example(start(shape))
        node = next(node for node in reversed(builder.nodes[1:]) if node.op.kind == kind)
        quants = [builder.quants[name] for name in node.inputs], [result.quant for result in node.outputs]

        def run(op, inputs, quants=quants):
            return op.run(inputs, *quants)[0]

        inputs = [builder.values[name] for name in node.inputs]
        yield node.op, run, inputs, run(node.op, inputs)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("kind", OPERATORS)
def test_claims_about_axes(kind):
    for op, run, inputs, result in uses(kind):
        assert result.shape[:-1] == op.shapes(*(values.shape[:-1] for values in inputs))[0]
        for axes in itertools.permutations(range(3)) if {each.ndim for each in (*inputs, result)} == {4} else ():
            if other := op.permuted(axes):
                assert_close(run(other, [values.transpose(*axes, 3) for values in inputs]), result.transpose(*axes, 3))
        if inputs and (view := op.view(Layout.packed(inputs[0].shape[:-1]))):
            assert np.array_equal(inputs[0].reshape(-1, result.shape[-1])[view.positions()], result)
        if op.rearranges:
            assert np.array_equal(np.sort(result, axis=None), np.sort(inputs[0], axis=None))
        if op.pointwise:
            assert_close(run(op, [inputs[0].ravel()[::-1, None]]).ravel(), result.ravel()[::-1])


@pytest.mark.parametrize("kind", OPERATORS)
def test_claims_about_channels_and_arithmetic(kind):
    for op, run, inputs, result in uses(kind):
        if inputs and op.keeps_channels(inputs[0].shape[:-1]):
            kept = np.array([0, 3])
            assert_close(run(op.for_channels(kept), [inputs[0][..., kept, :]]), result[..., kept, :])
        if op.never_falls:
            assert np.all(np.diff(run(op, [np.linspace(-9, 9, 99, dtype=np.float32)[:, None]]).ravel()) >= 0)
        gain, offset = np.float32([2, 0.5, 1, 3]), np.float32([1, 0, -1, 2])
        if op.commutes_with(gain, offset):
            assert_close(
                run(op, [inputs[0] * gain[:, None] + offset[:, None]]), result * gain[:, None] + offset[:, None]
            )
        if op.passes_gains:  # small values stay within a clip's bounds
            assert_close(
                run(op, [values * 2e-3 for values in inputs]), 2 * run(op, [values * 1e-3 for values in inputs])
            )


@pytest.mark.parametrize("kind", OPERATORS)
def test_nothing_is_read_outside_the_reach(kind):
    for op, run, inputs, result in uses(kind):
        if window := op.reach:
            changed = [values.copy() for values in inputs]
            for values in changed:
                values[:, window.span[1] - window.padding[2] :] //= 2
            assert np.array_equal(run(op, changed)[:, 0], result[:, 0])


@pytest.mark.parametrize("kind", OPERATORS)
def test_steps_that_are_said_to_stand_alone_do(kind):
    for op, run, inputs, result in uses(kind):
        shape = max((values.shape[:-1] for values in inputs), key=np.prod, default=())
        for axis, steps in enumerate(shape):
            if steps > 1 and (along := op.step_axis(axis, shape)) is not None:
                later = [np.delete(values, 0, axis) if values.shape[axis] == steps else values for values in inputs]
                assert_close(run(op.for_steps(along, steps - 1), later), np.delete(result, 0, along))


def test_a_reshape_views_strided_memory_exactly_where_numpy_can():
    random = np.random.default_rng(0)
    memory = np.arange(4 * 6 * 4).reshape(4, 6, 4)
    for _ in range(300):
        seen = memory[tuple(slice(random.integers(2), None, random.choice([1, 1, 2, -1])) for _ in range(3))]
        seen = seen.transpose(random.permutation(3) if random.random() < 0.5 else range(3))
        first = random.choice([size for size in range(1, seen.size + 1) if seen.size % size == 0])
        to = (int(first), 1, seen.size // int(first))
        layout = Layout(seen.shape, tuple(stride // seen.itemsize for stride in seen.strides), int(seen.flat[0]))
        view = Reshape(to).view(layout)
        assert bool(view) == np.shares_memory(seen.reshape(to), memory)
        assert not view or np.array_equal(view.positions(), seen.reshape(to))
