"""The compiler from pip."""

import subprocess
import sys

import msgspec
import pytest

import mcugen
from mcugen.errors import McugenError
from mcugen.store.export_folder import read_export
from mcugen.targets.boards import find_board
from mcugen.targets.cpus import CPUS
from mcugen.toolchain import compilers, ziglang
from mcugen.toolchain.process import run_tool
from tests import needs


@pytest.fixture(autouse=True)
def asked(monkeypatch):
    needs.package("ziglang")
    monkeypatch.setenv("MCUGEN_COMPILER", "ziglang")


def with_a_deep_stack(folder, size):
    source, text = folder / "nerve.c", (folder / "nerve.c").read_text()
    start = text.index("{", text.index("void nerve_calc_r(")) + 1
    deep = f'char deep[{size}]; deep[0] = 0; __asm__ volatile("" : : "r"(deep) : "memory");'
    source.write_text(f"{text[:start]} {deep}{text[start:]}")
    return folder


def test_gcc_comes_first_and_ziglang_where_there_is_none(monkeypatch, tmp_path):
    needs.program("gcc", "arm-none-eabi-gcc")

    def chosen():
        return [compilers.describe(compilers.compiler_for(CPUS[cpu])).split()[0] for cpu in ("portable", "cortex-m4")]

    assert chosen() == ["ziglang", "ziglang"]
    monkeypatch.delenv("MCUGEN_COMPILER")
    monkeypatch.delenv("CC", raising=False)
    assert chosen() == ["gcc", "arm-none-eabi-gcc"]
    monkeypatch.setenv("PATH", str(tmp_path))
    assert chosen() == ["ziglang", "ziglang"]
    with pytest.raises(McugenError, match="cannot find avr-gcc: install"):
        compilers.compiler_for(CPUS["avr"])
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(McugenError, match="cannot find gcc or ziglang"):
        chosen()


@pytest.mark.parametrize("cpu", [cpu for cpu in CPUS.values() if cpu.ziglang_flags], ids=lambda cpu: cpu.name)
def test_its_flags_give_the_cpu_that_gccs_give(cpu, tmp_path):
    """Without one of these macros, the plain twins would be built and pass."""
    needs.program(cpu.compiler)
    names = *cpu.assembly_guard, "__ARM_ARCH", "__ARM_FP", "__ARM_PCS_VFP", "__riscv_mul", "__riscv_compressed"
    (tmp_path / "macros.c").write_text(" ".join(names))
    ours, gccs = (
        run_tool([*compiler, "-E", "-P", "macros.c"], cwd=tmp_path).stdout.decode().split()
        for compiler in (compilers.compiler_for(cpu), (cpu.compiler, *cpu.flags))
    )
    assert [name in ours for name in names] == [name in gccs for name in names]


def test_verify_and_bench_name_it(cli, exported):
    folder, name = exported("cortex-m4"), f"ziglang {ziglang.version()}"
    assert [check["compiler"] for check in cli("verify", folder, "--samples", 2, "--json")["checks"]] == [name, name]
    assert f"by {name}" in cli("bench", folder, "--samples", 1)
    assert "needs gcc or clang" in cli("verify", folder, "--sanitize", status=2)


def test_another_choice_is_refused(cli, exported, monkeypatch):
    monkeypatch.setenv("MCUGEN_COMPILER", "zag")
    assert "set it to ziglang" in cli("verify", exported(), status=2)


def test_a_stack_beyond_the_stated_bound_is_told_and_never_programmed(exported):
    folder = with_a_deep_stack(exported("cortex-m0"), 17_000)
    assert read_export(folder).plan.ram < 4000
    [note] = [note for note in mcugen.verify_export(folder, on="emulator", samples=1).notes if "of RAM" in note]
    assert "ziglang it takes 1" in note
    with pytest.raises(McugenError, match=r"does not fit microbit.*of RAM"):
        mcugen.flash_export(folder, "microbit", dry_run=True)


def test_flags_for_gcc_are_not_passed_over(exported):
    board = msgspec.structs.replace(find_board("nucleo-f401re"), flags=("-mfloat-abi=soft",))
    with pytest.raises(McugenError, match="-mfloat-abi=soft needs arm-none-eabi-gcc"):
        mcugen.flash_export(exported("cortex-m4"), board, dry_run=True)


@pytest.mark.parametrize("board", ["nucleo-f401re", "hifive1-revb", "pico"])
def test_firmware_runs_and_its_files_are_those_of_gnu_objcopy(exported, tmp_path, board):
    board = find_board(board)
    objcopy = board.target.compiler.replace("gcc", "objcopy")
    needs.program(objcopy, board.emulator.program)
    folder = exported(board.cpu)
    with (folder / "nerve.c").open("a") as source:  # data to copy, and more flash than one hex segment holds
        kept = '__attribute__((used, retain, section("%s")))'
        source.write(f"{kept % '.data.more'} int more = 7;\n")
        source.write(f"{kept % '.rodata.much'} const char much[70000] = {{1, [69999] = 2}};\n")
    flashed = mcugen.flash_export(folder, board, emulate=True, output=tmp_path)
    assert (flashed.verdict, flashed.compiler.split()[0]) == ("passed", "ziglang")

    def converted(*arguments):
        subprocess.run([objcopy, *arguments, "converted"], cwd=tmp_path, check=True)
        return (tmp_path / "converted").read_bytes()

    binary = converted("-O", "binary", "firmware.elf")
    assert len(binary) > 70_000 and binary == (tmp_path / "firmware.bin").read_bytes()
    assert binary == converted("-I", "ihex", "-O", "binary", "firmware.hex")
    first_records = (converted("-O", "srec", name).splitlines()[1] for name in ("firmware.elf", "firmware.hex"))
    assert len(set(first_records)) == 1  # the same address
