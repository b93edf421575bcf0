"""`portable` C: tiles where int has 32 bits, and a second program where it has 16."""

import subprocess

import pytest

from mcugen.errors import McugenError, UsageError
from mcugen.targets.cpus import CPUS
from mcugen.toolchain import compilers
from tests import needs
from tests.backend.test_kernels import EXTREME, RELU, kernels_of, prefer
from tests.footprints import margins
from tests.graphs import Builder
from tests.support import assert_code_exact, assert_exact, generate
from tests.toolchains import WARNINGS


def network():
    net = Builder((12, 14, 3), seed=4).conv(7, padding="same", **RELU).max_pool().conv(9, (2, 3), **EXTREME)
    return net.depthwise(padding="same", **RELU).dense(13, **RELU).dense(3).graph()


@pytest.fixture(scope="module")
def code():
    return generate(network(), "portable", flash_limit=30_000, ram_limit=2000)


def test_each_cpu_runs_its_own_program(code):
    assert {"triples", "depthwise"} <= set(kernels_of(code))
    assert "avr" in kernels_of(code.on(CPUS["avr"]))
    assert_code_exact(code, ["host", "cortex-m0", "avr"])


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4", "rv32imc", "avr"])
def test_its_figures_hold_on_every_cpu(code, cpu):
    own = code.plan.on(CPUS[cpu])
    assert own.flash <= code.plan.flash <= 30_000 and own.ram <= code.plan.ram <= 2000
    assert all(margin.flash_ratio >= 1 and margin.spare_ram >= 0 for margin in margins(code, cpu))


def test_a_build_keeps_the_weights_once(code, tmp_path):
    needs.program("gcc")
    text = subprocess.run(["gcc", "-E", code.write(tmp_path)], capture_output=True, text=True, check=True).stdout
    assert code.files["nerve.c"].count(b" conv0_weights[") == 2
    assert text.count(" conv0_weights[") == 1


@pytest.mark.parametrize("name", ["triples", "vector"])
def test_words_of_weights_need_no_known_byte_order(monkeypatch, name):
    prefer(monkeypatch, name)
    flags = [*WARNINGS, "-U__BYTE_ORDER__"]
    assert name in kernels_of(assert_exact(network(), on=["host"], flags=flags, sanitize=True))


def test_weights_that_no_avr_holds_are_written_once(monkeypatch, tmp_path):
    needs.program("avr-gcc")
    monkeypatch.setattr("mcugen.backend.fallback.LARGEST_FLASH", 100)
    code = generate(network())
    assert code.files["nerve.c"].count(b" conv0_weights[") == 1
    with pytest.raises(UsageError, match="--target avr"):
        assert_code_exact(code, ["avr"])
    with pytest.raises(McugenError, match="int_must_have_32_bits"):
        compilers.build(["avr-gcc", "-mmcu=atmega2560"], [code.write(tmp_path)], tmp_path / "a.o", ["-c"])
