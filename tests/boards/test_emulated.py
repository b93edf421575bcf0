"""The firmware, booted in QEMU and simavr."""

import json
import re
import shlex

import numpy as np
import pytest

import mcugen
from mcugen.backend.readings import harness_bytes
from mcugen.errors import McugenError
from mcugen.ir import interpreter
from mcugen.runners.avr import run_avr
from mcugen.runners.board import emulators
from mcugen.runners.calls import Call, results_of
from mcugen.runners.code import Code
from mcugen.store.export_folder import read_export
from mcugen.targets.board import FIRMWARE
from mcugen.targets.boards import find_board, list_boards, port_source
from mcugen.verify.board import open_board
from tests import needs


def flashed(cli, folder, board, *options):
    result = cli("flash", folder, "--board", board, "--emulate", "--json", *options)
    assert result.stdout, result.stderr
    return {**json.loads(result.stdout), "status": result.exit_code}


def begin_calc_with(folder, statement):
    source = folder / "nerve.c"
    text, count = re.subn(r"void nerve_calc\([^;{]*\{", lambda start: start[0] + statement, source.read_text())
    assert count == 1
    source.write_text(text)


@pytest.mark.parametrize(
    "board", {each.stand_in or each.name: each.name for each in list_boards() if each.emulator}.values()
)
def test_every_emulated_board_passes(cli, export_for, board):
    result = flashed(cli, export_for(board), board)
    assert (result["status"], result["verdict"], result["samples"], result["mismatches"]) == (0, "passed", 9, 0)
    assert result["stored_passed"] == result["stored_samples"] == 4 and result["stand_in"] == find_board(board).stand_in
    assert (result["milliseconds"] is not None) == (find_board(board).cpu == "avr")  # QEMU's time means nothing


@pytest.mark.parametrize("board", ["microbit", "nucleo-f401re", "hifive1", "mega2560", "pico"])
def test_lenet5_gives_tflite_micros_bytes(export_for, tmp_path, board):
    export_for(board)  # for its check of the tools
    needs.package("tflite")
    mcugen.export_model(needs.shared("models/lenet5.tflite"), tmp_path / "lenet5", board=board)
    inputs = np.fromfile(needs.shared("models/lenet5.in.bin"), np.int8).reshape(8, -1)[:3]
    with open_board(read_export(tmp_path / "lenet5"), emulate=True) as connection:
        outputs = results_of(connection, connection.interface.calc, inputs).tobytes()
        assert connection.greeting.passed == 4
    assert outputs == needs.shared("models/lenet5.out.bin").read_bytes()[:30]


def test_the_mnist_perceptron_runs_on_the_uno_in_the_time_that_the_meter_gives(export_for):
    export = read_export(export_for("uno", (784, 32, 10)))
    inputs = interpreter.quantize_input(export.model.graph, export.model.calibration.x[:3])
    with open_board(export, "uno", emulate=True) as connection:
        found = [results_of(connection, connection.interface.functions[name], inputs) for name in ("calc", "classify")]
    outputs, classes = interpreter.run(export.model.graph, inputs)
    assert (found[0].tolist(), found[1][:, 0].tolist()) == (outputs.tolist(), classes.tolist())
    exact = run_avr(Code.of(export), inputs).cycles
    assert exact.min() > 65_536 and connection.cycles == pytest.approx(exact, rel=0.002)


@pytest.mark.parametrize(
    ("board", "precision"), [("nucleo-f401re", "float32"), ("uno", "float32"), ("hifive1", "int16")]
)
def test_other_precisions_pass(cli, export_for, board, precision):
    assert flashed(cli, export_for(board, precision=precision), board)["verdict"] == "passed"


@pytest.mark.parametrize("name", ["model", "port"])
def test_a_portable_export_runs_under_a_name_that_the_harness_uses(cli, export_for, name):
    assert flashed(cli, export_for("microbit", target="portable", name=name), "microbit")["verdict"] == "passed"


def test_weights_and_samples_past_64_kb_are_read_on_the_mega(cli, export_for):
    result = flashed(cli, export_for("mega2560", (784, 90, 4)), "mega2560")
    assert result["flash"] > 70_000 and (result["verdict"], result["stored_passed"]) == ("passed", 4)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_wrong_c_fails_on_the_board_and_over_the_line(cli, export_for, precision):
    folder = export_for("microbit", precision=precision)
    begin_calc_with(folder, "output[0] = input[0]; if (input) return;")
    result = flashed(cli, folder, "microbit")
    assert (result["status"], result["verdict"], result["stored_passed"]) == (1, "failed", 0) and result["mismatches"]


@pytest.mark.parametrize("board", ["microbit", "hifive1"])
def test_a_fault_is_reported(export_for, board):
    folder = export_for(board)
    begin_calc_with(folder, "__builtin_trap();")
    with pytest.raises(McugenError, match="faulted"):
        mcugen.flash_export(folder, board, emulate=True)


def test_a_stack_that_reaches_the_variables_is_reported(export_for):
    folder = export_for("uno")
    begin_calc_with(folder, "extern volatile char __heap_start[]; __heap_start[0] = 0;")
    with pytest.raises(McugenError, match="stack overflowed"):
        mcugen.flash_export(folder, "uno", emulate=True)


