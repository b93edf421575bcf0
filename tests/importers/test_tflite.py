"""What converters leave in TFLite files, and what is refused."""

import numpy as np
import pytest

from mcugen import McugenError
from mcugen.importers.tflite.model import read_tflite
from mcugen.ir import interpreter
from tests.importers.oracles import run_micro, run_model
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes
from tests.support import assert_exact

PLAIN = {"Padding": 1, "StrideH": 1, "StrideW": 1}


def random_bytes(*shape):
    return np.random.default_rng(0).integers(-127, 128, shape).astype(np.int8)


def int8(*shape, scale=0.05, zero_point=3, **more):
    return Tensor(shape, "int8", scale, zero_point, **more)


def dense(source, outputs=5):
    weights = constant(random_bytes(outputs, source.shape[-1]), "int8", 0.004)
    return Operator("FULLY_CONNECTED", [source, weights, None], int8(source.shape[0], outputs), "FullyConnectedOptions")


def assert_micros_bytes(*operators):
    content = tflite_bytes(*operators)
    graph = read_tflite(content).graph
    inputs = random_bytes(20, *graph.input_shape).astype(graph.inputs[0].quant.dtype)
    found = interpreter.run(graph, inputs)[0].ravel()
    np.testing.assert_array_equal(found, run_micro(content, inputs).ravel(), strict=True)
    return graph


def refusal(*operators, **edges):
    with pytest.raises(McugenError) as caught:
        read_tflite(tflite_bytes(*operators, **edges))
    return str(caught.value)


def test_float_edges_become_the_conversion_functions():
    layer = dense(int8(1, 8))
    before = Operator("QUANTIZE", [Tensor((1, 8))], layer.inputs[0])
    content = tflite_bytes(before, layer, Operator("DEQUANTIZE", [layer.output], Tensor((1, 5))))
    model, x = read_tflite(content), random_bytes(50, 8) / np.float32(40)
    assert [node.op.kind for node in model.graph.nodes] == ["dense"]
    np.testing.assert_array_equal(run_model(model, x), run_micro(content, x)[:, 0])


def test_byte_edges_stay_bytes():
    layer = dense(int8(1, 8))
    before = Operator("QUANTIZE", [Tensor((1, 8), "uint8", 0.05, 131)], layer.inputs[0])
    after = Operator("QUANTIZE", [layer.output], Tensor((1, 5), "uint8", 0.05, 131))
    assert_exact(assert_micros_bytes(before, layer, after), on=("host",), trace=False)


def test_a_float_operator_among_int8_ones_becomes_a_table():
    first, last, floats = dense(int8(1, 8)), dense(int8(1, 5, scale=0.007)), (Tensor((1, 5)), Tensor((1, 5)))
    middle = [
        Operator("DEQUANTIZE", [first.output], floats[0]),
        Operator("TANH", [floats[0]], floats[1]),
        Operator("QUANTIZE", [floats[1]], last.inputs[0]),
    ]
    content, stored = tflite_bytes(first, *middle, last), random_bytes(50, 8)
    graph = read_tflite(content).graph
    assert [node.op.kind for node in graph.nodes] == ["dense", "activation", "dense"]
    assert np.array_equal(interpreter.run(graph, stored)[0], run_micro(content, stored)[:, 0])


def test_a_rescaling_factor_is_right_to_its_last_bit():
    source, result = int8(1, 1, scale=0.0123457, zero_point=0), int8(1, 256, scale=3001.7, zero_point=0)
    weights, factor = constant(np.ones((256, 1)), "int8", 0.0456789), 0.0123457 * 0.0456789 / 3001.7
    halves = constant(np.round((np.arange(-128, 128) + 0.5) / factor), "int32", 0.0123457 * 0.0456789)
    content = tflite_bytes(Operator("FULLY_CONNECTED", [source, weights, halves], result, "FullyConnectedOptions"))
    inputs = np.arange(-128, 128, dtype=np.int8)[:, None]
    assert np.array_equal(interpreter.run(read_tflite(content).graph, inputs)[0], run_micro(content, inputs)[:, 0])


