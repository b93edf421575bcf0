"""What is particular to Xtensa. The tests that loop over the CPUs do the rest."""

import ctypes
import shutil

import msgspec
import numpy as np
import pytest

import mcugen
from mcugen.errors import McugenError, UsageError
from mcugen.runners.board import arduino_cli, fqbn
from mcugen.runners.qemu_runner import MACHINES
from mcugen.runners.runner import Build
from mcugen.targets.cpus import CPUS
from mcugen.toolchain import compilers
from mcugen.toolchain.frames import deepest_stacks
from mcugen.verify.probes import probe_inputs
from tests import needs
from tests.graphs import Builder
from tests.support import check, generate, open_runner

CPU = CPUS["xtensa"]
EDGES = [
    0,
    1,
    2,
    0x7FFFFF,
    0x800000,
    0x33800000,
    0x3F000000,
    0x3F800000,
    0x3F800001,
    0x7F7FFFFF,
    0x7F800000,
    0x7FC00000,
]


def small():
    return Builder((6, 6, 2)).conv(4).dense(3).graph()


def described(compiler):
    return fqbn.described("a:b:c", arduino_cli.Details(name="", build_properties=[f"recipe.c.o.pattern={compiler} -c"]))


@pytest.mark.parametrize("choice", [{"target": "ESP8266"}, {"board": "esp8266"}, {"board": "esp8266:esp8266:d1_mini"}])
def test_export_refuses_an_esp8266(choice, tmp_path):
    with pytest.raises(UsageError, match="an ESP8266 keeps constants in RAM"):
        mcugen.export_model(mcugen.Model(small()), tmp_path, **choice)


def test_an_arduino_core_is_known_by_its_compiler():
    assert described("xtensa-esp32s2-elf-gcc").cpu == "xtensa"
    with pytest.raises(UsageError, match="ESP8266"):
        described("xtensa-lx106-elf-gcc")


@pytest.mark.parametrize("cpu", ["portable", "xtensa"])
def test_the_c_refuses_an_esp8266_until_its_ram_is_accepted(cpu, tmp_path):
    needs.program(CPU.compiler)
    code = generate(small(), cpu)
    source = code.write(tmp_path)

    def compile_with(*flags):
        compilers.build([CPU.compiler], [source], tmp_path / "a.i", ["-E", *flags])

    for of_sdk in ("-DESP8266", "-D__ets__", "-DESP_PLATFORM"):
        with pytest.raises(McugenError, match=f"ESP8266 .* {code.plan.constant_bytes} "):
            compile_with(of_sdk)
    compile_with("-DESP8266", "-DNERVE_CONSTANTS_IN_RAM")
    compile_with("-DESP_PLATFORM", "-mabi=windowed")


@pytest.mark.parametrize("cpu", ["portable", "xtensa"])
def test_measured_and_stated_stacks_hold_an_esp32s_larger_frames(cpu, tmp_path):
    code = generate(small(), cpu).on(CPU)
    runner = open_runner(code, CPU.name, tmp_path, Build("-O2"))
    real = runner.footprint(probe_inputs(code.model, 1)[0])
    without_windows = max(deepest_stacks([CPU.compiler], runner.source, ["-O2"]).values())
    assert 100 < without_windows < real.stack <= code.plan.stack_estimate and real.flash <= code.plan.flash


def test_verify_needs_no_lx106_unless_it_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setitem(CPUS, CPU.name, msgspec.structs.replace(CPU, compiler="absent-gcc"))
    mcugen.export_model(mcugen.Model(small()), tmp_path, board="esp32")
    result = mcugen.verify_export(tmp_path, samples=2)
    assert result.passed and "no xtensa core did: cannot find absent-gcc" in str(result.notes)
    with pytest.raises(McugenError, match="cannot find absent-gcc"):
        mcugen.verify_export(tmp_path, on=["emulator"])


def test_a_word_at_an_odd_address_is_a_fault():
    code = generate(small(), CPU.name)
    head, _, body = code.files["nerve.c"].partition(b"void nerve_calc(")
    read = b"{ volatile uintptr_t at = (uintptr_t)input | 1; (void)*(volatile int *)at;"
    code.files["nerve.c"] = head + b"void nerve_calc(" + body.replace(b"{", read, 1)
    (result,) = check(code, ["emulator"], Build("-O0"), trace=False)
    assert "a fault" in str(result.failure)


def test_the_roms_arithmetic_is_exact(tmp_path):
    needs.program("gcc")
    source = shutil.copy(MACHINES / CPU.emulation.runtime, tmp_path)
    unused = [f"-Wl,--defsym={name}=0" for name in ("__udivmoddi4", "__divmoddi4", "__fixunssfdi")]  # from libgcc
    flags = ["-O1", "-shared", "-fPIC", *unused]
    rom = ctypes.CDLL(compilers.build(["gcc"], [tmp_path / source], tmp_path / "rom.so", flags))
    rng = np.random.default_rng(0)
    edges = np.array([*EDGES, *(each | 1 << 31 for each in EDGES)], np.uint32)
    a, b = rng.integers(0, 1 << 32, (2, 20_000), np.uint32)
    b[::2] = a[::2] ^ (b[::2] >> rng.integers(4, 32, 10_000, np.uint32)) ^ (b[::2] << 31)  # sums that cancel or carry
    a, b = np.append(a, edges.repeat(len(edges))), np.append(b, np.tile(edges, len(edges)))

    def call(name, *columns):
        rows = zip(*(each.view(np.int32).tolist() for each in columns), strict=True)
        return np.array([rom[name](*row) for row in rows], np.int32)

    with np.errstate(all="ignore"):
        for name, operation in {"__addsf3": np.add, "__subsf3": np.subtract, "__mulsf3": np.multiply}.items():
            found, expected = call(name, a, b), operation(a.view(np.float32), b.view(np.float32))
            assert np.all(np.where(np.isnan(expected), np.isnan(found.view("f")), found == expected.view(np.int32)))
    assert np.array_equal(call("__floatsisf", a).view("f"), a.view(np.int32).astype("f"))
    assert np.array_equal(call("__floatunsisf", a).view("f"), a.astype("f"))
    divisors = b.view(np.int32) >> rng.integers(0, 31, len(b), np.int32) | 1
    assert np.array_equal(call("__divsi3", a, divisors), np.trunc(a.view(np.int32) / divisors).astype(int).astype("i"))
    assert np.array_equal(call("__umodsi3", a, divisors).view(np.uint32), a % divisors.view(np.uint32))
