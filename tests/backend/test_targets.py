"""A CPU is one file, and its timings and flash price the work that kernels count."""

import re
import shutil
from pathlib import Path

import msgspec
import pytest

import mcugen
from mcugen.files import bundled
from mcugen.targets.cost import Cost, Flash, Work
from mcugen.targets.cpus import CPUS, DEFAULT_CPU, find_cpu, read_cpus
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
    text = 'based_on = "cortex-m0"\n[timings]\nmac = 34\n[flash]\nline_bytes = 4\nwait_states = 1'
    (folder / "slow.toml").write_text(text)
    monkeypatch.setitem(CPUS, "slow", read_cpus(folder)["slow"])
    assert (CPUS["slow"].timings.mac, CPUS["slow"].timings.load, CPUS["slow"].aliases) == (34, 2, ())
    assert_exact(every_operator(), "slow", on=["emulator"], trace=False)


@pytest.mark.parametrize(
    ("name", "like"),
    [
        *((name, "cortex-m0") for name in ("cortex-m0+", "cortex-m0plus", "cortex-m23")),
        *((name, "cortex-m4") for name in ("cortex-m4f", "cortex-m7", "Cortex-M33", "cortex-m55")),
        ("rv32imac", "rv32imc"),
    ],
)
def test_relatives_run_each_others_exports(name, like):
    assert find_cpu(name).suits(CPUS[like]) and CPUS[like].suits(find_cpu(name))
    assert not find_cpu(name).suits(CPUS["cortex-m3"])


def test_flash_adds_waits_for_what_its_caches_miss():
    flash = Flash(line_bytes=16, wait_states=5, code_cache_bytes=1024, data_cache_bytes=128, prefetch=True)
    plain = CPUS["cortex-m4"]
    chip, work = msgspec.structs.replace(plain, flash=flash), 100 * (Work(mac=5, load=2) + Work(branch=1))
    assert plain.cycles(Cost(work, 2048, 1600, 160)) == chip.cycles(work) == 1000
    assert chip.cycles(Cost(work, 32, 1600, 128)) == 1000 + 5 * (2 + 8)
    assert chip.cycles(Cost(work, 32, 1600, 160)) == 1000 + 5 * (2 + 100)
    assert chip.cycles(Cost(work, 2048, 1600, 160)) == 1125 + 5 * (100 + 100)