@pytest.mark.parametrize("is_row", [False, True])
def test_space_to_batch_around_a_convolution_is_a_dilation(is_row):
    """TFLite Micro's SPACE_TO_BATCH_ND pads with any value, so its dilated convolution is the reference."""
    rows = () if is_row else (7,)
    source, result = int8(1, *rows, 10, 2), int8(1, *rows, 10, 3, scale=0.2)
    block, padding, cropping = ([3], [(3, 5)], [(0, 2)]) if is_row else ([2, 3], [(2, 3), (3, 5)], [(0, 1), (0, 2)])
    count, height = (3, (1, 1)) if is_row else (6, (6, 4))
    split, summed = int8(count, height[0], 6, 2), int8(count, height[1], 4, 3, scale=0.2)
    weights = constant(random_bytes(3, 1 if is_row else 3, 3, 2), "int8", 0.004)
    bias = constant([50, -900, 0], scale=0.0002)
    chain = [Operator("CONV_2D", [split, weights, bias], summed, "Conv2DOptions", PLAIN)]
    if is_row:
        chain.insert(0, Operator("EXPAND_DIMS", [int8(3, 6, 2), constant(-3)], split))
        chain.append(Operator("RESHAPE", [summed, constant([-1, 4, 3])], int8(3, 4, 3, scale=0.2)))
    before = Operator("SPACE_TO_BATCH_ND", [source, constant(block), constant(padding)], chain[0].inputs[0])
    after = Operator("BATCH_TO_SPACE_ND", [chain[-1].output, constant(block), constant(cropping)], result)
    options = PLAIN | {"Padding": 0, "DilationHFactor": 2, "DilationWFactor": 3}
    source, result = int8(1, *rows or [1], 10, 2), int8(1, *rows or [1], 10, 3, scale=0.2)
    dilated = tflite_bytes(Operator("CONV_2D", [source, weights, bias], result, "Conv2DOptions", options))
    inputs = random_bytes(9, *rows, 10, 2)
    found = interpreter.run(read_tflite(tflite_bytes(before, *chain, after)).graph, inputs)[0]
    np.testing.assert_array_equal(found.ravel(), run_micro(dilated, inputs).ravel())


def test_computed_shapes_are_worked_out():
    source, rows = int8(1, 4, 3, signature=(-1, 4, 3)), int8(1, 1, signature=(-1, -1))
    shape, leading, count, packed = (Tensor(size, "int32") for size in [(3,), (2,), (), (2,)])
    layer = dense(int8(4, 3))
    layer.inputs[0], layer.output = rows, int8(1, 5, signature=(-1, 5))
    content = tflite_bytes(
        Operator("SHAPE", [source], shape),
        Operator("STRIDED_SLICE", [shape, *map(constant, ([0], [2], [1]))], leading, "StridedSliceOptions"),
        Operator("REDUCE_PROD", [leading, constant([0])], count, "ReducerOptions"),
        Operator("PACK", [count, constant(3)], packed, "PackOptions"),
        Operator("RESHAPE", [source, packed], rows),
        layer,
    )
    inputs = random_bytes(9, 4, 3)
    expected = run_micro(tflite_bytes(dense(int8(4, 3))), inputs)
    np.testing.assert_array_equal(interpreter.run(read_tflite(content).graph, inputs)[0], expected)


def test_float16_weights_are_widened():
    half, weights = constant([[1.5, -2], [0.25, 4]], "float16"), Tensor((2, 2))
    layer = Operator("FULLY_CONNECTED", [Tensor((1, 2)), weights], Tensor((1, 2)))
    model = read_tflite(tflite_bytes(Operator("DEQUANTIZE", [half], weights), layer, inputs=layer.inputs[:1]))
    assert run_model(model, np.array([[2, 1]])).tolist() == [[1, 4.5]]


def test_a_transposed_input_is_channels_first():
    turn = Operator("TRANSPOSE", [int8(1, 2, 4, 3), constant([0, 2, 3, 1])], int8(1, 4, 3, 2))
    options = PLAIN | {"FilterHeight": 2, "FilterWidth": 2}
    pool = Operator("MAX_POOL_2D", [turn.output], int8(1, 3, 2, 2), "Pool2DOptions", options)
    assert [read_tflite(tflite_bytes(*each)).channels_first for each in ([turn, pool], [pool])] == [True, False]


def test_a_fixed_batch_becomes_one_sample():
    first = dense(int8(16, 8))
    graph = read_tflite(tflite_bytes(first, dense(first.output, 2))).graph
    assert (graph.input_shape, graph.output_shape) == ((8,), (2,))


def test_every_cause_is_refused_in_one_message_with_its_node():
    source, other = int8(1, 4, name="signal"), int8(1, 4, name="mask")
    curve = Operator("CUMSUM", [source], int8(1, 4, name="running"))
    layer = dense(curve.output, 4)
    layer.options, layer.output.name = {"FusedActivationFunction": 4}, "dense;dense/bias"
    tanh = Operator("TANH", [layer.output], int8(1, 4, name="tanh"))
    causes = refusal(curve, layer, tanh, inputs=[source, other]).split("; ")
    assert causes == [
        "CUMSUM: this operator is not supported (node 'running')",
        "FULLY_CONNECTED: the fused activation TANH is not supported (node 'dense')",
        "TANH: its result must be int8 with scale 0.0078125 and zero point 0 (node 'tanh')",
    ]


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_other_number_types_are_refused(dtype):
    source, result = Tensor((1, 4), dtype, 0.1), Tensor((1, 4), dtype, 0.1)
    assert f"{dtype} tensors are not supported" in refusal(Operator("RELU", [source], result))


def test_weights_with_a_zero_point_are_refused():
    layer = dense(int8(1, 8))
    layer.inputs[1].zero_point = 2
    assert "zero point of 0" in refusal(layer)


def test_a_dynamic_size_is_refused():
    source = Tensor((1, 1, 3), name="signal", signature=(-1, -1, 3))
    assert "axis 1 of 'signal' has no fixed size" in refusal(Operator("RELU", [source], Tensor((1, 1, 3))))
