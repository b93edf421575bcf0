"""The samples that test a board, and their right answers."""

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT
from mcugen.ir.numerics import Array
from mcugen.runners.code import Code
from mcugen.runners.probes import probe_inputs
from mcugen.runners.reference import Reference

STORED_SAMPLES = 4
SENT_SAMPLES, REAL_SAMPLES = 9, 6  # most are real, so that the median time is a typical one


def board_inputs(code: Code) -> Array:
    """The model's own samples, if it has any, then noise and extremes."""
    inputs = probe_inputs(code.model, SENT_SAMPLES)
    if calibration := code.model.calibration:
        inputs = np.concatenate([interpreter.quantize_input(code.graph, calibration.x[:REAL_SAMPLES]), inputs])
    return inputs[:SENT_SAMPLES]


def stored_samples(code: Code) -> Array:
    """A row of bytes for each: the input, then each output's lowest and highest right value."""
    inputs, output = board_inputs(code)[:STORED_SAMPLES], code.graph.output
    reference = Reference(code.graph, inputs)
    expected, allowance = reference.rows(output), reference.allowance(output)
    ranges = np.stack([expected - allowance, expected + allowance], axis=-1).astype(code.stored(output).dtype)
    return np.hstack([code.stored(INPUT).pack(inputs), ranges.reshape(len(inputs), -1).view(np.uint8)])
