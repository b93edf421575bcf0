"""Backpropagation through time for GRU and LSTM layers with the usual activations, on one sequence a sample.

A step has few values, so its time goes on NumPy's calls. The loops therefore do only what depends on the step before:
one product gives every gate's sum, and the derivatives are worked out for all steps at once.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.op import Trace
from mcugen.ir.ops.channels import sum_first_axis

if TYPE_CHECKING:
    from mcugen.ir.ops.recurrent import Recurrent

FLUSH_STEPS, TINY = 8, 1e-15  # a fading gradient becomes 0 before it is denormal, which slows many CPUs a hundredfold


class _Unrolled:
    """`stacked[t]` is what step t reads: the hidden state, the input and a 1."""

    def __init__(self, layer: "Recurrent", values: Array) -> None:
        self.layer, self.units, (_, steps, features, batch) = layer, layer.units, values.shape
        self.order = slice(None, None, -1 if layer.backwards else 1)
        self.stacked = np.empty((steps + 1, self.units + features + 1, batch), values.dtype)
        self.hidden = self.stacked[:, : self.units]
        self.hidden[0], self.stacked[:-1, self.units : -1], self.stacked[:, -1] = 0, values[0, self.order], 1
        weight = np.hstack([layer.hidden_weight, layer.input_weight, layer.bias[:, None]])
        self.weight = weight.reshape(layer.gates, self.units, -1)

    def by_step(self, *shape: int) -> Array:
        return np.empty((self.layer.steps, *shape, *self.hidden.shape[1:]), self.hidden.dtype)

    def steps_back(self, gradient: Array, carried: Array) -> Iterator[int]:
        """Each step from the last, with `carried[0]` as the gradient of the hidden state that it makes."""
        carried[0] += 0 if self.layer.every_step else gradient
        for step in reversed(range(self.layer.steps)):
            if self.layer.every_step:
                carried[0] += gradient[0, self.order][step]
            if step % FLUSH_STEPS == 0:
                carried += TINY
                carried -= TINY
            yield step

    def trace(self, weight: Array, to_sums: Callable[[Array], Array], merge: Callable[[Array], Array]) -> Trace:
        """`to_sums` gives the gradient of each step's `weight @ stacked`; `merge` takes `weight`'s to the layer's."""
        units, known = self.units, dict[int, tuple[Array, Array]]()

        def of_sums(gradient: Array) -> Array:
            if id(gradient) not in known:
                known[id(gradient)] = to_sums(gradient), gradient
            return known[id(gradient)][0]

        def to_parameters(gradient: Array) -> list[Array]:
            read = np.ascontiguousarray(self.stacked[:-1].swapaxes(1, 2))
            whole = merge(sum_first_axis(of_sums(gradient) @ read))
            return [whole[:, units:-1], whole[:, :units], whole[:, -1]]

        result = self.hidden[1:][self.order][None].copy() if self.layer.every_step else self.hidden[-1]
        to_input = np.ascontiguousarray(weight[:, units:-1].T)
        return Trace(result, lambda gradient: [(to_input @ of_sums(gradient))[None, self.order]], to_parameters)


def _as_sigmoid(tanhs: Array) -> None:
    """sigmoid(x) = (1 + tanh(x / 2)) / 2, where the weights were halved."""
    tanhs *= 0.5
    tanhs += 0.5


def trace_gru(layer: "Recurrent", values: Array) -> Trace:
    """The new gate's sum is kept in two parts, from the hidden state and from the input."""
    net = _Unrolled(layer, values)
    units, hidden, gates = net.units, net.hidden, net.by_step(4)
    weight = net.weight[[0, 1, 2, 2]]
    weight[2, :, units:], weight[3, :, :units] = 0, 0
    halved = (weight * np.array([0.5, 0.5, 1, 1], weight.dtype)[:, None, None]).reshape(4 * units, -1)
    weight, sums = weight.reshape(4 * units, -1), gates.reshape(len(gates), 4 * units, -1)
    update, reset, recalled, new = gates.swapaxes(0, 1)
    by_step = zip(sums, net.stacked, gates[:, :2], update, reset, recalled, new, hidden, hidden[1:], strict=False)
    for own, read, both, z, r, part, n, before, after in by_step:
        np.matmul(halved, read, out=own)
        _as_sigmoid(np.tanh(both, out=both))
        part *= r
        n += part
        np.tanh(n, out=n)
        np.subtract(before, n, out=after)
        after *= z
        after += n

    def to_sums(gradient: Array) -> Array:
        slopes = net.by_step(4)  # of the next hidden state, by each sum
        to_update, to_reset, to_recalled, to_new = slopes.swapaxes(0, 1)
        rest = 1 - update
        np.multiply(hidden[1:] - new, rest, out=to_update)
        np.multiply(1 - np.square(new), rest, out=to_new)
        np.multiply(to_new, reset, out=to_recalled)
        np.multiply(to_new - to_recalled, recalled, out=to_reset)
        found, back = slopes.reshape(sums.shape), np.ascontiguousarray(weight[: 3 * units, :units].T)
        carried = np.zeros_like(hidden[:1])
        for step in net.steps_back(gradient, carried):
            slopes[step] *= carried
            carried *= update[step]
            carried += back @ found[step, : 3 * units]
        return found

    def merge(whole: Array) -> Array:
        whole[2 * units : 3 * units, units:] = whole[3 * units :, units:]
        return whole[: 3 * units]

    return net.trace(weight, to_sums, merge)


def trace_lstm(layer: "Recurrent", values: Array) -> Trace:
    """The gates are put in the order output, input, forget, new, so that the sigmoids lie together."""
    net = _Unrolled(layer, values)
    units, hidden, gates, shown = net.units, net.hidden, net.by_step(4), net.by_step()
    weight = net.weight[[3, 0, 1, 2]]
    halved = (weight * np.array([0.5, 0.5, 0.5, 1], weight.dtype)[:, None, None]).reshape(4 * units, -1)
    weight, sums = weight.reshape(4 * units, -1), gates.reshape(len(gates), 4 * units, -1)
    (output, admit, forget, new), (added, kept) = gates.swapaxes(0, 1), net.by_step(2).swapaxes(0, 1)
    cell = np.zeros_like(hidden[0])
    for step, own in enumerate(sums):
        np.tanh(np.matmul(halved, net.stacked[step], out=own), out=own)
        _as_sigmoid(own[: 3 * units])
        np.multiply(admit[step], new[step], out=added[step])
        np.add(np.multiply(forget[step], cell, out=kept[step]), added[step], out=cell)
        np.multiply(np.tanh(cell, out=shown[step]), output[step], out=hidden[step + 1])

    def to_sums(gradient: Array) -> Array:
        slopes = np.subtract(1, gates)  # of the hidden state by the output gate's sum, and of the cell by the others
        for gate, product in enumerate((hidden[1:], added, kept)):
            slopes[:, gate] *= product
        np.subtract(admit, added * new, out=slopes[:, 3])
        to_cell = output - hidden[1:] * shown
        found, back = slopes.reshape(sums.shape), np.ascontiguousarray(weight[:, :units].T)
        of_hidden, of_cell = carried = np.zeros((2, *cell.shape), cell.dtype)
        for step in net.steps_back(gradient, carried):
            of_cell += of_hidden * to_cell[step]
            slopes[step, 0] *= of_hidden
            slopes[step, 1:] *= of_cell
            of_cell *= forget[step]
            np.matmul(back, found[step], out=of_hidden)
        return found

    return net.trace(weight, to_sums, lambda whole: np.roll(whole, -units, axis=0))
