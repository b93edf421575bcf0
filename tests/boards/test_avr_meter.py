"""The simavr meter, on code whose cycles and stack are known from the instruction set manual."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mcugen.backend.manifest import Layer, Plan
from mcugen.errors import McugenError
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant
from mcugen.ir.ops import Reshape
from mcugen.runners.avr import avr_compiler, run_avr, run_piped
from mcugen.runners.code import Code
from mcugen.toolchain.compilers import build
from tests import needs

HEADER = """#include <stdint.h>
#define NERVE_INPUT_SIZE 1
#define NERVE_OUTPUT_SIZE 1
typedef uint8_t nerve_input_t, nerve_output_t;
void nerve_calc(const uint8_t *input, uint8_t *output);
"""
SOURCE = """#include "nerve.h"
#define NAKED(name, code) __attribute__((naked, used)) void name { __asm__(code "\\nret"); }
NAKED(helper(void), "mul r24, r24\\nclr r1")
NAKED(first(void), "push r2\\ncall helper\\npop r2")
NAKED(second(void), "movw r30, r24\\nld r0, Z\\nmovw r30, r22\\nst Z, r0\\n" EXTRA)
NAKED(nerve_calc(const uint8_t *input, uint8_t *output), "call first\\ncall second")
"""
BYTES = Quant("uint8", 1.0, 0)
PLAN = Plan(
    "avr", tuple(Layer(name, name, (name,), "", 0, 0, "uint8") for name in ("first", "second")), (), 0, 0, 0, 0, False
)


def measured(source, defines=(), chip=None):
    needs.program("avr-gcc", "simavr")
    graph = Graph.chain((1,), [Node.of("first", Reshape((1,)), [INPUT], BYTES)], BYTES)
    code = Code("nerve", {"nerve.h": HEADER.encode(), "nerve.c": source.encode()}, Model(graph), PLAN)
    return run_avr(code, np.array([[7], [200]], np.uint8), ["-O2", *(f"-D{each}" for each in defines)], chip)


@pytest.mark.parametrize(("chip", "call"), [("atmega328p", 4), ("atmega2560", 5)])
def test_cycles_stack_and_flash_are_exact(chip, call):
    run = measured(SOURCE, defines=['EXTRA="nop"'], chip=chip)
    helper, first, second, calc = 3 + call, 4 + 2 * call, 7 + call, 3 * call  # a return takes as long as a call
    assert run.outputs.tolist() == [[7], [200]]
    assert run.cycles.tolist() == [helper + first + second + calc] * 2
    assert run.layer_cycles[0].tolist() == [first + helper, second] and run.function_cycles["helper"][0] == helper
    assert (run.stack, run.flash, run.static_ram) == (1 + 3 * (call - 2), 38, 0)


@pytest.mark.parametrize(
    ("size", "chip", "fits"), [(1000, "atmega328p", True), (2100, "atmega2560", True), (9000, "atmega2560", False)]
)
def test_the_measured_stack_chooses_the_chip(size, chip, fits):
    body = f"{{ volatile uint8_t frame[{size}]; frame[0] = *input; *output = frame[0]; }}"
    run = measured(f'#include "nerve.h"\nvoid nerve_calc(const uint8_t *input, uint8_t *output) {body}')
    assert (run.chip, run.fits, run.outputs[1, 0]) == (chip, fits, 200)
    assert run.stack == size + (4 if chip == "atmega328p" else 5)  # with the frame pointer and the return address


@pytest.mark.parametrize(
    ("code", "cause"), [("inc r1", "changed a register"), ("inc r9", "changed a register"), ("jmp 0", "crashed")]
)
def test_broken_code_is_reported(code, cause):
    with pytest.raises(McugenError, match=cause):
        measured(SOURCE, defines=[f'EXTRA="{code}"'])


def test_threads_can_pipe_bytes_through_one_program(tmp_path):
    needs.program("avr-gcc", "simavr")
    (tmp_path / "main.c").write_text("#include <pipe.h>\nint main(void) { for (;;) pipe_write(~pipe_read()); }")
    elf = build(avr_compiler("atmega328p"), [tmp_path / "main.c"], tmp_path / "main.elf")
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda byte: run_piped(elf, "atmega328p", bytes([byte, 0])), range(64))
    assert list(replies) == [bytes([255 - byte, 255]) for byte in range(64)]
