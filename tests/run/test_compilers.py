"""The generated C under every compiler. benchmarks/compiler_matrix.py runs all the combinations."""

import random
import re

import pytest

from mcugen.targets.cpus import CPUS
from mcugen.toolchain import compilers
from mcugen.toolchain.process import run_tool
from tests import needs
from tests.graphs import PRECISIONS, Builder, every_operator, small_cnn
from tests.random_graphs import random_case
from tests.support import CPU_NAMES, generate
from tests.toolchains import CHIPS, WARNINGS, assert_silent_and_exact


@pytest.mark.parametrize(
    ("toolchain", "style", "cpu", "precision"),
    [
        ("gcc", "-O3", "portable", "float32"),
        ("g++", "-O0", "cortex-m4", "int8"),
        ("clang", "-Os", "cortex-m0", "int8"),
        ("clang++", "-O1", "portable", "int16"),
        ("cortex-m0", "-O0", "cortex-m0", "int8"),
        ("cortex-m0++", "frame-pointer", "cortex-m0", "int8"),
        ("cortex-m3", "LTO", "cortex-m3", "int8"),
        ("cortex-m4", "-O0", "cortex-m4", "int8"),
        ("cortex-m4++", "frame-pointer", "cortex-m4", "float32"),
        ("rv32imc", "-O3", "rv32imc", "int8"),
        ("avr", "LTO", "avr", "int8"),
        ("avr++", "-Os", "portable", "int16"),
        ("cortex-m0", "stack-protector-all", "cortex-m0", "int8"),
        ("cortex-m3", "profile", "cortex-m3", "int8"),
        ("cortex-m4", "instrument-functions", "cortex-m4", "int8"),
        ("avr", "instrument-functions", "avr", "int8"),
    ],
)
def test_silent_and_right(toolchain, style, cpu, precision):
    assert_silent_and_exact(every_operator(precision), cpu, toolchain, style)


@pytest.mark.parametrize(("cpu", "target"), [("cortex-m0", "thumbv6m-none-eabi"), ("cortex-m4", "thumbv7em-none-eabi")])
def test_clang_builds_the_tuned_loops(cpu, target, tmp_path):
    needs.program("clang")
    source = generate(every_operator(), cpu).write(tmp_path)
    compilers.build(["clang", f"--target={target}"], [source], tmp_path / "a.o", ["-c", "-ffreestanding", *WARNINGS])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("cpu", CPU_NAMES)
def test_gnu_extensions_are_guarded(cpu, precision, tmp_path):
    """What a compiler other than GCC and clang would see, on a CPU that has every tuned instruction."""
    needs.program("arm-none-eabi-gcc")
    source = generate(every_operator(precision), cpu).write(tmp_path)
    flags = ["-E", "-P", "-std=c99", "-ffreestanding", "-U__GNUC__"]
    text = run_tool([*compilers.compiler_for(CPUS["cortex-m4"]), *flags, source]).stdout.decode()
    assert "nerve_calc_r" in text
    assert not re.findall(r"\b__\w+|pragma", text)


GCC_M4 = ("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb")
CLANG_M4 = ("clang", "--target=thumbv7em-none-eabi")
AVR_GCC = ("avr-gcc", "-mmcu=atmega328p")
INSTRUMENTS = ("-fstack-protector-all", "-finstrument-functions", "-pg", "-fsanitize=undefined")


def translated(compiler, code, folder, *flags):
    needs.program(compiler[0])
    command = [*compiler, "-ffreestanding", *flags, code.write(folder), "-o", "-"]
    return run_tool(command, cwd=folder).stdout.decode()


@pytest.mark.parametrize(
    ("compiler", "cpu", "counters"),
    [
        (GCC_M4, "cortex-m4", ["--coverage", "-fsanitize-coverage=trace-pc"]),
        (CLANG_M4, "cortex-m4", ["--coverage", "-fsanitize-coverage=trace-pc"]),
        (AVR_GCC, "avr", []),
    ],
)
def test_compilers_add_nothing_to_assembly_routines(compiler, cpu, counters, tmp_path):
    code = generate(small_cnn(), cpu)
    text = translated(compiler, code, tmp_path, "-S", *INSTRUMENTS, *counters)
    routines = re.findall(r"static ASSEMBLY void (\w+)", code.files["nerve.c"].decode())
    assert routines
    for routine in routines:
        entry = re.search(rf"^{routine}:(.*?)(?:APP|nerve\.c\" 1)", text, re.DOTALL | re.MULTILINE)[1]
        assert not re.findall(r"^\t[a-z].*", entry, re.MULTILINE)


