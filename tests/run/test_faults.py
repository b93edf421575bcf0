"""Each kind of fault, planted in hand-written C, is caught and named."""

import numpy as np
import pytest

from mcugen.runners.runner import Build, Runner
from mcugen.verify.check import Trial, run_checks
from tests.run.handwritten import toy
from tests.support import check, open_runner

UNICORN = ("cortex-m0", "cortex-m3", "cortex-m4", "rv32imc")
EACH_KIND = ("host", "cortex-m0", "avr")


def toy_for(place, old="", new=""):
    """An AVR runs only C that was made for it."""
    return toy("avr" if place == "avr" else "portable", old, new)


def failure(place, old, new, build=None):
    (result,) = check(toy_for(place, old, new), [place], build)
    assert result.mismatches
    return result.failure


@pytest.mark.parametrize("place", ["host", *UNICORN, "avr"])
def test_right_code_passes(place):
    (result,) = check(toy_for(place), [place])
    assert (result.samples, result.traced, result.mismatches, result.failure) == (16, 16, 0, None)


@pytest.mark.parametrize("place", EACH_KIND)
def test_a_wrong_layer_is_named_even_if_the_outputs_hide_it(place):
    found = failure(place, "? -100 :", "? -99 :")
    assert found.layer == "floor"
    assert "gives -99, not -100" in found.what


def test_a_wrong_output_is_traced_when_the_samples_are_not():
    (result,) = check(toy(old="/* RELU */", new="result[3] ^= 1;"), ["host"], trace=False)
    assert (result.mismatches, result.failure.layer, result.largest_error) == (16, "relu", 1)


def test_a_difference_on_the_chip_alone_is_located_there():
    code = toy(old="/* RELU */", new="\n#ifdef __thumb__\nresult[3] ^= 1;\n#endif\n")
    host, chip = check(code, ["host", "cortex-m4"])
    assert (host.mismatches, chip.mismatches, chip.failure.layer) == (0, 16, "relu")


@pytest.mark.parametrize(
    ("old", "new", "function"),
    [
        ("scores[i] > scores", "scores[i] >= scores", "classify"),
        (">= 0.5f", "> 0.5f", "quantize_input"),
        ("!(value > -128) ?", "value != value ? 0 : value < -128 ?  -128 : 0 ?", "quantize_input"),
        ("= output[i];", "= output[i] == 77 ? 0 : output[i];", "dequantize_output"),
        ("(void)index;", "if (index == 7) return 0;", "quantize_value"),
        ("0k", "0K", "class_name"),
        ("/* START */", "if (workspace != &shared && workspace->word) return;", "calc_r"),
    ],
)
@pytest.mark.parametrize("place", ["host", "cortex-m3"])
def test_every_public_function_is_checked(place, old, new, function):
    assert failure(place, old, new).function == f"toy_{function}"


@pytest.mark.parametrize("place", EACH_KIND)
@pytest.mark.parametrize(
    ("statement", "what"),
    [
        ("((int8_t *)input)[2] ^= 1;", "writes its input"),
        ("output[-1] = 0;", "outside"),
        ("output[12] = 0;", "outside"),
    ],
)
def test_stray_writes(place, statement, what):
    assert what in failure(place, "/* END */", statement).what


@pytest.mark.parametrize("place", ["host", "cortex-m4"])
def test_a_workspace_overrun(place):
    found = failure(place, "/* END */", "if (workspace != &shared) ((volatile int8_t *)workspace)[12] = 0;")
    assert (found.function, "outside" in found.what) == ("toy_calc_r", True)


def test_calc_r_may_not_use_static_memory():
    assert "writes static memory" in failure("cortex-m4", "/* END */", "sink = 1;").what


@pytest.mark.parametrize("place", ["cortex-m0", "rv32imc"])
@pytest.mark.parametrize("index", [-1, 12])
def test_a_read_one_byte_outside_the_input(place, index):
    found = failure(place, "/* FLOOR */", f"((volatile const int8_t *)input)[{index}];")
    assert (found.layer, "outside its buffers" in found.what) == ("floor", True)


@pytest.mark.parametrize(
    ("statement", "what"),
    [("((volatile const int8_t *)result)[12];", "heap-buffer-overflow"), ("sink = input[0] * 0x7fffffff;", "overflow")],
)
def test_sanitizers(statement, what):
    found = failure("host", "/* RELU */", statement, Build(sanitize=True))
    assert (found.layer, what in found.what) == ("relu", True)


