"""Resource variables against TFLite Micro, over calls in a row."""

import numpy as np
import pytest

from mcugen.errors import McugenError
from mcugen.importers.tflite.model import read_tflite
from mcugen.ir import interpreter
from mcugen.runners.calls import results_of
from mcugen.runners.runner import Build
from tests.importers.oracles import run_micro
from tests.importers.test_tflite_operators import ROUNDS, VALID, Maker
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes
from tests.support import generate, open_runner

CALLS = 20


class Stream:
    """A file with variables, which grows a layer at a time."""

    def __init__(self, seed, dtype):
        self.make, self.main, self.first = Maker(seed, dtype), [], []
        self.input = self.last = self.make.tensor((1, self.make.number(1, 3), 1, self.make.number(1, 9)))

    def add(self, kind, inputs, output, options_type="NONE", **options):
        self.main.append(Operator(kind, inputs, output, options_type, options))
        return output

    def variable(self, initial):
        """Its handle. Without an `initial` tensor, CALL_ONCE leaves it alone."""
        name = {"SharedName": f"variable{len(self.main)}", "Container": ""}
        if initial:
            own = Tensor((), "resource")
            self.first += [Operator("VAR_HANDLE", [], own, "VarHandleOptions", name)]
            self.first += [Operator("ASSIGN_VARIABLE", [own, initial], None)]
        return self.add("VAR_HANDLE", [], Tensor((), "resource"), "VarHandleOptions", **name)

    def last_steps(self, source, count):
        bounds = [constant(each) for each in ([0, source.shape[1] - count, 0, 0], source.shape, [1] * 4)]
        result = self.make.like(source, (1, count, *source.shape[2:]))
        return self.add("STRIDED_SLICE", [source, *bounds], result, "StridedSliceOptions")

    def history(self):
        """Joined and then cut, or cut and then joined; and a filter over it all."""
        make, new, old = self.make, self.last, self.make.number(1, 7)
        (_, steps, _, channels), cut_first = new.shape, make.number(0, 1)
        shape = (1, old + steps * cut_first, 1, channels)
        handle = self.variable(make.number(0, 3) and make.filled(make.like(new, shape)))
        past = self.add("READ_VARIABLE", [handle], make.like(new, shape))
        parts = [self.last_steps(past, old) if cut_first else past, new]
        joined = self.add(
            "CONCATENATION", parts, make.like(new, (1, old + steps, 1, channels)), "ConcatenationOptions", Axis=1
        )
        self.add("ASSIGN_VARIABLE", [handle, joined if cut_first else self.last_steps(joined, old)], None)
        options = {"Padding": VALID, "StrideH": 1, "StrideW": 1, "DilationHFactor": 1, "DilationWFactor": 1}
        if make.number(0, 1):
            ends = make.weighted(joined, (1, old + 1, 1, channels), 3, new.shape)
            self.last = self.add("DEPTHWISE_CONV_2D", *ends, "DepthwiseConv2DOptions", DepthMultiplier=1, **options)
        else:
            filters = make.number(1, 9)
            ends = make.weighted(joined, (filters, old + 1, 1, channels), 0, (1, steps, 1, filters))
            self.last = self.add("CONV_2D", *ends, "Conv2DOptions", **options)

    def running_sum(self):
        """Each use of the variable has a scale of its own, and the last reads what the call has just assigned."""
        make, shape = self.make, self.last.shape
        handle = self.variable(make.number(0, 1) and make.filled(make.tensor(shape)))
        past = self.add("READ_VARIABLE", [handle], make.tensor(shape))
        scale = make.is_integer and past.scale + self.last.scale
        total = self.add("ADD", [past, self.last], make.tensor(shape, scale), "AddOptions")
        self.add("ASSIGN_VARIABLE", [handle, total], None)
        again = self.add("READ_VARIABLE", [handle], make.tensor(shape))
        self.last = self.add("ADD", [again, again], make.tensor(shape, again.scale and 2 * again.scale), "AddOptions")

    def content(self):
        once = [Operator("CALL_ONCE", [], None, "CallOnceOptions", {"InitSubgraphIndex": 1})] * bool(self.first)
        first = [(self.first, [], [])] * bool(self.first)
        return tflite_bytes(*once, *self.main, inputs=[self.input], outputs=[self.last], subgraphs=first)


def random_file(seed, dtype):
    stream = Stream(seed, dtype)
    for _ in range(stream.make.number(1, 3)):
        stream.history() if stream.make.number(0, 3) else stream.running_sum()
    return stream.content(), stream.make.values((CALLS, *stream.input.shape[1:]))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_random_files_give_the_results_of_tflite_micro(dtype):
    for seed in range(ROUNDS):
        content, inputs = random_file(seed, dtype)
        expected = run_micro(content, inputs).reshape(CALLS, -1)
        found = interpreter.run(read_tflite(content).graph, inputs)[0].reshape(CALLS, -1)
        tolerance = 0 if dtype == "int8" else 1e-4 * np.abs(expected).max()
        np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=tolerance, err_msg=f"seed {seed}")


@pytest.mark.parametrize("seed", range(ROUNDS // 10))
def test_their_c_gives_the_same_bytes(seed, tmp_path):
    content, inputs = random_file(seed, "int8")
    code = generate(read_tflite(content).graph, ["cortex-m4", "cortex-m0"][seed % 2])
    found = results_of(open_runner(code, "emulator", tmp_path, Build()), code.interface.calc, inputs)
    assert np.array_equal(found, run_micro(content, inputs).reshape(CALLS, -1))


def test_a_variable_that_nothing_sets_is_refused_by_name():
    stream = Stream(0, "int8")
    past = stream.add("READ_VARIABLE", [stream.variable(None)], stream.make.like(stream.input))
    stream.last = stream.add("ADD", [past, stream.input], stream.make.like(past), "AddOptions")
    with pytest.raises(McugenError, match="READ_VARIABLE: nothing sets the variable 'variable0'"):
        read_tflite(stream.content())


def test_a_first_call_that_computes_is_refused():
    stream = Stream(1, "float32")
    stream.history()
    stream.first.append(Operator("TANH", [stream.make.filled(Tensor((2,)))], Tensor((2,))))
    with pytest.raises(McugenError, match="CALL_ONCE: it may only assign constants to variables, but it runs TANH"):
        read_tflite(stream.content())
