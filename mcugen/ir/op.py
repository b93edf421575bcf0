"""What an operator is, and what it may say about itself.

Operators work on arrays whose LAST axis is the batch, which keeps NumPy's inner loops long. Passes, the quantiser and
the backend ask an operator for its properties. Each default means "do not transform", so it is always safe.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.tensor import Axes, Layout, Shape, Tensor
from mcugen.ir.window import ONE_TAP, SWAP_ROWS_AND_COLUMNS, Border, Window

Range = tuple[float, float]
Bounds = tuple[Array, Array]  # for each channel, the least and the greatest integer
EVERYTHING: Range = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Trace:
    """An operator's result in training, and the ways back from that result's gradient. Neither changes it."""

    result: Array
    to_inputs: Callable[[Array], Sequence[Array]]
    to_parameters: Callable[[Array], Sequence[Array]] = lambda _: ()  # in the order of Op.trained


class InnerLayer(NamedTuple):
    """A dense layer inside an operator, with the integers that it is to take and give."""

    layer: "Op"
    source: Quant
    result: Quant


class Op(ABC):
    """A frozen dataclass of attributes and constants, in a file of its own under ops/."""

    kind: ClassVar[str]  # its name in model files and reports
    arity: ClassVar[int | None] = 1  # None: any number from one up
    trained: ClassVar[tuple[str, ...]] = ()  # the fields that training changes
    takes_int32: ClassVar[bool] = False
    changes_type: ClassVar[bool] = False  # it reads bytes and 16-bit integers, whatever its result's type

    # What it computes.

    @abstractmethod
    def shape(self, *inputs: Shape) -> Shape:
        """The result's shape. Raises McugenError where the inputs or attributes do not fit."""

    @abstractmethod
    def forward(self, inputs: Sequence[Array]) -> Array:
        """The float result, in the inputs' own precision."""

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        """The integer reference: the bytes that the C must give."""
        if self.keeps_quant:
            return self.forward(inputs)
        raise McugenError(f"{self.kind} has no integer form")

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        """The forward pass of training."""
        raise McugenError(f"{self.kind} cannot be trained")

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        """Raise McugenError unless the constants suit floats (result is None) or these integers."""
        if result and self.keeps_quant and any(quant != result for quant in quants):
            raise McugenError("its input and result must have the same scale and zero point")

    def macs(self, result: Shape) -> int:
        """Multiply-accumulates for one sample, without unconnected maps."""
        return 0

    def other_work(self, result: Shape) -> int:
        """What takes much time beside those, as so many of them. Time limits allow for it."""
        return 0

    @property
    def parameter_count(self) -> int:
        """For reports: the numbers that it has learnt, where they are no weights."""
        return 0

    # The graph calls these three. Override them for several results, or for floats and integers together.

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return (self.shape(*inputs),)

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        if len({quant is None for quant in (*inputs, *results)}) > 1:
            raise McugenError("float and integer tensors are mixed")
        if not self.takes_int32 and any(quant and quant.dtype == "int32" for quant in (*inputs, *results)):
            raise McugenError("it does not work on int32")
        self.check_numbers([quant for quant in inputs if quant], results[0])

    def run(
        self, values: Sequence[Array], inputs: Sequence[Quant | None], results: Sequence[Quant | None]
    ) -> list[Array]:
        if results[0]:
            return [self.integer(values, [quant for quant in inputs if quant], results[0])]
        return [self.forward(values)]

    # Its axes and channels.

    pointwise: ClassVar[bool] = False  # it has one input, and does the same to each value by itself
    rearranges: ClassVar[bool] = False  # its result has each value of its one input exactly once

    def permuted(self, axes: Axes) -> "Op | None":
        """The operator for inputs that are transposed by `axes`. Its result is then transposed alike."""
        return self if self.pointwise else None

    def view(self, source: Layout) -> Layout | None:
        """Its result as another look at its input's memory."""
        return None

    @property
    def reach(self) -> Window | None:
        """The part of an input map that each pixel of the result reads. None: any part."""
        return ONE_TAP if self.pointwise else None

    def step_axis(self, axis: int, source: Shape) -> int | None:
        """Where each step along this axis of its inputs gives one step of the result by itself: the result's axis."""
        return axis if self.pointwise else None

    def for_steps(self, axis: int, count: int) -> "Op":
        """Where this is a `step_axis` of its result: the operator for so many steps."""
        return self

    def keeps_channels(self, source: Shape) -> bool:
        """Whether each channel of the result depends on the same channel of its one input alone."""
        return self.pointwise

    def for_channels(self, kept: Array) -> "Op":
        """Where it `keeps_channels`: the operator for these channels alone."""
        return self

    # Its arithmetic.

    def is_identity(self, source: Tensor, result: Tensor) -> bool:
        """Whether its result is just its first input."""
        return False

    @property
    def keeps_order(self) -> bool:
        """Whether the largest input of a vector always gives a largest result, in the same place."""
        return False

    @property
    def gives_probabilities(self) -> bool:
        """Whether, as a classifier's scores, its results are the classes' shares of 1 and no logits."""
        return False

    @property
    def never_falls(self) -> bool:
        """Whether it is `pointwise`, and a larger value never gives a smaller result."""
        return self.pointwise and self.keeps_order

    @property
    def has_gaps(self) -> bool:
        """Whether some finite floats have no finite result, as under a root or a division."""
        return False

    @property
    def passes_gains(self) -> bool:
        """Whether a positive gain on each input channel comes out as the same gain, with the channels in order."""
        return False

    @property
    def result_range(self) -> Range:
        """The values that its first result cannot pass, whatever the input."""
        return EVERYTHING

    @property
    def fills(self) -> tuple[float, ...] | None:
        """Where it only picks among the values of its one input: those that it puts beside them."""
        return () if self.rearranges else None

    def commutes_with(self, gain: Array, offset: Array) -> bool:
        """Whether `value * gain + offset`, by channel, gives the same before it as after it."""
        return False

    def bounds_of(self, source: Bounds, inputs: Sequence[Quant], result: Quant) -> Bounds | None:
        """What its integers stay within, if its one input's stay within `source`."""
        return None

    # Its quantisation.

    keeps_quant: ClassVar[bool] = False  # its integers mean the same going in and coming out

    def tells_apart(self, dtype: str) -> Range:
        """The inputs past which its results, in this integer type, no longer change."""
        return EVERYTHING

    def fixed_result(self, source: Quant, shape: Shape) -> Quant | None:
        """The result's integers, where the operator dictates them. Otherwise calibration chooses."""
        return None

    def fixed_results(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Sequence[Quant | None]:
        """`fixed_result` for each result, in any type. The tensors have the integers that calibration would choose.

        Which results it dictates may depend on those types, but not on the scales. A state follows its update.
        """
        source = inputs[0].quant if inputs else None
        return [source and self.fixed_result(source, results[0].shape), *[None] * (len(results) - 1)]

    def quantized(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> "Op":
        """The float operator's form for these integer tensors."""
        return self

    def inner_layers(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> Sequence[InnerLayer]:
        """After `quantized`: the float layers whose weights the quantiser rounds, and gives to `with_inner_layers`."""
        return ()

    def with_inner_layers(self, layers: Sequence["Op"]) -> "Op":
        return self


class Windowed(Op):
    """An operator that slides a window over a map."""

    window: Window
    pads_with_zero: ClassVar[bool] = True  # otherwise its padding never wins

    @property
    def reach(self) -> Window:
        return self.window

    def permuted(self, axes: Axes) -> Op | None:
        return self.transposed() if axes == SWAP_ROWS_AND_COLUMNS else None

    def transposed(self) -> Self:
        """With rows for columns."""
        return self.with_window(self.window.transposed())

    def padded(self, more: Border) -> Self:
        """The operator that has this border of its input as padding of its own."""
        return self.with_window(self.window.padded(more))

    def cropped(self, window: Window, rows: range, columns: range) -> Self:
        """With only these taps, as the others always fall on padding."""
        return self.with_window(window)

    def for_part(self, window: Window, whole: Shape, part: Shape) -> Self:
        """For a part of its input, which keeps only the padding in this window."""
        return self.with_window(window)

    def with_window(self, window: Window) -> Self:
        fields: Any = self
        changed: Self = replace(fields, window=window)
        return changed
