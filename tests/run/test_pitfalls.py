"""Faults that are common in generated C: clashing names, and weights that small chips cannot reach."""

import numpy as np
import pytest

from mcugen.errors import UsageError
from mcugen.ir import interpreter
from mcugen.ir.graph import Node
from mcugen.toolchain import compilers
from mcugen.toolchain.process import run_tool
from tests import needs
from tests.graphs import Builder, every_operator, small_cnn
from tests.support import assert_code_exact, assert_exact, generate, measure
from tests.toolchains import WARNINGS

TWO_MODELS = """
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define abs(x) ((x) > 0 ? (x) : -(x))
#define round(x) ((long)((x) + 0.5))
#define INPUT 0x0
#define OUTPUT 0x1
#include "first.h"
#include "second.h"
#include "first.h"
#include <stdio.h>

static union { first_workspace_t first; second_workspace_t second; } shared;
static first_input_t first_input[FIRST_INPUT_SIZE];
static second_input_t second_input[SECOND_INPUT_SIZE];

int main(void)
{
    first_output_t first[FIRST_OUTPUT_SIZE];
    second_output_t second[SECOND_OUTPUT_SIZE];
    first_calc_r(first_input, first, &shared.first);
    second_calc_r(second_input, second, &shared.second);
    for (int i = 0; i < min(FIRST_OUTPUT_SIZE, SECOND_OUTPUT_SIZE + 1); i++) printf("%d %d ", first[i], second[i]);
    return 0;
}
"""


def test_two_models_share_a_program_and_a_workspace(tmp_path):
    """The caller is C++ with Arduino's macros, and includes a header twice."""
    needs.program("gcc", "g++")
    codes = [generate(small_cnn(), "cortex-m4", name="first"), generate(every_operator(), "cortex-m4", name="second")]
    objects = [compilers.build(["gcc"], [code.write(tmp_path)], tmp_path / f"{code.name}.o", ["-c"]) for code in codes]
    (tmp_path / "main.cpp").write_text(TWO_MODELS)
    program = compilers.build(["g++"], [tmp_path / "main.cpp", *objects], tmp_path / "both", WARNINGS)
    zeros = [np.zeros((1, *code.graph.input_shape), code.graph.inputs[0].quant.dtype) for code in codes]
    expected = [interpreter.run(code.graph, inputs)[0][0] for code, inputs in zip(codes, zeros, strict=True)]
    assert list(map(int, run_tool([program]).stdout.split())) == np.transpose(expected).ravel().tolist()


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_the_source_builds_after_arduinos_macros(tmp_path, precision):
    needs.program("g++")
    generate(every_operator(precision), "avr").write(tmp_path)
    (tmp_path / "sketch.cpp").write_text(TWO_MODELS.partition("#include")[0] + '#include "nerve.c"\n')
    compilers.build(["g++"], [tmp_path / "sketch.cpp"], tmp_path / "a.o", ["-fsyntax-only", *WARNINGS])


@pytest.mark.parametrize("name", ["my-model", "9lives", "", "é", "a b"])
def test_a_name_that_c_cannot_use_is_refused(name):
    with pytest.raises(UsageError, match="C name"):
        generate(small_cnn(), name=name)


def test_names_of_layers_and_classes_stay_text():
    hostile = ["*/ #error", "/* \\", "a\n#error", "??/", "ü\"'%s{{ x }}", "int\u202e°C", "", "_"]
    graph = small_cnn()
    names = {"input": "input"} | {node.name: hostile[index] for index, node in enumerate(graph.nodes)}
    nodes = [Node.of(names[each.name], each.op, tuple(map(names.get, each.inputs)), each.quant) for each in graph.nodes]
    renamed = graph.ending_with(nodes)
    assert_code_exact(generate(renamed, classes=tuple(hostile[:5])), ["host"])


@pytest.mark.parametrize("cpu", ["avr", "portable"])
def test_weights_stay_in_avr_flash_past_32_and_64_kilobytes(cpu):
    """The sums also pass what a 16-bit int holds."""
    graph = Builder((400,), "int8", seed=3).dense(100).dense(320).dense(6).graph()
    inputs = np.random.default_rng(0).integers(-128, 128, (2, 400), np.int8)
    result = measure(graph, cpu, inputs, on="avr")
    assert result.flash > 1 << 16
    assert result.ram < 2048


@pytest.mark.parametrize("optimize", ["speed", "memory"])
def test_byte_buffers_at_odd_addresses_on_cortex_m0(optimize):
    """The checker tries every pair of misalignments, with garbage in the workspace and a read-only input."""
    graph = Builder((6, 8, 4), "int8", input_type="uint8").conv(8, padding="same").conv(4, (1, 1)).graph()
    assert_exact(graph, "cortex-m0", optimize, "-Os", on=["emulator"], trace=False)
