"""Each field of the TFLite schema that changes a result is honoured, or refused by name."""

import numpy as np
import pytest
import tflite

from mcugen.importers.tflite.model import read_tflite
from tests.importers.oracles import run_model
from tests.importers.test_tflite import PLAIN, dense, int8, refusal
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes


def float_dense(weights, bias=None):
    return Operator("FULLY_CONNECTED", [Tensor((1, 2)), weights, bias], Tensor((1, 2)), "FullyConnectedOptions")


@pytest.mark.parametrize("is_float", [False, True])
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"details": 1}, "custom quantisation"),
        ({"details": 2}, "blockwise quantisation"),
        ({"details": 3}, "multi-axis quantisation"),
        ({"details": 9}, "quantization.details"),
        ({"scale": None}, "has no scale"),
        ({"scale": None, "dtype": "int32", "data": np.ones((2, 2), np.int32)}, "has no scale"),
        ({"sparse": True}, "sparse constants"),
        ({"variable": True}, "is_variable"),
        ({"external_buffer": 1, "data": None}, "external_buffer"),
        ({"dtype": "int4"}, "int4 constants"),
        ({"dtype": "uint8"}, "uint8 weights"),
        ({"scale": [1, 2, 3]}, "quantized_dimension"),
        ({"scale": [1, 2], "axis": 2}, "quantized_dimension"),
    ],
)
def test_weights_that_cannot_be_read_exactly_are_refused(is_float, fields, cause):
    layer = float_dense(constant(np.ones((2, 2)), "int8", 0.01)) if is_float else dense(int8(1, 2), 2)
    vars(layer.inputs[1]).update(fields)
    assert cause in refusal(layer)


@pytest.mark.parametrize("edge", [0, 1])
def test_details_are_refused_on_an_activation_too(edge):
    layer = dense(int8(1, 2))
    (layer.inputs[0], layer.output)[edge].details = 2
    assert "blockwise" in refusal(layer)


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_no_operator_takes_plain_integers_for_real_values(dtype):
    source, plain, weights = Tensor((1, 2)), constant([[1, 2], [3, 4]], dtype), Tensor((2, 2))
    layer = float_dense(weights)
    assert "has no scale" in refusal(Operator("DEQUANTIZE", [plain], weights), layer, inputs=layer.inputs[:1])
    assert "has no scale" in refusal(Operator("ADD", [source, constant([1, 2], dtype)], Tensor((1, 2))))
    assert "has no scale" in refusal(float_dense(constant(np.eye(2), "float32"), constant([1, 2], dtype)))


@pytest.mark.parametrize(("axis", "expected"), [(0, [1.5, 14]), (1, [4.5, 9.5])])
def test_scales_lie_along_the_quantized_dimension(axis, expected):
    content = tflite_bytes(float_dense(constant([[1, 2], [3, 4]], "int8", [0.5, 2], axis=axis)))
    assert run_model(read_tflite(content), np.ones((1, 2))).tolist() == [expected]


@pytest.mark.parametrize("stated", [None, 0.125, 7.0])
def test_a_bias_is_in_the_sums_scale_in_a_half_quantised_model_too(stated):
    inputs = [int8(1, 1, scale=0.5, zero_point=0), constant([[4]], "int8", 0.25), constant([16], scale=stated)]
    layer, real = Operator("FULLY_CONNECTED", inputs, int8(1, 1, scale=0.5, zero_point=0)), Tensor((1, 1))
    after = Operator("DEQUANTIZE", [layer.output], real), Operator("NEG", [real], Tensor((1, 1)))
    assert run_model(read_tflite(tflite_bytes(layer, *after)), np.ones((1, 1))).tolist() == [[-3]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"WeightsFormat": 1}, "shuffled"), ({"QuantizedBiasType": tflite.TensorType.INT16}, "quantized_bias_type")],
)
def test_options_of_a_dense_layer_are_refused(options, cause):
    layer = dense(int8(1, 2))
    layer.options = options
    assert cause in refusal(layer)


def test_an_unknown_padding_is_refused():
    options = PLAIN | {"Padding": 2, "FilterHeight": 1, "FilterWidth": 1}
    assert "padding" in refusal(Operator("MAX_POOL_2D", [int8(1, 2, 2, 1)], int8(1, 2, 2, 1), "Pool2DOptions", options))


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [("ADD", {"FusedActivationFunction": 3}, "fused activation"), ("GATHER", {"BatchDims": 1}, "batch_dims")],
)
def test_options_of_shape_arithmetic_are_refused(kind, options, cause):
    source, shape = int8(1, 8), Tensor((2,), "int32")
    folded = Operator(kind, [constant([1, 7]), constant([0, 1])], shape, f"{kind.title()}Options", options)
    assert cause in refusal(folded, Operator("RESHAPE", [source, shape], int8(1, 8)), inputs=[source])


def test_compressed_files_and_other_schemas_are_refused():
    assert "compressed" in refusal(dense(int8(1, 2)), metadata=["min_runtime_version", "COMPRESSION_METADATA"])
    assert "version 4" in refusal(dense(int8(1, 2)), version=4)
