"""The Arduino port. arduino-cli is a stand-in; the AVR core, its builder, avrdude and the boot loader are real."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import mcugen
from mcugen.runners import board as boards
from mcugen.runners.board import arduino_cli, devices, fqbn, links, protocol, upload
from mcugen.runners.board.firmware import Sources, model_hash
from mcugen.runners.board.sketch import _overflow
from mcugen.runners.calls import Call
from mcugen.store.export_folder import read_export
from mcugen.targets.board import FIRMWARE
from mcugen.targets.boards import find_board, list_boards, port_source
from tests import needs
from tests.boards import bench_top
from tests.boards.conftest import perceptron
from tests.boards.test_programming import usb_port

UNO, MEGA, LEONARDO = "arduino:avr:uno", "arduino:avr:mega:cpu=atmega2560", "arduino:avr:leonardo"
HERE = Path(__file__).parent


class Scene:
    def __init__(self, path):
        self.path = path
        self.set()

    def set(self, *ports, **more):
        self.path.write_text(json.dumps({"ports": ports, **more}))

    @property
    def uploaded(self):
        return "upload" in self.path.with_suffix(".log").read_text()


@pytest.fixture
def scene(tmp_path, tmp_path_factory, monkeypatch):
    needs.program("arduino-builder", "avr-g++", "sh")
    (tool := tmp_path / "bin/arduino-cli").parent.mkdir()
    tool.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", str(HERE / "arduino_cli.py")])} "$@"\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=os.pathsep)
    monkeypatch.setenv("ARDUINO_SCENE", str(tmp_path / "scene.json"))
    monkeypatch.setenv("ARDUINO_BUILDS", str(tmp_path_factory.getbasetemp() / "sketches"))
    return Scene(tmp_path / "scene.json")


def listed(address, usb_id, *matches, protocol="serial"):
    properties = dict(zip(("vid", "pid"), (f"0x{part.upper()}" for part in usb_id.split(":")), strict=True))
    found = {"matching_boards": [{"name": name.split(":")[2].title(), "fqbn": name} for name in matches]}
    return {**(found if matches else {}), "port": {"address": address, "protocol": protocol, "properties": properties}}


@pytest.mark.parametrize("board", [UNO, MEGA])
def test_the_harness_verifies_100_samples_over_the_line(export_for, scene, tmp_path, board):
    np.save(inputs := tmp_path / "x.npy", np.random.default_rng(1).integers(0, 256, (100, 24), np.uint8))
    result = mcugen.verify_export(export_for("uno"), inputs, samples=100, on="board", board=board, emulate=True)
    assert result.passed and [(check.place, check.samples) for check in result.checks] == [(f"emulated {board}", 100)]


def test_micros_gives_the_exact_cycles_but_for_its_own_interrupt(export_for, scene):
    exact = mcugen.bench_export(export_for("uno"), samples=3)
    timed = mcugen.bench_export(export_for("uno"), samples=3, on="board", board=UNO, emulate=True)
    assert "timer" in timed.method and -64 <= timed.cycles - exact.cycles <= 0.01 * exact.cycles + 250


def test_an_uno_is_found_programmed_through_its_boot_loader_and_proved(cli, export_for, scene, tmp_path):
    with bench_top.new_arduino("uno", tmp_path) as port:
        scene.set(listed(port, "2341:0043", UNO), {"port": {"address": "/dev/ttyS0", "protocol": "serial"}})
        result = cli("flash", export_for("uno"), "--fqbn", UNO)
    assert result.exit_code == 0, result.stderr
    assert f"{UNO} on {port}" in result.stdout and "4 of 4" in result.stdout and result.stdout.endswith("passed\n")


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_port_that_vanishes_is_found_under_its_new_name(
    cli, export_for, scene, tmp_path, attached, monkeypatch, comes_back
):
    """arduino-cli has given up waiting, and names the old port. Another device is there all along."""
    folder, old, new = export_for("uno"), tmp_path / "ttyACM0", tmp_path / "ttyACM1"
    mcugen.flash_export(folder, fqbn=UNO, dry_run=True, output=tmp_path / "kept")
    monkeypatch.setattr(boards, "RETURN_SECONDS", 20 * comes_back + 0.3)
    uploads = arduino_cli.run

    def leave_and_return(command, *rest):
        answer = uploads(command, *rest)
        if "upload" in command:
            old.unlink()
            attached.ports = [bystander, usb_port(str(new), 0x2341, 0x8036)][: 1 + comes_back]
            threading.Timer(0.5, new.symlink_to, [port]).start()  # listed before it can be opened
        return answer

    monkeypatch.setattr(arduino_cli, "run", leave_and_return)
    with (
        bench_top.simulated("atmega328p", tmp_path / "kept/firmware.bin") as port,
        bench_top.terminal() as (far, other),
    ):
        old.symlink_to(port)
        attached.ports = [bystander := usb_port(other, 0x1A86, 0x7523), usb_port(str(old), 0x2341, 0x8036)]
        scene.set(upload={"updated_upload_port": {"address": str(old), "protocol": "serial"}})
        result = cli("flash", folder, "--fqbn", UNO, "--port", old)
        os.set_blocking(far, False)
        with pytest.raises(BlockingIOError):
            os.read(far, 1)
    if comes_back:
        assert f"on {new}" in result.stdout and result.stdout.endswith("passed\n")
    else:
        assert result.exit_code == 1 and "was programmed, but did not come back" in result.stderr


@pytest.mark.parametrize(
    ("ports", "options", "cause"),
    [
        ([], [], "no USB serial port is attached"),
        ([], ["--port", "/no/such/port"], "cannot open /no/such/port: No such file"),
        ([listed("COM4", "2341:0042", "arduino:avr:mega")], [], "COM4 (Mega) is another kind of board"),
        ([listed("COM4", "2341:0042", "arduino:avr:mega")], ["--port", "com4"], "COM4 (Mega) is another kind of board"),
        ([listed("COM5", "1a86:7523")], [], "if it is, pass --port COM5"),
        ([listed("COM3", "2341:0043", UNO), listed("COM5", "1a86:7523")], [], "choose one with --port: COM3 (Uno)"),
        ([listed("COM6", "0403:6001", UNO)], [], "if it is, pass --port COM6"),  # or any other device with an FTDI chip
        ([], ["--probe", "1"], "leave out --probe"),
        ([], ["--board", "uno"], "pass one"),
    ],
)
def test_a_board_that_is_absent_or_another_gets_one_line(cli, export_for, scene, ports, options, cause):
    scene.set(*ports)
    scene.path.with_suffix(".log").touch()
    result = cli("flash", export_for("uno"), "--fqbn", UNO, *options)
    assert result.exit_code and cause in result.stderr.splitlines()[-1] and not scene.uploaded


def test_a_busy_board_is_not_programmed_and_a_failed_upload_gives_its_cause(cli, export_for, scene):
    said = {"stderr": "avrdude error: programmer is not responding\n\navrdude done.  Thank you.\n"}
    with bench_top.terminal() as (_, port):
        scene.set(listed(port, "2341:0043", UNO), upload={"error": "Failed uploading", "output": said})
        with links.serial_link(port, 9600, 1):
            assert "close any serial monitor" in cli("flash", export_for("uno"), "--fqbn", UNO).stderr
        assert not scene.uploaded
        assert "(avrdude error: programmer is not responding)" in cli("flash", export_for("uno"), "--fqbn", UNO).stderr


def test_a_teensy_a_usb_bridge_and_a_picos_drive_can_be_chosen(scene):
    teensy = listed("usb1/1-2", "16c0:0483", "teensy:avr:teensy40", protocol="teensy")
    scene.set(teensy, listed("/dev/ttyACM0", "16c0:0483"), listed("10.0.0.7", "0:0", protocol="network"))
    assert upload.choose_port(find_board("teensy40"), None).address == "usb1/1-2"
    scene.set(listed("COM7", "1a86:55d4", "esp32:esp32:lilygo_t_display"))
    assert upload.choose_port(find_board("esp32-s3"), "COM7").address == "COM7"
    scene.set({"port": {"address": "UF2_Board", "protocol": "uf2conv"}})
    assert upload.choose_port(find_board("pico"), "UF2_Board").protocol == "uf2conv"


def test_a_model_that_fits_only_without_the_core_is_not_uploaded(cli, export_for, scene):
    result = cli("flash", export_for("uno", (784, 37, 4)), "--fqbn", UNO, "--port", "unused")
    assert result.exit_code == 1 and "does not fit" in result.stderr and "fewer weights" in result.stderr
    assert not scene.uploaded


@pytest.mark.parametrize("board", [UNO, LEONARDO])
def test_the_sketch_keeps_within_what_export_allows_for_it(export_for, scene, board):
    folder, described = export_for("uno"), fqbn.board_of(board)
    built, plan = mcugen.flash_export(folder, fqbn=board, dry_run=True), read_export(folder).plan
    ram, flash = described.limits(24, 4)
    assert built.ram - plan.ram <= described.memory.ram_bytes - ram
    assert built.flash - plan.flash - 3 * 32 <= described.memory.flash_bytes - flash  # it allows for one sample of four
    assert (described.emulator is None) == (board == LEONARDO)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["--board", "pico"], "arduino-cli core install rp2040:rp2040 --additional-urls https://github.com/earle"),
        (["--fqbn", "esp32:esp32:esp32c6"], "arduino-cli core install esp32:esp32 --additional-urls https://espressif"),
        (["--fqbn", "arduino:samd:mkr1000"], "`arduino-cli core install arduino:samd`"),
        (["--fqbn", "arduino:avr:duo"], "arduino-cli board listall"),
        (["--fqbn", "--help:a:b"], "is not an FQBN"),
    ],
)
def test_a_missing_core_gets_the_command_that_installs_it(cli, export_for, scene, options, remedy):
    result = cli("flash", export_for("uno", target="portable"), *options)
    assert result.exit_code and remedy in result.stderr.splitlines()[-1]


def test_a_missing_arduino_cli_gets_the_command_that_installs_it(cli, export_for, monkeypatch, tmp_path):
    folder = export_for("uno", target="portable")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "brew install arduino-cli" in cli("flash", folder, "--board", "nano33ble").stderr


@pytest.mark.parametrize(
    ("recipe", "cpu"),
    [
        ('"/x/arm-none-eabi-gcc" -c -mcpu=cortex-m0plus -mthumb', "cortex-m0"),
        ('"/x/arm-none-eabi-gcc" -march=armv8-m.main+fp+dsp -mcpu=cortex-m33', "cortex-m33"),
        ('"/teensy/hardware/avr/arm-none-eabi-gcc" -mthumb -mcpu=cortex-m7', "cortex-m7"),
        ('"/home/avr-gcc/riscv/bin/arm-none-eabi-gcc" -mcpu=cortex-m4', "cortex-m4"),
        ('"/x/bin/riscv32-esp-elf-gcc" -c', "rv32imc"),
        ('"C:\\x\\avr-gcc\\7.3.0/bin/avr-gcc" -mmcu=atmega4809', "avr"),
        ('"/x/arm-none-eabi-gcc" -mcpu=cortex-a9', "portable"),
        ("", "portable"),
    ],
)
def test_the_cpu_is_read_from_the_cores_recipe(recipe, cpu):
    details = arduino_cli.Details(build_properties=[f"recipe.c.o.pattern={recipe}", "build.f_cpu={unknown}"])
    assert fqbn.described("a:b:c", details).cpu == cpu


@pytest.mark.parametrize(
    "said",
    [
        "ld: region `FLASH' overflowed by 111712 bytes",
        "ld: firmware.ino.elf section `.dram0.bss' will not fit in region `dram0_0_seg'",
        "ld: section .stack_dummy VMA [20007b00,20007eff] overlaps section .heap VMA [20006000,20007fff]",
    ],
)
def test_a_linkers_overflow_is_told_from_other_failures(said):
    assert _overflow(arduino_cli.Compiled(error="exit status 1", compiler_err=said), find_board("pico")) in said
    with pytest.raises(mcugen.McugenError, match=r"could not build for pico: a\.c:1: error: no"):
        _overflow(arduino_cli.Compiled(error="exit status 1", compiler_err="a.c:1: error: no"), find_board("pico"))


@pytest.mark.parametrize(
    ("defines", "hz"), [(["-DARDUINO_ARCH_MBED"], 64e6), (["-DESP32", "-DARDUINO_USB_CDC_ON_BOOT"], 14_745_600)]
)
def test_over_native_usb_the_harness_waits_for_the_host_and_flushes(export_for, tmp_path, defines, hz):
    needs.program("gcc", "g++")
    export, board = read_export(export_for("uno", target="portable")), find_board("nano33ble")
    sources = Sources(export, board, tmp_path)
    sources.render(np.zeros((0, 32), np.uint8))
    shutil.copy(HERE / "usb_core.h", tmp_path / "Arduino.h")
    files = [port_source(board), FIRMWARE / "harness.c", "export/nerve.c"]
    subprocess.run(["gcc", "-DARDUINO", *defines, "-I.", f"-I{FIRMWARE}", *files], cwd=tmp_path, check=True)
    with links.process_link([tmp_path / "a.out"], "the mock", tmp_path) as link:
        connection = protocol.Connection(link, model_hash(export), sources.interface, protocol.Timing(0, 5, 5), "")
        connection.run([Call(connection.interface.calc, bytes(24))])
    assert "on nano33ble" in connection.banner and connection.cycles == [pytest.approx(2 * hz, rel=1e-4)]


def test_no_faster_than_the_baud_rate_is_written(monkeypatch):
    waits = []
    monkeypatch.setattr(links.time, "sleep", waits.append)
    monkeypatch.setattr(links.time, "perf_counter", lambda: sum(waits))
    with bench_top.terminal() as (_, port), links.serial_link(port, 9600, 1) as link:
        link.write(bytes(1024))
    assert sum(waits) == pytest.approx(1.0)


def test_every_built_in_board_takes_an_export_and_leaves_room_for_its_core(tmp_path):
    for board in (board for board in list_boards() if board.arduino):
        exported = mcugen.export_model(perceptron(24, 4), tmp_path, board=board.name, max_loss=100)
        limit = read_export(tmp_path).options.ram_limit
        assert exported.target == board.cpu and 0 < limit < board.memory.ram_bytes - board.arduino.ram_bytes
        assert fqbn.board_of(board.arduino.fqbn) == board and board.flash
        assert board.tested.endswith(board.stand_in or "no emulator has its core")


def test_the_teensy_counts_its_weights_as_ram(tmp_path):
    (tmp_path / "small.toml").write_text('based_on = "teensy40"\nmemory.ram_bytes = 70_000')
    with pytest.raises(mcugen.McugenError, match=r"flash|weights"):
        mcugen.export_model(perceptron(100, 100), tmp_path / "out", board=tmp_path / "small.toml", max_loss=100)
    (tmp_path / "small.toml").write_text('based_on = "pico2"\nmemory.ram_bytes = 29_000')
    mcugen.export_model(perceptron(100, 100), tmp_path / "out", board=tmp_path / "small.toml", max_loss=100)


def test_a_stack_larger_than_the_cores_is_refused(cli, export_for, tmp_path):
    (tmp_path / "small.toml").write_text('based_on = "pico"\narduino.stack_bytes = 64')
    result = cli("flash", export_for("microbit"), "--board", tmp_path / "small.toml", "--emulate")
    assert "the core gives a sketch 64 B" in result.stderr


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("COM3", "com3", True),
        ("\\\\.\\COM12", "COM12", True),
        ("/dev/tty.usb1", "/dev/cu.usb1", True),
        ("COM3", "COM30", False),
    ],
)
def test_a_port_is_known_by_each_of_its_names(one, other, same):
    assert devices.is_same_port(one, other) == same
