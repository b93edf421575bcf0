"""Runs a file in the tool that defines its meaning, and an imported model in the interpreter."""

import numpy as np

from mcugen.ir import interpreter
from tests import needs


def run_model(model, x):
    """Real outputs for real inputs."""
    graph = model.graph
    return interpreter.dequantize_output(graph, interpreter.run(graph, interpreter.quantize_input(graph, x))[0])


def run_micro(content, inputs, tensor=None):
    """TFLite Micro's output, or one of its tensors, for each stored input."""
    needs.package("tflite_micro")
    from tflite_micro.python.tflite_micro import runtime

    keep_all = runtime.InterpreterConfig.kPreserveAllTensors
    micro = runtime.Interpreter.from_bytes(content, arena_size=8 << 20, intrepreter_config=keep_all)
    results = []
    for sample in inputs:
        micro.set_input(sample.reshape(micro.get_input_details(0)["shape"]), 0)
        micro.invoke()
        results.append(np.array(micro.get_output(0) if tensor is None else micro.GetTensor(tensor, 0)["tensor_data"]))
    return np.stack(results)


def run_runtime(model, inputs):
    """ONNX Runtime's first output for each input, node by node as the file says. `model` is a path or bytes."""
    needs.package("onnxruntime")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options)
    return np.stack([session.run(None, {session.get_inputs()[0].name: sample})[0] for sample in inputs])
