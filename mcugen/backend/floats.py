"""The routines for functions of floats. None of them needs libm."""

from dataclasses import dataclass

import numpy as np

from mcugen.backend.step import Parameters, Routine
from mcugen.ir.ops import Activation, Clip
from mcugen.targets.target import Target

EXP = Routine("exp", code_bytes=150, symbol="exp_of")
FPU = Routine("fpu", helpers=("assembly",))
LOG = Routine("log", code_bytes=260, symbol="log_of")
SIGMOID = Routine("sigmoid", code_bytes=60, helpers=(EXP,))
ERFC = Routine("erfc", code_bytes=300, helpers=(EXP,), symbol="erfc_of")
POWER = Routine("power", code_bytes=400, helpers=(EXP, LOG), symbol="raised_to")
MULTIPLIED_POWERS = range(1, 6)  # exponents that are written out as products
CALLS = {"elu": (EXP,), "erf": (ERFC,), "exp": (EXP,), "gelu": (ERFC,), "softplus": (EXP, LOG)}
CALLS |= {"gelu_tanh": (SIGMOID,), "swish": (SIGMOID,)}


@dataclass(frozen=True)
class ClipRange(Parameters):
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Piecewise(Parameters):
    function: str
    slope: float
    factors: int = 0  # of a power that is written out


def square_root(target: Target) -> Routine:
    return Routine("sqrt", code_bytes=150, helpers=("assembly",) if target.has("fpu") else (), symbol="sqrt_of")


def float_function(target: Target, op: object) -> Routine:
    if isinstance(op, Clip):
        low, high = (None if abs(bound) > np.finfo(np.float32).max else bound for bound in op.bounds)
        return Routine("clip", ClipRange(low, high))
    assert isinstance(op, Activation)
    tanh = Routine("tanh", code_bytes=130, helpers=(FPU,) * target.has("fpu"), symbol="tanh_of")
    if whole := {"tanh": tanh, "sigmoid": SIGMOID, "log": LOG, "sqrt": square_root(target)}.get(op.function):
        return whole
    factors = int(op.slope) if op.function == "power" and op.slope in MULTIPLIED_POWERS else 0
    calls = (CALLS | {"rsqrt": (square_root(target),), "power": () if factors else (POWER,)}).get(op.function, ())
    symbol = "exponential_of" if op.function == "exp" else f"{op.function}_of"
    return Routine("piecewise", Piecewise(op.function, op.slope, factors), 100 * bool(calls), calls, symbol)
