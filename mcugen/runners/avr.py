"""Running and measuring a model on AVR, in simavr. Its cycle counts are exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcugen.backend.interface import PUSHING, Function, pack, unpack
from mcugen.emit.environment import render
from mcugen.errors import McugenError
from mcugen.files import scratch_folder
from mcugen.ir.numerics import Array
from mcugen.runners import simavr
from mcugen.runners.calls import Call
from mcugen.runners.code import Code
from mcugen.runners.runner import Footprint, PushProfile
from mcugen.toolchain.compilers import DROP_UNUSED, build
from mcugen.toolchain.elf import Image, Symbol, read_image
from mcugen.toolchain.process import Command, complaint, run_tool

# Bytes of flash beside Arduino's boot loader, and of RAM; smallest first.
CHIPS = {"atmega328p": (32_256, 2_048), "atmega2560": (253_952, 8_192)}
# The meter's memory is larger than the chips', so a test program's own buffers always have room.
METER_FLAGS = (
    f"-I{simavr.FOLDER}",
    "-Wl,--defsym=__stack=0xfff0,--defsym=__DATA_REGION_LENGTH__=0xf000,--defsym=__TEXT_REGION_LENGTH__=0x40000",
)
LIBGCC = "(libgcc)"  # its assembly routines have no function symbols
SLOWEST_MACS_PER_SECOND = 5_000  # software floats at -O0, on a busy host


@dataclass(frozen=True, eq=False)
class AvrRun:
    """NAME_calc on some inputs. Arrays have a row for each; cycles run from its entry to the end of its return."""

    chip: str
    fits: bool  # whether the real chip has room for the model and the caller's inputs and outputs
    outputs: Array
    cycles: Array
    layer_cycles: Array  # a column for each layer of the plan, with the helpers that it calls
    function_cycles: dict[str, Array]  # each function's own
    image: Image  # NAME_calc and what it needs, without start-up code
    stack: int  # bytes, with the return address

    @property
    def flash(self) -> int:
        return self.image.flash

    @property
    def static_ram(self) -> int:
        return self.image.static_ram


def choose_chip(flash: int, ram: int) -> str:
    """The smallest chip with this many bytes, or else the largest."""
    return next((chip for chip in CHIPS if _fits(chip, flash, ram)), list(CHIPS)[-1])


def _fits(chip: str, flash: int, ram: int) -> bool:
    return flash <= CHIPS[chip][0] and ram <= CHIPS[chip][1]


def avr_compiler(chip: str) -> tuple[str, ...]:
    """The compiler for programs that `run_piped` runs. They may include <pipe.h>."""
    return ("avr-gcc", f"-mmcu={chip}", *METER_FLAGS)


def run_piped(elf: Path, chip: str, stdin: bytes, timeout: float = 600) -> bytes:
    """What a program gives to pipe_write(), until it returns from main() or pipe_read() runs out of bytes."""
    return _meter(elf, chip, stdin, timeout)[0]


def _meter(elf: Path, chip: str, stdin: bytes, timeout: float, *table: Path) -> tuple[bytes, bytes]:
    with scratch_folder() as folder:  # threads may run one program at the same time
        image = Path(folder, "flash.bin")
        run_tool(["avr-objcopy", "-O", "binary", "-j", ".text", "-j", ".data", elf, image])
        command: Command = [simavr.host_program("meter"), chip, image, *table]
        result = run_tool(command, stdin=stdin, timeout=timeout, check=False)
    if result.returncode:
        raise McugenError(f"in simavr, {complaint(result).removeprefix('error: ')}")
    return result.stdout, result.stderr


def run_avr(
    code: Code, inputs: Array, flags: Sequence[str] = ("-O2",), chip: str | None = None, function: str = "calc"
) -> AvrRun:
    """Run `calc`, or time `decide`, on stored inputs, by default on the smallest chip that holds it."""
    return _measure(code, [code.interface.functions[function]], inputs, flags, chip)


def measure_footprint(code: Code, sample: Array, flags: Sequence[str], chip: str | None = None) -> Footprint:
    """Of every public function, by default on the smallest chip that holds them."""
    run = _measure(code, list(code.interface.functions.values()), sample[None], flags, chip)
    return_address = 2 if CHIPS[run.chip][0] <= 1 << 17 else 3  # of the call of `call_each` itself
    return Footprint(run.flash, run.static_ram, run.stack - return_address)


def measure_push(code: Code, calls: Sequence[Call], first: int, flags: Sequence[str], chip: str) -> PushProfile:
    """Make calls of `push_block`, and count the cycles of those from `first` on."""
    linked = [code.interface.functions[name] for name in PUSHING]
    with scratch_folder() as folder:
        program, image = _build(code, linked, chip, (*flags, *DROP_UNUSED), Path(folder), "avr_push")
        replies, counts, _ = _count(code, program, linked[0].symbol, [call.arguments for call in calls], chip)
    size = linked[0].result_bytes
    by_call = [replies[start : start + size] for start in range(0, len(replies), size)]
    return PushProfile(by_call, int(counts[first:, 1::2].sum()), image.flash, image.static_ram, int(counts[:, 0].max()))


def _measure(code: Code, linked: list[Function], inputs: Array, flags: Sequence[str], chip: str | None) -> AvrRun:
    """A larger chip's addresses take more code and more stack, so the smallest is tried first."""
    plan = code.plan
    least = choose_chip(plan.constant_bytes, plan.workspace_bytes + plan.state_bytes + code.interface.port_bytes)
    for candidate in [chip] if chip else list(CHIPS)[list(CHIPS).index(least) :]:
        with scratch_folder() as folder:
            program, image = _build(code, linked, candidate, (*flags, *DROP_UNUSED), Path(folder))
            run = _run(code, program, image, linked[0].symbol if len(linked) == 1 else "call_each", inputs, candidate)
        if run.fits:
            break
    return run


