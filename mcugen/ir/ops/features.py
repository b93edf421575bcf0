"""What the operators that measure frames of a signal share.

They read 16-bit integers and work in integers under every precision, so a float model gets the same features as its
int8 form. `forward` is the ideal that those integers approach, and is what training sees.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.op import Op, Trace
from mcugen.ir.tensor import Shape, shape_text
from mcugen.ir.window import Window

SAMPLES = Quant("int16", 1.0, 0)  # sound, as a microphone gives it
LARGEST_TALLY = (1 << 30) - 1  # and bias, so that their sum fits 32 bits
SAMPLE_WORK = 50  # multiply-accumulates that take as long as one sample of a frame does, at most
CHUNK_ELEMENTS = 1 << 16  # of the frames that are worked on at once, which stay in cache


def count_frames(shape: Shape, frame: int, hop: int) -> int:
    if len(shape) != 3 or shape[0] != 1:
        raise McugenError(f"it needs sound or a window of readings, but gets {shape_text(shape)} values")
    limits.check("its frame", frame, limits.FRAME_STEPS, "steps")
    if min(frame, hop) < 1:
        raise McugenError("its frame and hop must be at least 1")
    if frame > shape[1]:
        raise McugenError(f"its frame of {frame} steps is longer than its input of {shape[1]}")
    frames = (shape[1] - frame) // hop + 1
    limits.check("its input, cut into frames,", frames * frame * shape[2], limits.TENSOR_ELEMENTS, "elements")
    return frames


def check_samples(source: Quant | None) -> None:
    if not source or (source.dtype, source.zero_point) != ("int16", 0):
        raise McugenError("it reads 16-bit integers whose zero point is 0")


@dataclass(frozen=True, eq=False, kw_only=True)
class Features(Op):
    """A signal of (1, steps, channels) to (1, frames, channels × `count`), with each channel's features together."""

    changes_type = True

    frame: int  # steps
    hop: int  # steps from one frame to the next
    center: Array | None = None  # a result is (feature - center) / spread, so that all can share one scale
    spread: Array | None = None

    @property
    @abstractmethod
    def count(self) -> int:
        """Features of one frame of one channel. Raises McugenError where the attributes do not fit."""

    @abstractmethod
    def measure(self, frames: Array) -> Array:
        """From float rows of `frame` values to rows of `count`."""

    @abstractmethod
    def tally(self, frames: Array, step: float) -> Array:
        """`measure` in integers, which stay within `LARGEST_TALLY`. The input's integers are `step` apart."""

    @abstractmethod
    def units(self, step: float) -> tuple[Array, Array]:
        """For each of `count`: feature = tally * first + second."""

    def shape(self, *inputs: Shape) -> Shape:
        frames, width = count_frames(inputs[0], self.frame, self.hop), inputs[0][2] * self.count
        for array in (self.center, self.spread):
            if array is not None and not (array.shape == (width,) and np.isfinite(array).all()):
                raise McugenError(f"its center and spread must be {width} finite numbers each")
        if self.spread is not None and self.spread.min() <= 0:
            raise McugenError("its spread must be above 0")
        return 1, frames, width

    def other_work(self, result: Shape) -> int:
        return math.prod(result) // self.count * self.frame * SAMPLE_WORK

    @property
    def reach(self) -> Window:
        return Window((1, self.frame), (1, self.hop))

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        check_samples(inputs[0])
        if results[0] and results[0].dtype == "int32":
            raise McugenError("it does not give int32")

    def forward(self, inputs: Sequence[Array]) -> Array:
        found = self._by_frame(inputs[0].astype(np.result_type(inputs[0], np.float32), copy=False), None)
        found -= 0 if self.center is None else self.center[:, None]
        found /= 1 if self.spread is None else self.spread[:, None]
        return found

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        return Trace(self.forward(inputs), lambda _: ())  # nothing that learns comes before it

    def tally_scaling(self, source: Quant, channels: int) -> tuple[Array, Array]:
        """For each value of a frame: result = (tally + first) * second."""
        unit, offset = (np.tile(part, channels) for part in self.units(source.scale))
        bias = np.rint((offset - (0 if self.center is None else self.center)) / unit)
        factors = unit / (1 if self.spread is None else self.spread)
        return np.clip(bias, -LARGEST_TALLY, LARGEST_TALLY).astype(np.int64), factors

    def run(
        self, values: Sequence[Array], inputs: Sequence[Quant | None], results: Sequence[Quant | None]
    ) -> list[Array]:
        source, result = inputs[0], results[0]
        assert source
        bias, factors = self.tally_scaling(source, values[0].shape[2])
        sums = self._by_frame(values[0], source.scale) + bias[:, None]
        if result is None:
            return [sums.astype(np.float32) * factors.astype(np.float32)[:, None]]
        return [result.saturate(Rescale.of(factors / result.scale).apply(sums) + result.zero_point)]

    def _by_frame(self, signal: Array, step: float | None) -> Array:
        """`measure`, or with a step `tally`, of every frame; the batch is last, before and after."""
        by_sample = np.ascontiguousarray(signal[0].T)
        frames = sliding_window_view(by_sample, self.frame, axis=2)[:, :, :: self.hop].swapaxes(1, 2)
        parts = []
        for chunk in np.array_split(frames, min(len(frames), math.ceil(frames.size / CHUNK_ELEMENTS))):
            rows = chunk.reshape(-1, self.frame)
            parts.append(self.measure(rows) if step is None else self.tally(rows, step))
        return np.ascontiguousarray(np.moveaxis(np.concatenate(parts).reshape(*frames.shape[:2], -1), 0, -1))[None]
