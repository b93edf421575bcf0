"""From an export to a running, tested board."""

import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike, scratch_folder, write_whole
from mcugen.runners.board import (
    Connection,
    devices,
    open_emulator,
    open_port,
    open_returning,
    programmer,
    required_board,
    upload,
)
from mcugen.runners.board.emulators import emulator_command, emulator_of
from mcugen.runners.board.firmware import HEX, Firmware, model_hash
from mcugen.runners.board.fqbn import board_of
from mcugen.runners.board.links import check_free
from mcugen.runners.code import Code
from mcugen.store.export_folder import Export, read_export
from mcugen.targets.board import UNSTATED, Board
from mcugen.toolchain.process import command_line
from mcugen.verify.board import board_inputs, compare_board, firmware_compiler, self_testing_firmware

Verdict = Literal["passed", "failed", "programmed, not verified", "dry run"]


@dataclass(frozen=True)
class Flashed:
    """Sizes are bytes of the whole firmware. `ram` is its variables and the estimated stack."""

    board: str
    verdict: Verdict
    emulated: bool
    hash: str
    flash: int
    flash_available: int | None  # None if the board's core states no size
    ram: int
    ram_available: int | None
    commands: tuple[str, ...]  # to build, then to program or emulate, in the firmware's folder
    compiler: str
    port: str | None = None
    stored_samples: int = 0  # the firmware runs these at every reset
    stored_passed: int | None = None
    samples: int = 0  # sent over the serial line
    mismatches: int | None = None
    cycles: int | None = None  # the median; None under QEMU
    clock_hz: int | None = None
    milliseconds: float | None = None
    stack: int | None = None  # measured, with the harness's own; None under an Arduino core, but for AVR's
    stand_in: str | None = None  # the machine that ran it, if that only shares the board's CPU


def flash_export(
    folder: PathLike,
    board: Board | PathLike | None = None,
    *,
    fqbn: str | None = None,
    port: str | None = None,
    probe: str | None = None,
    drive: PathLike | None = None,
    emulate: bool = False,
    dry_run: bool = False,
    output: PathLike | None = None,
    on_step: Callable[[str], None] = lambda step: None,
) -> Flashed:
    """Build the firmware, check that it fits, program the board and test it. `output` gets the firmware's files."""
    if emulate and (port or probe or drive):
        raise UsageError("--emulate uses no device: leave out --port, --probe and --drive")
    if probe and drive:
        raise UsageError("--probe and --drive are two ways to program a board: pass one")
    if fqbn is not None and board is not None:
        raise UsageError("--board and --fqbn are two ways to name a board: pass one")
    export, drive = read_export(Path(folder)), None if drive is None else Path(drive)
    board = required_board(export, board) if fqbn is None else board_of(fqbn)
    if board.arduino:
        upload.refuse_other_routes(board, probe, drive)
    if emulate:
        emulator_of(board)
    with scratch_folder() as scratch:
        on_step(f"building the firmware for {board.name}")
        firmware = self_testing_firmware(export, board, Path(scratch), emulate)
        if output is not None:
            write_whole({Path(output) / name: (firmware.folder / name).read_bytes() for name in firmware.files})
        built = _built(export, board, firmware, emulate)
        if not emulate:
            real = _ArduinoBoard(board, port) if board.arduino else _RealBoard(board, port, probe, drive)
            return real.rehearse(built) if dry_run else real.flash(export, firmware, built, on_step)
        built = _with_commands(built, [emulator_command(board, firmware)])
        if dry_run:
            return built
        on_step(f"testing it in {emulator_of(board).program}")
        with open_emulator(export, board, firmware) as connection:
            return _test(export, firmware, connection, built)


def _stated(size: int) -> int | None:
    return None if size == UNSTATED else size


def _built(export: Export, board: Board, firmware: Firmware, emulate: bool) -> Flashed:
    return Flashed(
        board=board.name,
        verdict="dry run",
        emulated=emulate,
        hash=model_hash(export).hex(),
        flash=firmware.flash,
        flash_available=_stated(board.memory.flash_bytes),
        ram=firmware.ram,
        ram_available=_stated(board.memory.ram_bytes),
        commands=tuple(map(command_line, firmware.commands)),
        compiler=firmware_compiler(board, emulate),
        stored_samples=firmware.samples,
        stand_in=board.stand_in if emulate else None,
    )


