"""A CPU is one file, and its timings and flash price the work that kernels count."""

import re
import shutil
from pathlib import Path

import msgspec
import pytest

import mcugen
from mcugen.files import bundled
from mcugen.targets.boards import find_board
from mcugen.targets.cost import Cost, Flash, Work
from mcugen.targets.cpus import CPUS, DEFAULT_CPU, find_cpu, flash_table, read_cpus
from tests.graphs import every_operator
from tests.support import assert_exact

PACKAGE = Path(mcugen.__file__).parent


def test_no_code_or_template_names_a_cpu():
    """A name that is also an instruction set's may stand as that."""
    names = [name for cpu in CPUS.values() for name in (cpu.name, *cpu.aliases) if name not in (cpu.isa, DEFAULT_CPU)]
    pattern = re.compile("|".join([*map(re.escape, names), f'"{DEFAULT_CPU}"', r"\.cpu [!=]= \""]))
    files = [*PACKAGE.rglob("*.py"), *bundled("templates").rglob("*.j2")]
    found = [line for path in files for line in path.read_text("utf-8").splitlines() if pattern.search(line)]
    assert found == [f'DEFAULT_CPU = "{DEFAULT_CPU}"']


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize("cpu", ["cortex-m7", "cortex-m33"])
def test_a_cpu_that_is_only_a_file_is_exact_on_its_own_core(cpu, precision):
    code = assert_exact(every_operator(precision), cpu, on=["emulator"], trace=False)
    assert code.plan.cpu == cpu and f"-mcpu={cpu}" in code.plan.target.flags


def test_a_new_file_is_a_new_cpu(tmp_path, monkeypatch):
    folder = shutil.copytree(bundled("firmware") / "cpus", tmp_path / "cpus")
    text = 'based_on = "cortex-m0"\n[timings]\nmac = 34\n[[flash]]\nline_bytes = 4\nwait_states = 1'
    (folder / "slow.toml").write_text(text)
    monkeypatch.setitem(CPUS, "slow", read_cpus(folder)["slow"])
    assert (CPUS["slow"].timings.mac, CPUS["slow"].timings.load, CPUS["slow"].aliases) == (34, 2, ())
    assert_exact(every_operator(), "slow", on=["emulator"], trace=False)


@pytest.mark.parametrize(
    ("name", "like"),
    [
        *((name, "cortex-m0") for name in ("cortex-m0+", "cortex-m0plus", "cortex-m23")),
        *((name, "cortex-m4") for name in ("cortex-m4f", "cortex-m7", "Cortex-M33")),
        ("cortex-m85", "cortex-m55"),
        ("rv32imac", "rv32imc"),
    ],
)
def test_relatives_run_each_others_exports(name, like):
    assert find_cpu(name).suits(CPUS[like]) and CPUS[like].suits(find_cpu(name))
    assert not find_cpu(name).suits(CPUS["cortex-m3"])


WORK = 100 * (Work(mac=5, load=2) + Work(branch=1))  # 1,000 cycles on an M4, in 800 instructions


def waits(chip, *cost, **more):
    return msgspec.convert(flash_table(chip), Flash).waits(Cost(WORK, *cost, **more), 1000, 4)


def test_flash_adds_waits_for_what_its_caches_miss():
    assert waits("stm32f407", 32, 1600, 128) == 5 * 8
    assert waits("stm32f407", 32, 1600, 160) == 5 * 100
    assert waits("stm32f407", 2048, 1600, 160) == 5 * (100 + 100)
    assert waits("stm32f407", 2048, 1600, 160, inner_bytes=512, inner_share=0.9) == pytest.approx(5 * (100 + 10))
    assert waits("stm32f100", 2048, 1600, 160) == 0


def test_a_flash_with_no_cache_delivers_every_instruction_and_every_load():
    assert waits("stm32f103", 32, 400, 4) == 3 * (800 * 4 / 8 + 100) - 1000
    assert waits("stm32f103", 32, 400, 4, load_bytes=1) == 3 * (800 * 4 / 8 + 400) - 1000


def test_a_shared_cache_keeps_constants_only_beside_the_code():
    fits, crowded = (waits("rp2040", code, 160_000, 16_000) for code in (384, 12_000))
    assert fits == pytest.approx(50 * (16_000 + 384) / 8, rel=0.02) and crowded > 50 * 160_000 / 8


def test_a_target_is_priced_for_its_common_chips_and_a_board_for_its_own():
    cost = Cost(WORK, 32, 1600, 160)
    assert CPUS["cortex-m4"].cycles(cost) == 1000 + 100 * (2 + 5) / 2
    assert find_board("nucleo-f411re").target.cycles(cost) == 1000 + 100 * 3


def test_a_board_file_changes_or_names_its_flash(tmp_path):
    (path := tmp_path / "mine.toml").write_text('based_on = "stm32f4discovery"\nflash.wait_states = 7')
    flash = find_board(path).flash
    assert (flash.wait_states, flash.code_cache_bytes, flash.name) == (7, 1024, "the board")
    path.write_text('based_on = "stm32f4discovery"\nflash = "stm32f100"')
    assert find_board(path).flash.code_cache_bytes == 0
    path.write_text('based_on = "stm32f4discovery"\nflash = "z80"')
    with pytest.raises(mcugen.McugenError, match=r"mine\.toml: flash must be a table, or one of"):
        find_board(path)
