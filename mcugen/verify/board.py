"""Testing an export on a board: the samples that its firmware holds, and those that are sent to it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mcugen.backend.interface import pack
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike, scratch_folder
from mcugen.ir import interpreter
from mcugen.ir.numerics import Array
from mcugen.runners.board import Connection, choose_board, devices, open_emulator, open_port, required_board
from mcugen.runners.board.emulators import emulator_of
from mcugen.runners.board.firmware import STORED_SAMPLES, Firmware, build_firmware
from mcugen.runners.board.fit import check_cpu
from mcugen.runners.board.sketch import build_sketch
from mcugen.runners.code import Code
from mcugen.store.export_folder import Export
from mcugen.targets.board import Board
from mcugen.toolchain import ziglang
from mcugen.toolchain.compilers import compiler_for, describe
from mcugen.verify.compare import compare_untraced
from mcugen.verify.findings import Findings
from mcugen.verify.footprint import with_measured_stack
from mcugen.verify.probes import probe_inputs
from mcugen.verify.reference import Reference
from mcugen.verify.stream import LEAST_RESULTS, compare_stream

SENT_SAMPLES, REAL_SAMPLES = 9, 6  # most are real, so that the median time is a typical one
THOROUGH_SAMPLES = 4  # of those sent: they also try `classify` and `reset`
SENT_READINGS = 8192  # after a stream's first window


def board_inputs(code: Code) -> Array:
    """The model's own samples, if it has any, then noise and extremes."""
    inputs = probe_inputs(code.model, SENT_SAMPLES)
    if calibration := code.model.calibration:
        inputs = np.concatenate([interpreter.quantize_input(code.graph, calibration.x[:REAL_SAMPLES]), inputs])
    return inputs[:SENT_SAMPLES]


def compare_board(code: Code, connection: Connection, inputs: Array) -> tuple[Findings, int]:
    """Of every function that the board serves; with the number of samples, or without `calc` of pushed results."""
    results = max(
        min(len(inputs), SENT_READINGS // (code.plan.stream.stride if code.plan.stream else 1)), LEAST_RESULTS
    )
    if "calc" not in connection.interface.functions:
        return compare_stream(code, connection, inputs, results), results
    findings = compare_untraced(code, connection, inputs, THOROUGH_SAMPLES)
    findings.failures += compare_stream(code, connection, inputs, results).failures
    return findings, len(inputs)


def _is_sketch(board: Board, emulated: bool) -> bool:
    return bool(board.arduino and not (emulated and board.stand_in))


def firmware_compiler(board: Board, emulated: bool) -> str:
    return "arduino-cli" if _is_sketch(board, emulated) else describe(compiler_for(board.target))


def self_testing_firmware(export: Export, board: Board, folder: Path, emulated: bool = False) -> Firmware:
    build = build_sketch if _is_sketch(board, emulated) else build_firmware
    check_cpu(export, board)
    if build is build_firmware and ziglang.is_it(compiler_for(board.target)):
        if chosen := [flag for flag in board.flags if flag.startswith("-m")]:  # its runtime would not heed them
            raise McugenError(f"{board.name}'s flag {chosen[0]} needs {board.target.compiler}, not {ziglang.NAME}")
        export = with_measured_stack(export, board.target)
    return build(export, board, folder, lambda: _stored_samples(Code.of(export)))


def _stored_samples(code: Code) -> Array:
    """A row of bytes for each: the inputs, then each output element's lowest and highest right value."""
    inputs = board_inputs(code)[:STORED_SAMPLES]
    reference = Reference(code.graph, inputs)
    parts = [np.array([np.frombuffer(row, np.uint8) for row in pack(code.interface.calc.arguments, inputs)])]
    for tensor in code.graph.output_tensors:
        expected, allowance = reference.rows(tensor.name), reference.allowance(tensor.name)
        ranges = np.stack([expected - allowance, expected + allowance], axis=-1).reshape(len(inputs), -1)
        parts.append((tensor.quant.saturate(ranges) if tensor.quant else ranges.astype(np.float32)).view(np.uint8))
    return np.hstack(parts)


@contextlib.contextmanager
def open_board(
    export: Export, board: Board | PathLike | None = None, port: str | None = None, emulate: bool = False
) -> Iterator[Connection]:
    """A real board that `flash` has programmed with this export; or its firmware, built and booted in the emulator."""
    if not emulate:
        known = choose_board(export, board)
        with open_port(export, known, port or devices.port_to_read(known)) as connection:
            yield connection
        return
    if port:
        raise UsageError("--emulate uses no serial port: leave out --port")
    chosen = required_board(export, board)
    emulator_of(chosen)
    with (
        scratch_folder() as folder,
        open_emulator(export, chosen, self_testing_firmware(export, chosen, Path(folder), True)) as connection,
    ):
        yield connection
