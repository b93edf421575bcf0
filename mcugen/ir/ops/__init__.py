"""The operators, a file each. A line here is all that the model file needs to store one."""

from mcugen.ir.op import Op
from mcugen.ir.ops.activation import Activation as Activation
from mcugen.ir.ops.add import Add as Add
from mcugen.ir.ops.affine import Affine as Affine
from mcugen.ir.ops.arg_max import ArgMax as ArgMax
from mcugen.ir.ops.average_pool import AveragePool as AveragePool
from mcugen.ir.ops.broadcast import Broadcast as Broadcast
from mcugen.ir.ops.clip import Clip as Clip
from mcugen.ir.ops.concat import Concat as Concat
from mcugen.ir.ops.constant import Constant as Constant
from mcugen.ir.ops.conv import Conv as Conv
from mcugen.ir.ops.convert import Dequantize as Dequantize
from mcugen.ir.ops.convert import Quantize as Quantize
from mcugen.ir.ops.decide import Decide as Decide
from mcugen.ir.ops.dense import Dense as Dense
from mcugen.ir.ops.divide import Divide as Divide
from mcugen.ir.ops.extremum import Extremum as Extremum
from mcugen.ir.ops.gather import Gather as Gather
from mcugen.ir.ops.gru import Gru as Gru
from mcugen.ir.ops.interleave import Interleave as Interleave
from mcugen.ir.ops.l2_normalize import L2Normalize as L2Normalize
from mcugen.ir.ops.layer_norm import LayerNorm as LayerNorm
from mcugen.ir.ops.linear import Linear as Linear
from mcugen.ir.ops.lstm import Lstm as Lstm
from mcugen.ir.ops.matmul import MatMul as MatMul
from mcugen.ir.ops.max_pool import MaxPool as MaxPool
from mcugen.ir.ops.micro_frontend import MicroFrontend as MicroFrontend
from mcugen.ir.ops.multiply import Multiply as Multiply
from mcugen.ir.ops.nearest import Nearest as Nearest
from mcugen.ir.ops.pad import Pad as Pad
from mcugen.ir.ops.power import Power as Power
from mcugen.ir.ops.prelu import PRelu as PRelu
from mcugen.ir.ops.reduce import Least as Least
from mcugen.ir.ops.reduce import Sum as Sum
from mcugen.ir.ops.reshape import Reshape as Reshape
from mcugen.ir.ops.resize import Resize as Resize
from mcugen.ir.ops.rnn import Rnn as Rnn
from mcugen.ir.ops.short_activation import ShortActivation as ShortActivation
from mcugen.ir.ops.slice import Slice as Slice
from mcugen.ir.ops.softmax import Softmax as Softmax
from mcugen.ir.ops.spectrogram import Spectrogram as Spectrogram
from mcugen.ir.ops.squared_difference import SquaredDifference as SquaredDifference
from mcugen.ir.ops.statistics import Statistics as Statistics
from mcugen.ir.ops.transpose import Transpose as Transpose
from mcugen.ir.ops.trees import Trees as Trees
from mcugen.ir.window import Window as Window

OPERATORS: dict[str, type[Op]] = {
    op.kind: op for op in list(globals().values()) if isinstance(op, type) and hasattr(op, "kind")
}