@pytest.mark.parametrize(("compiler", "cpu"), [(GCC_M4, "cortex-m4"), (GCC_M4, "cortex-m0"), (AVR_GCC, "avr")])
def test_a_switch_is_on_unless_it_is_0(compiler, cpu, tmp_path):
    code = generate(small_cnn(), cpu, name="cat")
    usual = translated(compiler, code, tmp_path, "-E", "-P")
    for switch in ["-DCAT_NO_ASSEMBLY", *["-DCAT_WORST_CASE"] * code.plan.skips]:
        off, on, empty = (translated(compiler, code, tmp_path, "-E", "-P", switch + end) for end in ("=0", "=1", "="))
        assert usual == off != on == empty


def test_without_assembly_a_reserved_register_is_left_alone(tmp_path):
    code = generate(small_cnn(), "cortex-m4")
    assert re.search(r"\br9\b", translated(GCC_M4, code, tmp_path, "-S", "-O2", "-ffixed-r9"))
    assert not re.search(
        r"\br9\b", translated(GCC_M4, code, tmp_path, "-S", "-O2", "-ffixed-r9", "-DNERVE_NO_ASSEMBLY")
    )
    assert "asm" not in translated(GCC_M4, code, tmp_path, "-E", "-P", "-DNERVE_NO_ASSEMBLY")


def test_a_feature_defined_as_0_is_off(tmp_path):
    flags = ["-E", "-P", "-U__ARM_FEATURE_DSP", "-D__ARM_FEATURE_DSP=0"]
    assert "naked" not in translated(GCC_M4, generate(small_cnn(), "cortex-m4"), tmp_path, *flags)


@pytest.mark.parametrize("cpu", ["portable", "rv32imc", "cortex-m4", "avr"])
def test_the_names_of_classes_choose_no_helpers(cpu):
    words = ("USE_ASSEMBLY", "clamp(", "SETTLE(", "IS_SKIPPED", "SKIP_ZEROS", "IN_FLASH", "READ_INT64(", "shift_right(")
    graph = Builder((8,), "float32").dense(len(words)).graph()
    letters = tuple(letter * len(word) for letter, word in zip("abcdefgh", words, strict=True))  # as many bytes
    plain, odd = (generate(graph, cpu, classes=names).files["nerve.c"].decode() for names in (letters, words))
    assert odd.partition("nerve_class_name")[0] == plain.partition("nerve_class_name")[0]


def cppcheck(code, folder):
    needs.program("cppcheck")
    checks = ["--enable=warning,style,performance,portability", "--quiet", "--force"]
    return run_tool(["cppcheck", *checks, code.write(folder)]).stderr.decode()


@pytest.mark.parametrize(("cpu", "precision"), [("cortex-m4", "int8"), ("portable", "float32")])
def test_cppcheck_finds_nothing(cpu, precision, tmp_path):
    assert cppcheck(generate(every_operator(precision), cpu), tmp_path) == ""


@pytest.mark.parametrize("cpu", CPU_NAMES)
def test_cppcheck_finds_nothing_in_a_random_graph(cpu, tmp_path):
    assert cppcheck(random_case(random.Random(cpu), cpu=cpu).generate(), tmp_path) == ""


@pytest.mark.parametrize("cpu", CHIPS)
def test_integer_calc_links_without_libc_or_floats(cpu, tmp_path):
    """A word load that turned into a call of memcpy would be an undefined symbol here."""
    needs.program(CPUS[cpu].compiler)
    compiler = [*compilers.compiler_for(CPUS[cpu]), *["-mmcu=atmega2560"] * (cpu == "avr")]
    flags = ["-Os", "-ffreestanding", "-nostdlib", *compilers.DROP_UNUSED, "-Wl,-e,nerve_calc,-u,nerve_calc"]
    source = generate(every_operator(), cpu).write(tmp_path)
    program = compilers.build(compiler, [source], tmp_path / "a.elf", flags, ["-lgcc"])
    symbols = run_tool([compiler[0].replace("gcc", "nm"), "--defined-only", program]).stdout.decode()
    assert "nerve_calc" in symbols
    assert not re.findall(r"__aeabi_(?:[fd][a-z2]+|u?[il]2[fd])\b|__[a-z]+[sd]f(?:[23]|[sd]i)?\b", symbols)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_only_freestanding_headers_are_included(precision):
    text = b"".join(generate(small_cnn(precision), "cortex-m4").files.values()).decode()
    included = set(re.findall(r'#\s*include\s*[<"](.*)[>"]', text))
    assert {"nerve.h", "stdint.h"} <= included <= {"nerve.h", "stdint.h", "stddef.h", "avr/pgmspace.h"}