def _build(
    code: Code, linked: list[Function], chip: str, flags: Sequence[str], folder: Path, harness: str = "avr_measure"
) -> tuple[Path, Image]:
    """The program that feeds the functions, and the functions linked alone."""
    compiler, main, interface = avr_compiler(chip), folder / "harness-main.c", code.interface
    model = build(compiler, [code.write(folder)], folder / "model.o", (*flags, "-c"))
    called = [function for function in interface.stack_users if function in linked]
    context = {"name": code.name, "interface": interface, "functions": called, "converts": len(called) > 1}
    main.write_text(render(f"harness/{harness}.c.j2", **context), encoding="utf-8")
    program = build(compiler, [model, main], folder / "program.elf", ("-Os", *DROP_UNUSED))
    kept = [f"-Wl,-e,{linked[0].symbol}", *(f"-Wl,-u,{function.symbol}" for function in linked)]
    return program, read_image(build(compiler, [model], folder / "alone.elf", (*flags, "-nostartfiles", *kept)))


def _count(code: Code, program: Path, entry: str, inputs: Sequence[bytes], chip: str) -> tuple[bytes, Array, list[str]]:
    """The replies; by call, its stack and each function's cycles without and with helpers; and their names."""
    found, plan = read_image(program).functions, code.plan
    functions = {LIBGCC: Symbol(0, 0), entry: found[entry], **found}
    names = list(functions)
    stems = np.array([name.partition(".")[0] for name in names])
    layers = {entry, f"{entry}_r", *(layer.function for layer in plan.layers)}
    table = program.with_name("functions.txt")
    spans = [(functions[name].address, functions[name].address + functions[name].size) for name in names]
    np.savetxt(table, np.column_stack([spans, np.isin(stems, list(layers))]), "%d")

    timeout = 60 + len(inputs) * code.work / SLOWEST_MACS_PER_SECOND
    replies, report = _meter(program, chip, b"".join(inputs), timeout, table)
    counts = np.array(report.split(), np.int64).reshape(-1, 1 + 2 * len(names))
    if len(counts) != len(inputs):
        raise McugenError(f"in simavr, the program stopped after {len(counts)} of {len(inputs)} inputs")
    return replies, counts, names


def _run(code: Code, program: Path, image: Image, entry: str, inputs: Array, chip: str) -> AvrRun:
    """Measure each call of `entry`."""
    plan, calc = code.plan, code.interface.calc
    replies, counts, names = _count(code, program, entry, pack(calc.arguments, inputs), chip)
    stems = np.array([name.partition(".")[0] for name in names])
    stack, own, with_helpers = int(counts[:, 0].max()), counts[:, 1::2], counts[:, 2::2]
    by_layer = [with_helpers[:, stems == layer.function].sum(axis=1) for layer in plan.layers]
    return AvrRun(
        chip=chip,
        fits=_fits(chip, image.flash, image.static_ram + stack + code.interface.port_bytes),
        outputs=unpack(calc.results, [replies]),
        cycles=own.sum(axis=1),
        layer_cycles=np.array(by_layer, np.int64).reshape(-1, len(inputs)).T,
        function_cycles={name: column for name, column in zip(names, own.T, strict=True) if column.any()},
        image=image,
        stack=stack,
    )
