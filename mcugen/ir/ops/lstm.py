"""Long short-term memory. Its gates are input, forget, new and output, as in Keras and PyTorch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant, Rescale
from mcugen.ir.op import Trace
from mcugen.ir.ops.gate_curve import LARGEST_RESULT, SIGMOID, TANH, Curve, gated
from mcugen.ir.ops.logistic import INPUT_BITS, RESULT_BITS, tanh_of_thirds
from mcugen.ir.ops.recurrent import Recurrent, States, rescaled
from mcugen.ir.ops.through_time import trace_lstm
from mcugen.ir.tensor import Shape, Tensor

CELL = Quant("int32", 2.0**-RESULT_BITS, 0)
MICRO_CELL_BITS = range(24)  # the fraction bits that TFLite Micro's cell may have here
CELL_HEADROOM = 4  # of a cell that is kept between calls, as it grows in a stream that is longer than calibration's


@dataclass(frozen=True, eq=False, kw_only=True)
class Lstm(Recurrent):
    """cell = forget * cell + input * new; hidden = output * cell_activation(cell). Its states are those two."""

    kind = "lstm"
    gates = 4
    state_count = 2

    gives_cell: bool = False  # the last cell is a second result
    cell_activation: Curve = TANH
    cell_limit: float | None = None  # on its size
    peepholes: Array | None = None  # [3, units]: the cell's weights in the input, forget and output gates
    # With this, it computes as TFLite Micro: the cell is an int16 of this scale, the sums saturate at 16 bits, and
    # the hidden state has the result's integers.
    micro_scale: float | None = None

    @property
    def curves(self) -> tuple[Curve, ...]:
        return *super().curves, self.cell_activation

    def shapes(self, *inputs: Shape) -> tuple[Shape, ...]:
        return self.shape(*inputs), *[(inputs[0][0] * self.units,)] * self.gives_cell

    def trace(self, inputs: Sequence[Array], random: np.random.Generator) -> Trace:
        is_usual = self.curves[2] == TANH and self.peepholes is None and not (self.cell_limit or self.gives_cell)
        return trace_lstm(self, inputs[0]) if is_usual and self.is_plain(inputs) else super().trace(inputs, random)

    def step(self, from_input: Array, states: States) -> States:
        sums, cell = from_input + self.hidden_sums(states[0]), states[1]
        if self.peepholes is not None:
            sums[:2] += self.peepholes[:2, :, None] * cell
        admit, forget = self.gate_activation.forward(self.limited(sums[:2]))
        cell = forget * cell + admit * self.activation.forward(self.limited(sums[2]))
        if self.cell_limit:
            cell = np.clip(cell, -self.cell_limit, self.cell_limit)
        if self.peepholes is not None:
            sums[3] += self.peepholes[2, :, None] * cell
        return [self.gate_activation.forward(self.limited(sums[3])) * self.cell_activation.forward(cell), cell]

    def state_quants(self, result: Quant) -> list[Quant]:
        if self.micro_scale:
            return [result, Quant("int16", self.micro_scale, 0)]
        return [*super().state_quants(result), CELL]

    @property
    def sum_bounds(self) -> tuple[int, int]:
        return (-32768, 32767) if self.micro_scale else super().sum_bounds

    @property
    def cell_bounds(self) -> tuple[int, int]:
        scale, most = (self.micro_scale, 32767) if self.micro_scale else (CELL.scale, LARGEST_RESULT - 1)
        if self.cell_limit is None:
            return ~most, most
        limit = int(min(self.cell_limit / scale, most))
        return -limit, limit

    @property
    def cell_bits(self) -> int:
        return -round(math.log2(self.micro_scale or CELL.scale))

    def micro_rescales(self, result: Quant) -> tuple[Rescale, Rescale, Rescale]:
        """Of the three products: forget * cell, input * new, and output * tanh(cell)."""
        assert self.micro_scale
        gate = 2.0**-RESULT_BITS
        kept, added, shown = (Rescale.of(gate * x, "twice") for x in (1, gate / self.micro_scale, gate / result.scale))
        return kept, added, shown

    def integer_step(self, from_input: Array, states: States, result: Quant) -> States:
        sums = from_input + self.integer_sums(self.layers[1], states[0])
        sums = np.clip(sums, *self.sum_bounds) if self.micro_scale else self.limited(sums)
        (admit, forget, output), new = self.gate_activation.integer(sums[[0, 1, 3]]), self.activation.integer(sums[2])
        if not self.micro_scale:
            cell = np.clip(gated(forget, states[1]) + gated(admit, new), *self.cell_bounds)
            shown = self.cell_activation.integer((cell + 4) >> RESULT_BITS - INPUT_BITS)
            return [self.as_hidden(gated(output, shown)), cell]
        kept, added, to_hidden = self.micro_rescales(result)
        cell = rescaled(forget * states[1], kept) + np.clip(rescaled(admit * new, added), *self.sum_bounds)
        cell, extra = np.clip(cell, *self.cell_bounds), self.cell_bits - INPUT_BITS
        shown = tanh_of_thirds(3 * cell << -extra if extra <= 0 else (3 * cell + (1 << extra - 1)) >> extra)
        return [np.clip(rescaled(output * shown, to_hidden), *self.state_bounds(result)), cell]

    def check_numbers(self, quants: Sequence[Quant], result: Quant | None) -> None:
        if self.cell_limit is not None and not 0 < self.cell_limit < 1e38:
            raise McugenError("its cell's limit must be above 0 and finite")
        if self.micro_scale is not None:
            if not (result and 0 < self.micro_scale < math.inf and self.cell_bits in MICRO_CELL_BITS):
                raise McugenError("its cell must be an int16 with a scale from 2^-23 to 1")
            if self.curves != (TANH, SIGMOID, TANH) or self.limit or self.hidden_bias is not None:
                raise McugenError("in integers, its activation must be tanh")
        if self.peepholes is not None:
            if result:
                raise McugenError("peepholes have no integer form: use a float model, with --precision float32")
            if self.peepholes.shape != (3, self.units) or not np.isfinite(self.peepholes).all():
                raise McugenError("it needs three finite peephole weights for each unit")
        super().check_numbers(quants, result)

    @property
    def is_bounded(self) -> bool:
        return self.cell_activation.is_bounded

    def fixed_results(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> list[Quant | None]:
        """A cell adds up small changes, which bytes would lose."""
        if not (self.gives_cell and (cell := results[1].quant)):
            return [None] * len(results)
        reach = cell.scale * max(cell.high - cell.zero_point, cell.zero_point - cell.low)
        wide = replace(cell, dtype="int16", scale=float(np.float32(CELL_HEADROOM * reach / 32767)), zero_point=0)
        return [None, cell if cell.dtype == "int16" else wide]