@pytest.mark.parametrize(
    ("board", "loop", "counts_per_second"),
    [
        ("stm32vldiscovery", "1: subs %0, #1; bne 1b", 24e6),  # past SysTick's 24 bits
        ("microbit", "1: sub %0, #1; bne 1b", 16e6),
        ("hifive1", "1: addi %0, %0, -1; bnez %0, 1b", 1e9),
    ],
)
def test_the_timers_count_a_loop_of_known_length(export_for, tmp_path, monkeypatch, board, loop, counts_per_second):
    """QEMU gives each instruction 1,024 ns, and the port is made to claim a real clock."""
    command = emulators.emulator_command
    monkeypatch.setattr(emulators, "emulator_command", lambda *both: (*command(*both), "-icount", "shift=10"))
    (tmp_path / "timed.toml").write_text(f'based_on = "{board}"\nport = "timed.c"')
    (tmp_path / "timed.c").write_text(
        f"#define port_start start\n{port_source(find_board(board)).read_text()}\n#undef port_start\n"
        "uint32_t port_start(void) { start(); return CLOCK_HZ; }"
    )
    folder = export_for(board)
    begin_calc_with(folder, f'int left = 1000000; __asm__ volatile("{loop}" : "+r"(left) :: "cc"); if (!left) return;')
    with open_board(read_export(folder), tmp_path / "timed.toml", emulate=True) as connection:
        connection.run([Call(connection.interface.calc, bytes(24))])
    assert connection.cycles[0] == pytest.approx(2.048 * counts_per_second, rel=1e-4)


def smaller(folder, board, **memory):
    path = folder / "small.toml"
    path.write_text(f'based_on = "{board}"\n' + "".join(f"memory.{key} = {size}\n" for key, size in memory.items()))
    return path


def test_stored_samples_shrink_to_fit_and_then_the_model_is_refused_to_the_byte(cli, export_for, tmp_path):
    folder = export_for("uno", (200, 4))
    four = flashed(cli, folder, smaller(tmp_path, "uno"))
    three = flashed(cli, folder, smaller(tmp_path, "uno", flash_bytes=four["flash"] - 1))
    none = flashed(cli, folder, smaller(tmp_path, "uno", flash_bytes=four["flash"] - 4 * 208))
    assert [(each["stored_samples"], each["verdict"]) for each in (four, three, none)] == [
        (4, "passed"),
        (3, "passed"),
        (0, "passed"),
    ]
    result = cli("flash", folder, "--board", smaller(tmp_path, "uno", ram_bytes=four["ram"] - 7), "--dry-run")
    assert result.exit_code == 1 and f"{four['ram']:,} B of RAM, 7 B over" in result.stderr


@pytest.mark.parametrize("board", ["mega2560", "microbit", "nucleo-f401re", "hifive1"])
def test_the_harness_keeps_within_what_export_allows_for_it(cli, export_for, tmp_path, board):
    folder = export_for(board, (24, 4))
    (folder / "nerve.c").write_text(
        "".join(f"int nerve_{name}() {{ return 0; }}" for name in ("calc", "classify", "decide"))
    )
    export = read_export(folder)
    stack, buffers = export.plan.stack_estimate, sum(harness_bytes(export.model, 0))
    ram, flash = find_board(board).harness(streams=False, decides=True)
    tight = smaller(tmp_path, board, ram_bytes=ram + buffers + stack, flash_bytes=flash + 32)
    result = flashed(cli, folder, tight)
    assert result["stored_samples"] >= 1 and result["stack"] + buffers < result["ram"] - stack


def test_the_emulators_smaller_ram_is_named(cli, export_for):
    result = cli("flash", export_for("bluepill", (9000, 2)), "--board", "bluepill", "--emulate")
    assert result.exit_code == 1 and "fits bluepill" in result.stderr and "emulator's 8,192 B" in result.stderr


@pytest.mark.parametrize("options", [{}, {"format": "arduino", "name": "digits", "precision": "float32"}])
def test_the_wrong_cpu_is_refused_with_a_command_that_mends_it(cli, export_for, options):
    folder = export_for("microbit", target="cortex-m4", **options)
    files, result = sorted(folder.rglob("*")), cli("flash", folder, "--board", "microbit", "--emulate")
    assert result.exit_code == 1 and "tuned for cortex-m4, but microbit has cortex-m0" in result.stderr
    assert cli(*shlex.split(result.stderr.partition("run mcugen ")[2])).exit_code == 0
    assert cli("flash", folder, "--emulate").stdout.endswith("passed\n") and sorted(folder.rglob("*")) == files


def test_a_users_board_brings_its_own_port(cli, export_for, tmp_path):
    (tmp_path / "pins.h").write_text("#define TX_PIN 24\n#define RX_PIN 25\n")
    start = "UART0_TASKS_STARTRX = 1;"  # QEMU must notice it however late it comes
    port = (FIRMWARE / "ports" / "nrf5.c").read_text().replace(start, f"for (volatile int i = 1 << 22; i--;); {start}")
    (tmp_path / "mine.c").write_text('#include "pins.h"\n' + port)
    (tmp_path / 'my "bit".toml').write_text(
        'cpu = "cortex-m0+"\nchip = "nrf51822"\nport = "mine.c"\nclock_hz = 16_000_000\n'
        "memory = { flash_bytes = 65536, ram_start = 0x2000_0000, ram_bytes = 4096 }\n"
        'emulator = { program = "qemu-system-arm", machine = "microbit" }\n'
    )
    result = flashed(cli, export_for("microbit"), tmp_path / 'my "bit".toml')
    assert (result["board"], result["verdict"]) == ('my "bit"', "passed")


def test_an_emulator_that_stops_is_reported(cli, export_for, tmp_path):
    (tmp_path / "odd.toml").write_text('based_on = "microbit"\nemulator.machine = "toaster"')
    result = cli("flash", export_for("microbit"), "--board", tmp_path / "odd.toml", "--emulate")
    assert result.exit_code == 1 and "qemu-system-arm stopped" in result.stderr