@pytest.mark.parametrize(("place", "faults"), [(cpu, cpu in ("cortex-m0", "rv32imc")) for cpu in UNICORN])
def test_an_unaligned_word_load(place, faults):
    (result,) = check(toy(old="/* FLOOR */", new="*(volatile const uint32_t *)input;"), [place])
    assert (result.failure.layer == "floor" and "unaligned" in result.failure.what) if faults else not result.failure


@pytest.mark.parametrize("place", ["cortex-m3", "cortex-m4"])
def test_an_unaligned_double_load(place):
    found = failure(place, "/* FLOOR */", '__asm__ volatile("ldrd r2, r3, [%0]" :: "r"(input) : "r2", "r3");')
    assert "unaligned" in found.what


@pytest.mark.parametrize("place", UNICORN)
def test_a_call_too_long_to_watch_whole_is_watched_at_the_start_of_each_layer(place, monkeypatch):
    monkeypatch.setattr("mcugen.runners.unicorn_runner.WHOLE_WATCH_SECONDS", 0)
    monkeypatch.setattr("mcugen.runners.unicorn_runner.PARTIAL_WATCH_CYCLES", 60)
    stray, second_layer = (
        "((volatile const int8_t *)result)[-1];",
        "for (int i = 0; i < 12; i++) result[i] = input[i] < 0",
    )
    found = failure(place, second_layer, stray + second_layer)
    assert (found.layer, "outside" in found.what) == ("relu", True)
    assert not check(toy(old="/* RELU */", new=stray), [place])[0].failure  # the watch has ended by then


@pytest.mark.parametrize(
    ("place", "instruction", "register"),
    [("cortex-m0", "mov r9, r0", "r9"), ("cortex-m4", "vmov s17, r0", "s17"), ("rv32imc", "li s7, 1", "s7")],
)
def test_a_broken_calling_convention(place, instruction, register):
    assert failure(place, "/* RELU */", f'__asm__ volatile("{instruction}");').what == f"does not restore {register}"


@pytest.mark.parametrize("place", ["host", "cortex-m0"])
def test_a_hang(place, monkeypatch):
    monkeypatch.setattr(Runner, "seconds_allowed", lambda *_: 0.7)
    found = failure(place, "/* RELU */", "while (!sink) {}")
    assert (found.what, found.layer) == ("does not return", "relu")


def test_a_crash_on_the_host():
    found = failure("host", "/* RELU */", "*(volatile int *)(uintptr_t)sink = 0;")
    assert (found.what.startswith("crashes"), found.layer, found.sample) == (True, "relu", 0)


def test_classify_decides_ties_past_the_thorough_samples(tmp_path):
    code = toy(old="scores[i] > scores", new="scores[i] >= scores")
    inputs = np.tile(np.arange(12, dtype=np.int8), (5, 1))
    inputs[3, 2] = 11
    (result,) = run_checks([Trial(open_runner(code, "host", tmp_path, Build()), inputs, thorough=1)], np.full(5, 11))
    assert (result.mismatches, result.failure.sample, result.accuracy) == (1, 3, 1.0)


@pytest.mark.parametrize("place", ["cortex-m4", "rv32imc"])
@pytest.mark.parametrize(
    ("statement", "what"),
    [("((int8_t *)input)[2] = 0;", "writes its input"), ("((volatile const int8_t *)input)[16];", "outside")],
)
def test_pages_guard_the_calls_that_are_not_watched(place, statement, what):
    found = failure(place, "/* END */", f"if (workspace != &shared) {statement}")
    assert (found.function, what in found.what) == ("toy_calc_r", True)


@pytest.mark.parametrize("place", ["cortex-m3", "cortex-m4"])
def test_conditional_accesses_are_emulated_rightly(place):
    """Unicorn can lose track of IT blocks, above all where they cross a page or miss its TLB."""
    assembly = r"""
        .irp gap, 502, 503, 504, 505, 506, 507, 508, 509, 510, 511
        b 1f
        .balign 1024
        1: .fill \\gap, 2, 0x46c0 @ mov r8, r8
        cmp r0, r0
        itte eq
        ldrbeq r2, [%1, #1]
        strbeq r2, [%0, #1]
        ldrbne r2, [%2]
        adds r3, #1
        adds r3, #1
        adds r3, #1
        b 2f
        2: adds r3, #1
        adds r3, #1
        .endr
        cmp r3, #50
        it ne
        ldrbne r2, [%2]
    """
    lines = "".join(f'"{line.strip()}\\n"' for line in ["movs r3, #0", *assembly.splitlines()])
    statement = f'__asm__ volatile({lines} :: "l"(output), "l"(input), "l"(0) : "r2", "r3", "cc", "memory");'
    (result,) = check(toy(old="/* START */", new=statement), [place])
    assert result.failure is None
