"""Adds a recurrent layer with all of its results. `tidy` later drops those that nothing reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mcugen.errors import McugenError
from mcugen.importers import moves
from mcugen.importers.builder import Builder, Computed, Fixed, Operand
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Constant, Lstm
from mcugen.ir.ops.recurrent import Recurrent
from mcugen.ir.tensor import shape_text


class LayerResults(NamedTuple):
    steps: Computed  # the hidden state after each, with the input's axes
    states: list[Operand]  # the last ones, each [sequences, units]


def with_all_results(op: Recurrent) -> Recurrent:
    return replace(op, every_step=True, gives_cell=True) if isinstance(op, Lstm) else replace(op, every_step=True)


def recurrent(
    builder: Builder,
    op: Recurrent,
    source: Computed,
    time_axis: int,
    states: Sequence[Operand] = (),
    quants: Sequence[Quant | None] = (None, None),
) -> LayerResults:
    """`source` has its steps along axis 0 or 1, its sequences along the other, and then its features."""
    if len(source.shape) != 3:
        raise McugenError(f"its {shape_text(source.shape)} input is no batch of sequences")
    if all(isinstance(state, Fixed) and not state.values.any() for state in states):
        states = ()
    builder.works_along([0 if states else time_axis])
    frame = (1 - time_axis, time_axis, 2)
    inputs = [builder.stored(source, frame), *(_state(builder, state) for state in states)]
    steps, *cell = builder.emit_several(with_all_results(op), inputs, quants[: op.state_count])
    result = Computed.of(steps, (*source.shape[:2], op.units), frame)
    hidden = moves.along(builder, result, time_axis, 0 if op.backwards else -1)
    return LayerResults(result, [hidden, *(Computed.of(name, hidden.shape) for name in cell)])


def constant(builder: Builder, state: Fixed) -> str:
    values = state.quant.quantize(state.values) if state.quant else state.values.astype("float32")
    return builder.emit_several(Constant(values.ravel()), (), [state.quant])[0]


def _state(builder: Builder, state: Operand) -> str:
    if isinstance(state, Fixed):
        return constant(builder, state)
    return builder.stored(state, range(len(state.shape)), (state.size,))
