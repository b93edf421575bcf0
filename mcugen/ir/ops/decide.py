"""A classifier's answer: the class with the top score or UNKNOWN, and a confidence from 0 to 100.

It works in levels: an integer tensor's own integers, or a float tensor's values in whole steps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.op import Op
from mcugen.ir.ops.arg_max import INDEX
from mcugen.ir.probe import MOST_LEVEL, Probe, levels
from mcugen.ir.tensor import Shape, Tensor

UNKNOWN = -1
ONE_BITS, OCTAVE_BITS = 15, 8  # fraction bits of a class's odds against the best, and of their logarithm
SLOPE, BEND = 21512, 20  # 2^-f is 1 - f * (0.6565 - 0.1565 * f), within 0.3%
MOST_CLASSES = 32767


@dataclass(frozen=True, eq=False, kw_only=True)
class Decide(Op):
    """It reads the scores, and then a tensor for each probe. It gives the class and the confidence as int32."""

    kind = "decide"
    arity = None
    changes_type = True

    sharpness: float  # the natural logarithm of the odds that one level of the scores stands for
    step: float | None = None  # of float scores
    rival: int | None = None  # the level of one more score: class 0's beside a lone score, and otherwise no class's
    floor: int | None = None  # the least top score of a known input
    probes: tuple[Probe, ...] = ()
    no_share: int | None = None  # where the scores are probabilities: the level of 0. `sharpness` is then one level's

    def shape(self, *inputs: Shape) -> Shape:
        count = math.prod(inputs[0])
        bounded = all(abs(level or 0) <= MOST_LEVEL + 1 for level in (self.rival, self.floor, self.no_share))
        bounded &= self.step is None or 1e-30 <= self.step <= 1e30
        if not (bounded and 0 < self.sharpness < math.inf and count <= MOST_CLASSES):
            raise McugenError("its scores or their bounds are out of range")
        if len(inputs) != 1 + len(self.probes) or (count == 1 and (self.rival is None or self.no_share is not None)):
            raise McugenError("it needs a tensor for each probe, and a rival for a lone score")
        for probe, shape in zip(self.probes, inputs[1:], strict=True):
            probe.check(math.prod(shape), max(count, 2))
        return (2,)

    def check_types(self, inputs: Sequence[Quant | None], results: Sequence[Quant | None]) -> None:
        for quant, scaling in zip(inputs, (self.step, *(probe.scaling for probe in self.probes)), strict=True):
            if (quant is None) == (scaling is None) or (quant and quant.dtype == "int32"):
                raise McugenError("it reads integers of 8 or 16 bits, or floats that it scales")
        if results[0] != INDEX:
            raise McugenError("its result must be a plain int32")

    def fixed_results(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> list[Quant | None]:
        return [INDEX]

    def forward(self, inputs: Sequence[Array]) -> Array:
        scores, *probed = (values.reshape(-1, values.shape[-1]).T for values in inputs)
        best = self.best(scores)
        known = self.top(scores) >= (-math.inf if self.floor is None else self.floor)
        for probe, rows in zip(self.probes, probed, strict=True):
            known &= probe.admits(rows, best)
        return np.array([np.where(known, best, UNKNOWN), known * self.confidence(scores)], np.int32)

    def integer(self, inputs: Sequence[Array], quants: Sequence[Quant], result: Quant) -> Array:
        return self.forward(inputs)

    @property
    def rate(self) -> tuple[int, int]:
        """A multiplier under 2^15 and a right shift, from levels to octaves with OCTAVE_BITS fraction bits.

        For probabilities, it is from levels to percent.
        """
        factor = self.sharpness * ((1 << OCTAVE_BITS) / math.log(2) if self.no_share is None else 100)
        shift = int(np.clip(15 - math.frexp(factor)[1], 0, 30))
        return min(round(factor * 2**shift), MOST_LEVEL), shift

    # These take a row of scores for each sample.

    def best(self, scores: Array) -> Array:
        if scores.shape[1] == 1:
            return np.asarray(scores[:, 0] > (0 if self.step else self.rival), np.int64)
        return np.asarray(scores.argmax(axis=1))

    def top(self, scores: Array) -> Array:
        return levels(scores.max(axis=1), self.step)

    def gaps(self, scores: Array) -> Array:
        """The levels by which each class, and any rival, lies below the best."""
        with np.errstate(all="ignore"):
            wide = scores if self.step else scores.astype(np.int64)
            gaps = levels(wide.max(axis=1, keepdims=True) - wide, self.step)
        if self.rival is not None:
            lead = self.top(scores)[:, None] - self.rival
            gaps = np.hstack([np.maximum(-lead, 0), np.maximum(lead, 0)] if scores.shape[1] == 1 else [gaps, lead])
        return np.maximum(gaps, 0)

    def confidence(self, scores: Array) -> Array:
        """The best class's share of the softmax, in percent."""
        multiplier, shift = self.rate
        if self.no_share is not None:
            share = np.maximum(self.top(scores) - self.no_share, 0)
            return np.asarray(np.minimum((share * multiplier + (1 << shift >> 1)) >> shift, 100))
        octaves, part = np.divmod(self.gaps(scores) * multiplier >> shift, 1 << OCTAVE_BITS)
        odds = ((1 << ONE_BITS) - (part * (SLOPE - BEND * part) >> OCTAVE_BITS)) >> np.minimum(octaves, ONE_BITS + 1)
        total = odds.sum(axis=1)
        return np.asarray(((100 << ONE_BITS) + total // 2) // total)
