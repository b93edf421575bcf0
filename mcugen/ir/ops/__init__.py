"""The operators, a file each: shape, float forward and backward, and the integer reference."""

from mcugen.ir.graph import Op
from mcugen.ir.ops.activation import Activation
from mcugen.ir.ops.add import Add
from mcugen.ir.ops.affine import Affine
from mcugen.ir.ops.average_pool import AveragePool
from mcugen.ir.ops.clip import Clip
from mcugen.ir.ops.concat import Concat
from mcugen.ir.ops.constant import Constant
from mcugen.ir.ops.conv import Conv
from mcugen.ir.ops.dense import Dense
from mcugen.ir.ops.linear import Linear
from mcugen.ir.ops.max_pool import MaxPool
from mcugen.ir.ops.multiply import Multiply
from mcugen.ir.ops.pad import Pad
from mcugen.ir.ops.reshape import Reshape
from mcugen.ir.ops.softmax import Softmax
from mcugen.ir.ops.transpose import Transpose
from mcugen.ir.ops.window import Window

__all__ = [
    "OPERATORS",
    "Activation",
    "Add",
    "Affine",
    "AveragePool",
    "Clip",
    "Concat",
    "Constant",
    "Conv",
    "Dense",
    "Linear",
    "MaxPool",
    "Multiply",
    "Pad",
    "Reshape",
    "Softmax",
    "Transpose",
    "Window",
]

_ALL: tuple[type[Op], ...] = (
    Activation,
    Add,
    Affine,
    AveragePool,
    Clip,
    Concat,
    Constant,
    Conv,
    Dense,
    MaxPool,
    Multiply,
    Pad,
    Reshape,
    Softmax,
    Transpose,
)
OPERATORS = {op.kind: op for op in _ALL}
