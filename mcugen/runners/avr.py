"""Running and measuring a model on AVR, in simavr. Its cycle counts are exact."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcugen.backend.manifest import Plan
from mcugen.emit.environment import render
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.runners import simavr
from mcugen.runners.code import Code
from mcugen.runners.runner import Footprint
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
    fits: bool  # whether the real chip has room for the model and the caller's two buffers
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
    with tempfile.TemporaryDirectory(prefix="mcugen-") as folder:  # threads may run one program at the same time
        image = Path(folder, "flash.bin")
        run_tool(["avr-objcopy", "-O", "binary", "-j", ".text", "-j", ".data", elf, image])
        command: Command = [simavr.host_program("meter"), chip, image, *table]
        result = run_tool(command, stdin=stdin, timeout=timeout, check=False)
    if result.returncode:
        raise McugenError(f"in simavr, {complaint(result).removeprefix('error: ')}")
    return result.stdout, result.stderr


def run_avr(
    source: Path,
    plan: Plan,
    inputs: Array,
    output_type: np.dtype[np.generic] | str,
    *,
    level: str = "-O2",
    defines: Sequence[str] = (),
    chip: str | None = None,
) -> AvrRun:
    """Run NAME.c on stored inputs, by default on the smallest chip that holds it."""
    flags = (level, *DROP_UNUSED, *(f"-D{define}" for define in defines))
    least = choose_chip(plan.constant_bytes, plan.workspace_bytes + inputs[0].nbytes)
    for candidate in [chip] if chip else list(CHIPS)[list(CHIPS).index(least) :]:
        with tempfile.TemporaryDirectory(prefix="mcugen-") as folder:
            run = _measure(source, plan, inputs, np.dtype(output_type), candidate, flags, Path(folder))
        if run.fits:
            break
    return run


def measure_footprint(
    code: Code, source: Path, sample: bytes, flags: Sequence[str], chip: str | None = None
) -> Footprint:
    """By default on the smallest chip that holds the code, since a larger one's addresses take more."""
    least = choose_chip(code.plan.constant_bytes, code.plan.workspace_bytes + len(sample))
    for candidate in [chip] if chip else list(CHIPS)[list(CHIPS).index(least) :]:
        with tempfile.TemporaryDirectory(prefix="mcugen-") as folder:
            found = _footprint(code, source, sample, (*flags, *DROP_UNUSED), candidate, Path(folder))
        if _fits(candidate, found.flash, found.ram + len(sample)):
            break
    return found


def _footprint(code: Code, source: Path, sample: bytes, flags: Sequence[str], chip: str, folder: Path) -> Footprint:
    compiler, main, table = avr_compiler(chip), folder / "main.c", folder / "functions.txt"
    model = build(compiler, [source], folder / "model.o", (*flags, "-c"))
    kept = [f"-Wl,-e,{code.symbols[0]}", *(f"-Wl,-u,{symbol}" for symbol in code.symbols)]
    alone = read_image(build(compiler, [model], folder / "alone.elf", (*flags, "-nostartfiles", *kept)))
    main.write_text(render("harness/avr_stack.c.j2", name=code.name), encoding="utf-8")
    program = build(compiler, [model, main], folder / "program.elf", ("-Os", "-iquote", str(source.parent.absolute())))
    caller = read_image(program).functions["call_each"]
    np.savetxt(table, [[0, 0, 0], [caller.address, caller.address + caller.size, 1]], "%d")
    timeout = 60 + code.work / SLOWEST_MACS_PER_SECOND
    depth = int(_meter(program, chip, sample, timeout, table)[1].split()[0])
    return_address = 2 if CHIPS[chip][0] <= 1 << 17 else 3  # of the call of `call_each` itself
    return Footprint(alone.flash, alone.static_ram, depth - return_address)


def _build(source: Path, chip: str, flags: Sequence[str], folder: Path) -> tuple[Path, Image]:
    """The program that feeds the model, and the model linked alone."""
    compiler, entry = avr_compiler(chip), f"{source.stem}_calc"
    model = build(compiler, [source], folder / "model.o", (*flags, "-c"))
    main = folder / "main.c"
    main.write_text(render("firmware/measure.c.j2", name=source.stem), encoding="utf-8")
    program = build(compiler, [model, main], folder / "program.elf", (*flags, "-iquote", str(source.parent.absolute())))
    alone = build(compiler, [model], folder / "alone.elf", (*flags, "-nostartfiles", f"-Wl,-e,{entry},-u,{entry}"))
    return program, read_image(alone)


def _measure(
    source: Path, plan: Plan, inputs: Array, dtype: np.dtype[np.generic], chip: str, flags: Sequence[str], folder: Path
) -> AvrRun:
    program, image = _build(source, chip, flags, folder)
    found, entry = read_image(program).functions, f"{source.stem}_calc"
    functions = {LIBGCC: Symbol(0, 0), entry: found[entry], **found}
    names = list(functions)
    stems = np.array([name.partition(".")[0] for name in names])
    layers = {entry, f"{entry}_r", *(layer.function for layer in plan.layers)}
    table = folder / "functions.txt"
    spans = [(functions[name].address, functions[name].address + functions[name].size) for name in names]
    np.savetxt(table, np.column_stack([spans, np.isin(stems, list(layers))]), "%d")

    timeout = 60 + len(inputs) * sum(layer.macs for layer in plan.layers) / SLOWEST_MACS_PER_SECOND
    replies, report = _meter(program, chip, inputs.tobytes(), timeout, table)
    counts = np.array(report.split(), np.int64).reshape(-1, 1 + 2 * len(names))
    if len(counts) != len(inputs):
        raise McugenError(f"in simavr, the program stopped after {len(counts)} of {len(inputs)} inputs")
    stack, own, with_helpers = int(counts[:, 0].max()), counts[:, 1::2], counts[:, 2::2]
    outputs = np.frombuffer(replies, dtype).reshape(len(inputs), -1)
    by_layer = [with_helpers[:, stems == layer.function].sum(axis=1) for layer in plan.layers]
    return AvrRun(
        chip=chip,
        fits=_fits(chip, image.flash, image.static_ram + stack + inputs[0].nbytes + outputs[0].nbytes),
        outputs=outputs,
        cycles=own.sum(axis=1),
        layer_cycles=np.array(by_layer, np.int64).reshape(-1, len(inputs)).T,
        function_cycles={name: column for name, column in zip(names, own.T, strict=True) if column.any()},
        image=image,
        stack=stack,
    )
