"""Real programmers where they can run without hardware, and a recording stand-in where they cannot."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

import pytest
from serial.tools.list_ports_common import ListPortInfo

import mcugen
from mcugen.errors import McugenError
from mcugen.runners import simavr
from mcugen.runners.board import links, programmer
from mcugen.runners.board.programmer import program_commands
from mcugen.runners.calls import Call
from mcugen.store.export_folder import read_export
from mcugen.targets.boards import find_board, list_boards
from mcugen.verify.board import open_board
from tests import needs
from tests.boards import bench_top


def boards_using(tool):
    return [board.name for board in list_boards() if board.programmer and board.programmer.command[0] == tool]


def usb_port(name, vendor, product, serial_number=None):
    port = ListPortInfo(name, skip_link_detection=True)
    port.vid, port.pid, port.serial_number = vendor, product, serial_number
    return port


def st_link(serial_number):
    return types.SimpleNamespace(idVendor=0x0483, idProduct=0x3748, serial_number=serial_number, product="ST-Link")


@pytest.fixture
def programmed(tmp_path, monkeypatch):
    """Replaces the programmers with a script that records its arguments, and gives the lines that it has recorded."""
    if os.name == "nt":
        pytest.skip("the stand-in is a shell script")
    folder, log = tmp_path / "bin", tmp_path / "log"
    folder.mkdir()
    log.touch()
    for tool in ("avrdude", "openocd", "pyocd"):
        (folder / tool).write_text(f'#!/bin/sh\ntest -s firmware.hex && echo "$@" >> {shlex.quote(str(log))}\n')
        (folder / tool).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return lambda: log.read_text().splitlines()


@pytest.mark.parametrize("board", boards_using("avrdude"))
def test_avrdude_programs_through_the_real_boot_loader(cli, export_for, tmp_path, board):
    folder = export_for(board)
    with bench_top.new_arduino(board, tmp_path) as port:
        result = cli("flash", folder, "--board", board, "--port", port)
        assert result.exit_code == 0, result.stderr
        assert "4 of 4 stored samples right" in result.stdout and "ms per inference" in result.stdout
        assert result.stdout.endswith("passed\n")


def test_a_running_board_is_found_and_checked_against_the_export(export_for, tmp_path, attached):
    folder = export_for("uno")
    mcugen.flash_export(folder, "uno", dry_run=True, output=tmp_path)
    (tmp_path / "quick.toml").write_text('based_on = "uno"\nserial.boot_seconds = 0')
    with bench_top.simulated("atmega328p", tmp_path / "firmware.bin") as port:
        attached.ports = [usb_port(port, 0x1A86, 0x7523)]
        with open_board(read_export(folder)) as connection:
            assert connection.greeting.board == "uno"
            assert connection.run([Call(connection.interface.calc, bytes(24))]) and connection.cycles[0] > 0
            with pytest.raises(McugenError, match="another program is using it"), open_board(read_export(folder)):
                pass
        with (folder / "nerve.c").open("a") as source:
            source.write("/* edited */\n")
        with (
            pytest.raises(McugenError, match="not this export's"),
            open_board(read_export(folder), tmp_path / "quick.toml"),
        ):
            pass


def test_a_programmer_that_wrote_nothing_does_not_pass(cli, export_for, programmed, monkeypatch):
    monkeypatch.setattr("mcugen.runners.board.LATENCY_SECONDS", 0.02)
    with bench_top.terminal() as (_, port):
        result = cli("flash", export_for("bluepill"), "--board", "bluepill", "--port", port)
    assert result.exit_code == 1 and "does not answer" in result.stderr and len(programmed()) == 1


@pytest.mark.parametrize("board", boards_using("openocd"))
def test_openocd_loads_the_configuration(board):
    needs.program("openocd")
    [(tool, *arguments)] = program_commands(find_board(board), None, "066EFF")
    stop_before_the_probe = 'proc init {} {echo "loaded [target names]"; catch {echo "ID $::_CPUTAPID."}; shutdown}'
    result = subprocess.run([tool, "-c", stop_before_the_probe, *arguments], capture_output=True, text=True, timeout=60)
    target = "riscv" if "hifive" in board else find_board(board).chip[:7]
    assert f"loaded {target}" in result.stderr and "Error" not in result.stderr
    assert ("ID 0." in result.stderr) == (board == "bluepill")  # any, for its clones


def test_pyocd_knows_the_targets_and_the_options():
    needs.package("pyocd")
    from pyocd.__main__ import PyOCDTool
    from pyocd.target import TARGET

    for board in map(find_board, boards_using("pyocd")):
        parser = PyOCDTool().build_parser()
        *erasing, options = (parser.parse_args(command[1:]) for command in program_commands(board, None, "9904abc"))
        assert [(each.erase_mode.name, each.unique_id) for each in erasing] == [("MASS", "9904abc")] * (
            "v2" in board.name
        )
        memory = TARGET[options.target_override].MEMORY_MAP
        assert options.unique_id == "9904abc"
        assert memory.get_region_for_address(0).length >= board.memory.flash_bytes
        assert memory.get_region_for_address(board.memory.ram_start).length >= board.memory.ram_bytes


def test_without_a_port_the_board_is_programmed_not_verified(cli, export_for, programmed, attached):
    attached.usb = [st_link("A")]
    attached.ports = [usb_port("unrelated", 0x0403, 0x6001)]
    result = cli("flash", export_for("nucleo-f401re"), "--board", "nucleo-f401re")
    assert result.exit_code == 0 and "programmed, not verified" in result.stdout and "passed" not in result.stdout
    assert programmed() == ["-f board/st_nucleo_f4.cfg -c program firmware.hex verify reset exit"]


def test_several_probes_need_a_choice(cli, export_for, programmed, attached):
    folder, attached.usb = export_for("bluepill"), [st_link("066EFF"), st_link("H\xffr\x06")]
    result = cli("flash", folder, "--board", "bluepill")
    assert result.exit_code == 2 and "--probe: 066EFF (ST-Link), 48FF7206 (ST-Link)" in result.stderr
    assert cli("flash", folder, "--board", "bluepill", "--probe", "1; exec x").exit_code == 2 and not programmed()
    assert cli("flash", folder, "--board", "bluepill", "--probe", "066EFF").exit_code == 0
    assert programmed()[0].startswith("-c adapter serial 066EFF -f")


def test_without_the_usb_extra_probes_are_counted_by_their_ports(cli, export_for, programmed, attached, monkeypatch):
    monkeypatch.setitem(sys.modules, "libusb_package", None)
    flash = ("flash", export_for("bluepill"), "--board", "bluepill")
    attached.ports = [usb_port(f"COM{index}", 0x0483, 0x374B, name) for index, name in enumerate(("AAA", "BBB"))]
    assert "--probe: AAA" in cli(*flash).stderr and not programmed()
    attached.ports = []
    result = cli(*flash)
    assert result.exit_code == 0 and "extra [usb]" in result.stderr and programmed()


@pytest.mark.parametrize(
    ("board", "ports", "cause"),
    [
        ("uno", [], "no USB serial port"),
        ("uno", [("one", 0x2341, 0x43), ("two", 0x2341, 0x43)], "choose one with --port: one"),
        ("uno", [("printer", 0x1A86, 0x7523)], "pass --port printer"),
        ("uno", [("mega", 0x2341, 0x42)], "mega (mega2560) is another"),
        ("hifive1", [("jtag", 0x403, 0x6010), ("uart", 0x403, 0x6010)], "choose one with --port: jtag"),
    ],
)
def test_no_device_is_overwritten_on_a_guess(cli, export_for, programmed, attached, board, ports, cause):
    attached.ports = [usb_port(*port) for port in ports]
    result = cli("flash", export_for(board), "--board", board)
    assert result.exit_code == 2 and cause in result.stderr and not programmed()


def test_a_probes_board_is_tested_on_that_probes_port_only(cli, export_for, programmed, attached, tmp_path):
    attached.ports = [usb_port(str(tmp_path / name), 0x0483, 0x374B, name) for name in ("AAA", "BBB")]
    flash = ("flash", export_for("nucleo-f401re"), "--board", "nucleo-f401re", "--probe")
    assert f"cannot open {tmp_path / 'BBB'}" in cli(*flash, "BBB").stderr
    assert "programmed, not verified" in cli(*flash, "CCC").stdout


def test_another_board_with_the_same_model_does_not_pass(cli, export_for, programmed, tmp_path):
    folder = export_for("uno", target="portable")
    mcugen.flash_export(folder, "uno", dry_run=True, output=tmp_path)
    with bench_top.simulated("atmega328p", tmp_path / "firmware.bin") as port:
        result = cli("flash", export_for("bluepill", target="portable"), "--board", "bluepill", "--port", port)
    assert result.exit_code == 1 and "leads to another board, uno" in result.stderr


def test_the_only_uno_is_chosen_unless_it_is_busy(cli, export_for, programmed, attached, tmp_path):
    folder = export_for("uno")
    mcugen.flash_export(folder, "uno", dry_run=True, output=tmp_path)
    with bench_top.simulated("atmega328p", tmp_path / "firmware.bin") as port:
        attached.ports = [usb_port(port, 0x2341, 0x43), usb_port("built-in", None, None)]
        with links.serial_link(port, 9600, 1):
            assert "another program is using it" in cli("flash", folder, "--board", "uno").stderr and not programmed()
        assert cli("flash", folder, "--board", "uno").exit_code == 0 and f"-P {port} " in programmed()[0]


@pytest.mark.parametrize(("sizes", "need"), [((784, 42, 4), "needs 3"), ((784, 90, 4), "needs at least 7")])
def test_a_model_that_does_not_fit_is_never_programmed(cli, export_for, programmed, sizes, need):
    result = cli("flash", export_for("uno", sizes), "--board", "uno", "--port", "unused")
    assert result.exit_code == 1 and not programmed()
    assert all(part in result.stderr for part in (need, "B over its 32,256 B", "--weight-bits", "such as mega2560"))


def test_a_programmers_failure_is_one_line(cli, export_for, tmp_path):
    script = "import sys; sys.exit('Error: harmless' + chr(10) + 'Error: open failed')"
    (tmp_path / "b.toml").write_text(
        f'based_on = "bluepill"\nprogrammer.command = {json.dumps([sys.executable, "-c", script])}'
    )
    result = cli("flash", export_for("bluepill"), "--board", tmp_path / "b.toml")
    assert result.exit_code == 1 and "could not program b (Error: open failed)" in result.stderr


def test_a_dry_run_prints_the_commands_and_programs_nothing(cli, export_for, programmed, tmp_path):
    result = cli("flash", export_for("uno"), "--board", "uno", "--dry-run", "-o", tmp_path / "out", "--json")
    commands = json.loads(result.stdout)["commands"]
    assert not programmed() and [line.split()[0] for line in commands] == [
        *["avr-gcc"] * 2,
        *["avr-objcopy"] * 2,
        "avrdude",
    ]
    assert commands[-1] == "avrdude -p atmega328p -c arduino -P PORT -b 115200 -D -U flash:w:firmware.hex:i"
    assert sorted(path.suffix for path in (tmp_path / "out").iterdir()) == [".bin", ".elf", ".hex"]


def test_a_microbit_v2_is_erased_first_unless_a_file_gives_another_command(cli, export_for, programmed, tmp_path):
    assert cli("flash", export_for("microbit-v2"), "--board", "microbit-v2").exit_code == 0
    assert [line.split()[0] for line in programmed()] == ["erase", "load"]
    (tmp_path / "b.toml").write_text('based_on = "microbit-v2"\nprogrammer.command = ["openocd"]')
    assert program_commands(find_board(tmp_path / "b.toml"), None, None) == [("openocd",)]


@pytest.mark.parametrize(
    ("board", "output", "image", "remedy"),
    [
        ("mega2560", "avrdude: stk500v2_ReceiveMessage(): timeout", b"a!!!b", "old Mega boot loader"),
        ("mega2560", "avrdude: stk500v2_ReceiveMessage(): timeout", b"a!!b!", "check the cable"),
        ("uno", "avrdude: timeout", b"!!!", "check the cable"),
        ("uno", "avrdude error: expected signature for ATmega328P is 1E 95 0F", b"", "another kind of board"),
        ("hifive1", "Error: libusb_open() failed with LIBUSB_ERROR_NOT_SUPPORTED\nError: no device", b"", "WinUSB"),
        ("bluepill", 'Error: invalid subcommand "serial 066EFF"', b"", "OpenOCD 0.12"),
    ],
)
def test_a_known_failure_gets_its_remedy(tmp_path, board, output, image, remedy):
    (tmp_path / "firmware.bin").write_bytes(image)
    assert remedy in str(programmer.failure("tool", find_board(board), types.SimpleNamespace(folder=tmp_path), output))


@pytest.mark.parametrize(
    ("quoted", "cause"),
    [
        ("PermissionError(13, 'Zugriff verweigert', None, 5)", "close any serial monitor"),
        ("FileNotFoundError(2, 'The system cannot find the file specified.', None, 2)", "No such file"),
    ],
)
def test_a_port_that_windows_will_not_open_gets_the_cause(monkeypatch, quoted, cause):
    def refuse(*arguments, **options):
        raise links.serial.SerialException(f"could not open port 'COM3': {quoted}")

    monkeypatch.setattr(links.serial, "Serial", refuse)
    with pytest.raises(McugenError, match=cause), links.serial_link("COM3", 115_200, 1):
        pass


def test_simavr_is_looked_for_under_homebrew(programmed, tmp_path):
    header = tmp_path / "home brew/include/simavr/sim_avr.h"
    header.parent.mkdir(parents=True)
    header.write_text("#error found under Homebrew\n#include <absent>\n")
    (tmp_path / "bin/brew").write_text(f"#!/bin/sh\necho '{tmp_path}/home brew'\n")
    (tmp_path / "bin/brew").chmod(0o755)
    with pytest.raises(McugenError, match="found under Homebrew"):
        simavr.host_program.__wrapped__("board")


def test_a_drive_that_returns_with_a_failure_is_reported(cli, export_for, tmp_path):
    def refuse():
        while not (drive / "firmware.hex").exists():
            time.sleep(0.01)
        (drive / "MICROBIT.HTM").unlink()
        (drive / "firmware.hex").unlink()
        time.sleep(0.3)
        (drive / "FAIL.TXT").write_bytes(b"error: The application image is not compatible.\r\ntype: user\r\n")
        (drive / "MICROBIT.HTM").touch()

    (drive := tmp_path / "MICROBIT").mkdir()
    (drive / "MICROBIT.HTM").touch()
    threading.Thread(target=refuse, daemon=True).start()
    result = cli("flash", export_for("microbit"), "--board", "microbit", "--drive", drive)
    assert result.exit_code == 1 and "refused the firmware (error: The application image" in result.stderr


def test_a_microbit_is_programmed_by_copying_only_to_its_own_drive(cli, export_for, programmed, tmp_path, monkeypatch):
    monkeypatch.setattr(programmer, "REMOUNT_SECONDS", 0)
    drive, flash = tmp_path / "MICROBIT", ("flash", export_for("microbit-v2"), "--board", "microbit-v2", "--drive")
    drive.mkdir()
    assert cli(*flash, drive).exit_code == 2 and not list(drive.iterdir())
    (drive / "MICROBIT.HTM").touch()
    assert "programmed, not verified" in cli(*flash, drive).stdout and not programmed()
    assert (drive / "firmware.hex").read_text().endswith(":00000001FF\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "name the board with --board"),
        (("--board", "microbit-v2", "--emulate"), "has no emulator"),
        (("--board", "nucleo-f401re", "--emulate", "--port", "x"), "leave out --port"),
        (("--board", "nucleo-f401re", "--drive", "."), "leave out --drive"),
    ],
)
def test_options_that_cannot_work_are_bad_usage(cli, export_for, programmed, options, cause):
    result = cli("flash", export_for("microbit-v2"), *options)
    assert result.exit_code == 2 and cause in result.stderr


def test_doctor_says_what_is_missing_and_how_to_get_it(cli, tmp_path, monkeypatch, attached):
    needs.program("arm-none-eabi-gcc", "openocd")
    attached.ports, attached.usb = [usb_port("COM7", 0x2341, 0x43)], [st_link("066EFF")]
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda tool: Path(tool).stem in ("arm-none-eabi-gcc", "openocd") and which(tool)
    )
    text, found = cli("doctor").stdout, json.loads(cli("doctor", "--json").stdout)
    assert all(part in text for part in ("COM7", "066EFF", "apt install avrdude", "brew install avrdude", "pacman -S"))
    assert "To install openocd" not in text
    assert "bluepill" in found["can_flash"] and "uno" not in found["can_flash"] and found["can_emulate"] == []
