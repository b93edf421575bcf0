"""Several inputs and outputs, state, and graphs that mix floats and integers: the C, and what `verify` sees of it."""

import re
from dataclasses import replace

import numpy as np
import pytest

import mcugen
from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT
from mcugen.runners.runner import Build
from mcugen.toolchain.compilers import build, host_compiler
from mcugen.toolchain.process import run_tool
from tests.graphs import PRECISIONS, Builder
from tests.run.interface_graphs import STRICT, stream, two_in_three_out
from tests.support import assert_exact, check, generate, measure


@pytest.mark.parametrize(
    ("precision", "cpu", "optimize"),
    [
        ("int8", "cortex-m0", "memory"),
        ("int8", "avr", "speed"),
        ("int16", "rv32imc", "speed"),
        ("float32", "cortex-m4", "memory"),
    ],
)
@pytest.mark.parametrize("make", [two_in_three_out, stream])
def test_the_c_is_exact(make, precision, cpu, optimize):
    assert_exact(make(precision), cpu, optimize, flags=STRICT)


def test_several_ports_are_numbered_and_named_in_the_header():
    header = generate(two_in_three_out()).files["nerve.h"].decode()
    assert re.search(
        r"nerve_calc\(\s*const nerve_input0_t \*input0,\s+const nerve_input1_t \*input1,\s+nerve_out", header
    )
    for name in (
        "NERVE_INPUT1_SIZE 5",
        "nerve_quantize_input1",
        "nerve_dequantize_output2",
        '"extra * /" in the',
    ):
        assert name in header
    assert not re.search("nerve_classify|nerve_input_t|state|reset", header, re.IGNORECASE)


def test_classify_takes_every_input():
    builder = Builder((6,)).dense(4)
    first = builder.last
    graph = builder.input((3,)).dense(4).add(first).softmax().graph()
    code = assert_exact(graph, on=["host"], classes=tuple("abcd"), flags=STRICT)
    assert [value.name for value in code.interface.functions["classify"].parameters] == ["input0", "input1"]


def test_more_pointers_than_registers():
    builder = Builder((3,))
    graph = builder.graph([builder.input((at + 2,)).dense(2).last for at in range(5)])
    assert (
        len(assert_exact(graph, "rv32imc", on=["emulator", "cortex-m0"], trace=False).interface.calc.parameters) == 11
    )


def test_an_output_that_later_layers_read_is_kept_whole():
    builder = Builder((24, 6, 2))
    middle = builder.conv(8, padding="same").conv(8, padding="same").last
    last = builder.conv(8, padding="same").conv(2, padding="same").last
    assert b"_ROW(row)" in assert_exact(builder.graph([last, middle]), "cortex-m4", "memory").files["nerve.c"]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("output", ["the state", "scores", "an input"])
def test_classify_advances_the_state_wherever_its_scores_are(precision, output):
    builder = Builder((4,), precision)
    state = builder.state((4,), builder.quant(INPUT)).last
    builder.add(INPUT).update(state)
    if output == "an input":
        builder.reshape((4,), source=INPUT)
    graph = builder.graph([state if output == "the state" else builder.last])
    graph = replace(graph, states=tuple(builder.states), nodes=tuple(builder.nodes))
    assert_exact(graph, on=["host"], level="-O1", flags=STRICT)


def test_a_state_of_one_value_takes_no_flash_and_counts_in_ram():
    plain, noisy = (generate(stream(history=200, zeros=zeros), "cortex-m0") for zeros in (True, False))
    assert noisy.plan.constant_bytes - plain.plan.constant_bytes == plain.plan.state_bytes - 4 == 201 * 4 + 8
    assert b"_initial" not in plain.files["nerve.c"] and b"NERVE_STATE_SIZE 816" in plain.files["nerve.h"]
    assert plain.plan.workspace_bytes + 816 < measure(plain.graph, "cortex-m0").ram <= plain.plan.ram


def edited(code, old, new):
    source, count = re.subn(old.encode(), new.encode(), code.files["nerve.c"])
    assert count
    return replace(code, files=code.files | {"nerve.c": source})


@pytest.mark.parametrize(
    ("old", "new", "function", "what"),
    [
        (r"if \(!was_reset\) nerve_reset_r\(&static_state\);", "", "calc", "gives"),
        (r"\n    nerve_reset_r\(&static_state\);", r"if (!was_reset) \g<0>", "reset", "first state"),
        (r"(void nerve_calc_r\([^{]*\{)", r"\1 if (state != &static_state) state = ready_state();", "calc_r", "gives"),
        (
            r"(void nerve_reset_r\([^{]*\{)",
            r"\1 if (state != &static_state) { *state = (nerve_state_t){{0}}; return; }",
            "calc_r",
            "gives",
        ),
        (r"finish_call\([^;]*;(\s*return best)", r"(void)output;\1", "classify", "advance the state"),
        (
            r"(void nerve_reset_r\([^{]*\{)",
            r"\1 if (state != &static_state) ((char *)(state + 1))[0] = 0;",
            "reset_r",
            "outside",
        ),
    ],
)
def test_each_fault_of_state_is_caught(old, new, function, what):
    (result,) = check(edited(generate(stream(zeros=False)), old, new), ["host"], Build("-O0"), trace=False)
    assert (result.failure.function, what in result.failure.what) == (f"nerve_{function}", True)


@pytest.mark.parametrize("trace", [True, False])
def test_the_layer_that_spoils_a_state_is_blamed_and_not_the_first_to_read_it(trace):
    code = generate(stream())
    last = code.plan.layers[-1]
    spoiled = edited(code, rf"\n    {last.function}\(.*;", r"\g<0> STATE0[0] ^= 64;")
    assert check(spoiled, ["host"], Build("-O0"), trace=trace)[0].failure.layer_index == len(code.plan.layers) - 1


def test_a_wrong_second_output_is_named():
    code = edited(generate(two_in_three_out()), r"nerve_calc_r\(input0.*;", r"\g<0> output1[1] ^= 1;")
    assert "as output1's value 1" in check(code, ["host"], Build("-O0"))[0].failure.what


@pytest.mark.parametrize("make", [two_in_three_out, stream])
def test_through_export_verify_bench_and_an_example(cli, tmp_path, make):
    graph = make()
    exported = mcugen.export_model(mcugen.Model(graph), tmp_path, target="cortex-m4", format="cmake")
    assert cli("verify", tmp_path, "--json")["passed"]
    measured = cli("bench", tmp_path, "--json", "--samples", 2)
    assert exported.workspace + exported.state < measured["ram"] <= exported.ram and measured["flash"] <= exported.flash
    sources, flags = [tmp_path / "examples/main.c", exported.source], [*STRICT, f"-I{exported.header.parent}"]
    printed = list(map(float, run_tool([build(host_compiler(), sources, tmp_path / "main.exe", flags)]).stdout.split()))
    inputs = interpreter.quantize_input(graph, np.zeros((1, *graph.input_shape), np.float32))
    outputs, classes = interpreter.run(graph, inputs)
    assert printed == pytest.approx(
        classes if make is stream else interpreter.dequantize_output(graph, outputs)[0], 1e-5
    )