def _with_commands(result: Flashed, commands: list[tuple[str, ...]]) -> Flashed:
    return replace(result, commands=(*result.commands, *map(command_line, commands)))


@dataclass(frozen=True)
class _RealBoard:
    """A real board, and the devices that the user named for it."""

    board: Board
    port: str | None
    probe: str | None
    drive: Path | None

    def _commands(self, port: str | None) -> list[tuple[str, ...]]:
        if not self.drive:
            return programmer.program_commands(self.board, port, self.probe)
        programmer.check_drive(self.board, self.drive)
        return [("copy" if os.name == "nt" else "cp", HEX, str(self.drive))]

    def rehearse(self, built: Flashed) -> Flashed:
        if not self.board.programmer:
            return built
        return _with_commands(replace(built, port=self.port), self._commands(self.port or "PORT"))

    def _choose_port(self, on_step: Callable[[str], None]) -> str | None:
        """Every choice is made before anything is overwritten."""
        settings = programmer.programmer_of(self.board)
        if not self.probe and not self.drive and (note := devices.check_one_probe(settings.usb_ids)):
            on_step(note)
        if settings.uses_port:
            return devices.port_to_overwrite(self.board, self.port)
        return self.port or devices.port_to_listen(self.board, self.probe)

    def flash(self, export: Export, firmware: Firmware, built: Flashed, on_step: Callable[[str], None]) -> Flashed:
        port = self._choose_port(on_step)
        commands = self._commands(port)
        if port:
            check_free(port, self.board.serial.baud)
        on_step(f"programming it with {commands[-1][0]}" if not self.drive else f"copying it to {self.drive}")
        if self.drive:
            programmer.copy_to_drive(self.board, firmware, self.drive)
        else:
            for command in commands:
                programmer.program(self.board, command, firmware)
        programmed = replace(_with_commands(built, commands), verdict="programmed, not verified")
        if not port:
            return programmed
        on_step(f"testing it on {port}")
        with open_port(export, self.board, port) as connection:
            return _test_real(export, self.board, firmware, connection, programmed)


@dataclass(frozen=True)
class _ArduinoBoard:
    """A real board that arduino-cli programs."""

    board: Board
    port: str | None

    def rehearse(self, built: Flashed) -> Flashed:
        return _with_commands(replace(built, port=self.port), [upload.upload_command(self.board, self.port or "PORT")])

    def flash(self, export: Export, firmware: Firmware, built: Flashed, on_step: Callable[[str], None]) -> Flashed:
        port = upload.choose_port(self.board, self.port)
        if port.protocol == "serial":
            check_free(port.address, self.board.serial.baud)
        on_step(f"uploading it to {port.address}")
        candidates = upload.upload(self.board, port, firmware)
        programmed = _with_commands(built, [upload.upload_command(self.board, port.address)])
        on_step("testing it")
        with open_returning(export, self.board, candidates) as connection:
            return _test_real(export, self.board, firmware, connection, programmed)


def _test_real(export: Export, board: Board, firmware: Firmware, connection: Connection, result: Flashed) -> Flashed:
    if (running := connection.greeting.board) != board.label:
        raise McugenError(f"{connection.port} leads to another board, {running}: name the right one with --port")
    return _test(export, firmware, connection, replace(result, port=connection.port))


def _test(export: Export, firmware: Firmware, connection: Connection, result: Flashed) -> Flashed:
    """The board's own verdict, and a check from here, which needs no room in its flash."""
    code = Code.of(export)
    inputs = board_inputs(code)
    findings, samples = compare_board(code, connection, inputs)
    mismatches = len(findings.wrong) + sum(failure.sample is None for failure in findings.failures)
    greeting = connection.greeting
    counts = connection.cycles[:samples] if "calc" in connection.interface.functions else []
    cycles = statistics.median_low(counts) if counts else None
    return replace(
        result,
        verdict="passed" if not mismatches and greeting.passed == greeting.samples == firmware.samples else "failed",
        stored_passed=greeting.passed,
        samples=samples,
        mismatches=mismatches,
        cycles=cycles,
        clock_hz=greeting.clock_hz,
        milliseconds=1000 * cycles / greeting.clock_hz if cycles and greeting.clock_hz else None,
        stack=None if firmware.stack is None else firmware.stack - connection.unused_stack,
    )
