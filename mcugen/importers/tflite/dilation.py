"""Keras writes a dilated convolution as a plain one between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND."""

from dataclasses import replace

import numpy as np

from mcugen.importers.tflite.file import Operator, TfliteFile
from mcugen.ir.ops import Window

# The operators before the last, from the last up. A 1-D layer has the reshapes too.
PATTERNS = [
    [*reshape[:1], convolution, *reshape[1:], "SPACE_TO_BATCH_ND"]
    for convolution in ("CONV_2D", "DEPTHWISE_CONV_2D")
    for reshape in ([], *([after, before] for after in ("RESHAPE", "SQUEEZE") for before in ("RESHAPE", "EXPAND_DIMS")))
]


def with_dilations(file: TfliteFile) -> list[Operator]:
    """The file's operators, with each such chain's last as the one convolution that it stands for."""
    producers = {operator.outputs[0]: operator for operator in file.operators if operator.outputs and operator.inputs}
    return [
        _merged(file, operator, producers) if operator.kind == "BATCH_TO_SPACE_ND" else operator
        for operator in file.operators
    ]


def _merged(file: TfliteFile, last: Operator, producers: dict[int, Operator]) -> Operator:
    chain = [last]
    while len(chain) < 5 and chain[-1].kind != "SPACE_TO_BATCH_ND" and chain[-1].inputs[0] in producers:
        chain.append(producers[chain[-1].inputs[0]])
    if [operator.kind for operator in chain[1:]] not in PATTERNS:
        return last
    first, convolution = chain[-1], chain[len(chain) // 2]
    numbers = [file.tensors[index] for index in (*first.inputs[1:], *last.inputs[1:])]
    if any(tensor.data is None for tensor in numbers) or not _is_plain(file, chain):
        return last
    block, padding, same_block, cropping = (tensor.stored() for tensor in numbers)
    if not np.array_equal(block, same_block) or len(block) != (2 if len(chain) == 3 else 1):
        return last
    top, bottom, left, right = [0, 0, *(padding - cropping).ravel().tolist()][-4:]
    rows, columns = [1, *block.tolist()][-2:]
    window = Window((1, 1), padding=(top, bottom, left, right), dilation=(rows, columns))
    return replace(convolution, inputs=[first.inputs[0], *convolution.inputs[1:]], outputs=last.outputs, window=window)


def _is_plain(file: TfliteFile, chain: list[Operator]) -> bool:
    """Whether the convolution slides one place at a time, and the other operators only move integers."""
    convolution = chain[len(chain) // 2]
    options = convolution.options
    gaps = {options.StrideH(), options.StrideW(), options.DilationHFactor(), options.DilationWFactor()}
    moves = [(file.tensors[each.inputs[0]], file.tensors[each.outputs[0]]) for each in chain if each is not convolution]
    source, result = (file.tensors[index].shape for index in (convolution.inputs[0], convolution.outputs[0]))
    size = file.tensors[convolution.inputs[1]].shape
    is_valid = all(result[axis] == source[axis] - size[axis] + 1 for axis in (1, 2))
    is_row = len(chain) == 3 or source[1] == 1
    return gaps == {1} and is_valid and is_row and all(before.quant == after.quant for before, after in moves)
