"""A model's input as a window on a stream of readings."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcugen import limits
from mcugen.errors import UsageError
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.tensor import Shape, shape_text

DECISIONS_PER_SECOND = 10  # for sound, where the model does not say


@dataclass(frozen=True)
class Signal:
    """The input is `planes` x `window` x `row` values. Only an input that has its channels first has several planes."""

    planes: int
    window: int  # steps in time
    row: int
    is_sound: bool  # its readings are 16-bit samples, and otherwise floats in natural units
    rate_hz: float | None

    @classmethod
    def of(cls, model: Model) -> Self:
        graph = model.graph
        if len(graph.inputs) > 1:
            raise UsageError(f"--stride needs a model with one input, but this one has {len(graph.inputs)}")
        source, shape = graph.inputs[0], _seen_shape(graph)
        planes = shape[0] if model.channels_first and math.prod(shape[1:]) > 1 else 1
        sizes = [size for size in shape[planes > 1 :] if size > 1]
        is_one_step = not sizes or (graph.states and planes == len(sizes) == 1)
        window = model.reading.window or (1 if is_one_step else sizes[0])
        if source.size % (planes * window):
            raise UsageError(f"--stride: the model's {shape_text(source.shape)} input is no window of {window} steps")
        is_sound = source.quant == Quant("int16", 1.0, 0) and not source.is_converted
        signal = cls(planes, window, source.size // (planes * window), is_sound, model.reading.rate_hz)
        by_place = [source.scaling.mean, source.scaling.gain] if source.scaling else []
        for pairs in [np.arange(source.shape[-1])] if source.ranking else by_place:
            steps = signal.as_readings(pairs.reshape(-1)[None].repeat(source.size // pairs.size, 0))
            if (steps != steps[0]).any():
                raise UsageError("--stride: this model scales or ranks a reading by its place in the window")
        return signal

    @property
    def channels(self) -> int:
        return self.planes * self.row

    def as_readings(self, windows: Array) -> Array:
        """Inputs, one after the other, as a row for each step."""
        return windows.reshape(-1, self.planes, self.window, self.row).swapaxes(1, 2).reshape(-1, self.channels)

    def as_input(self, readings: Array) -> Array:
        """The last window of the readings, flat."""
        return readings[-self.window :].reshape(self.window, self.planes, self.row).swapaxes(0, 1).ravel()


def _seen_shape(graph: Graph) -> Shape:
    """A flat input has the shape that the model first gives it."""
    source = graph.inputs[0]
    readers = graph.readers[source.name]
    reshapes = len(source.shape) == len(readers) == 1 and readers[0].op.rearranges
    return graph.shapes[readers[0].name] if reshapes else source.shape


def check_stride(model: Model, stride: int) -> None:
    if not 0 <= stride <= limits.TENSOR_ELEMENTS:
        raise UsageError(f"--stride is a number of readings from 0 to {limits.TENSOR_ELEMENTS:,}, not {stride}")
    if stride and (only := model.reading.stride or Signal.of(model).window) != stride and model.graph.states:
        raise UsageError(f"this model keeps state from call to call, so its --stride can only be {only}")


def default_stride(model: Model) -> int:
    """For a model that was trained on windows or sound: the steps from one result to the next. Otherwise 0."""
    reading, graph = model.reading, model.graph
    if not reading.window:
        return 0
    try:
        signal = Signal.of(model)
    except UsageError:
        return 0
    if reading.stride or not (signal.is_sound and signal.rate_hz):
        return reading.stride or max(reading.window // 2, 1)
    hop = max(
        (max(reach.stride) for node in graph.readers[graph.inputs[0].name] if (reach := node.op.reach)), default=1
    )
    return max(round(signal.rate_hz / DECISIONS_PER_SECOND / hop), 1) * hop
