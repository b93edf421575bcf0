"""The time and memory that exported C takes."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from mcugen.api.benchmark import Benchmark, ChipCost, LayerCost
from mcugen.api.push_cost import cycles_on_board, emulated_push
from mcugen.data import DataOptions
from mcugen.data.fitting import fit_source
from mcugen.data.numbered import Data
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike, scratch_folder
from mcugen.ir import interpreter
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array
from mcugen.runners.board import Connection, choose_board
from mcugen.runners.calls import CodeFaultError, calls_of, results_of
from mcugen.runners.code import Code
from mcugen.runners.emulators import emulated_cpu, open_emulator
from mcugen.runners.runner import Build, Emulator, Footprint, Profile
from mcugen.store.export_folder import read_export
from mcugen.targets.board import Board
from mcugen.targets.cost import Flash
from mcugen.targets.target import Target
from mcugen.toolchain.compilers import describe
from mcugen.verify.board import open_board
from mcugen.verify.check import affordable
from mcugen.verify.compare import compare_outputs
from mcugen.verify.footprint import notes_on_bounds
from mcugen.verify.probes import probe_inputs

TYPICAL_SHARE = (0.025, 1, 32)  # seconds if nothing were counted, and the least and most samples


def bench_export(
    folder: PathLike,
    data: Data | None = None,
    *,
    on: Literal["emulator", "board"] | None = None,
    samples: int | None = None,
    mhz: float | None = None,
    cpu: str | None = None,
    level: str = "-O2",
    board: Board | PathLike | None = None,
    port: str | None = None,
    emulate: bool = False,
    options: DataOptions | None = None,
) -> Benchmark:
    """Measure `calc` on the data, or on the export's stored samples. A board also gives the CPU and its clock."""
    on_board = _check_arguments(on, samples, mhz, bool(port or emulate))
    export = read_export(folder)
    code, chosen = Code.of(export), choose_board(export, board)
    typical = (
        code.model.calibration if data is None else fit_source(data, code.model, "test", options, "unread").samples
    )
    result = _emulate(code, typical, samples, cpu, chosen, Build(level), on_board)
    clock_hz = chosen.clock_hz if chosen and chosen.target.is_tuned else None  # else the cycles are another CPU's
    if on_board:
        with open_board(export, board, port, emulate) as connection:
            result = _time_board(result, code, _inputs(code, typical, samples or TYPICAL_SHARE[2]), connection, emulate)
            clock_hz = connection.clock_hz or clock_hz
    mhz = mhz or (clock_hz / 1e6 if clock_hz else None)
    return replace(
        result,
        cycles_per_mac=_ratio(result.cycles, result.macs),
        mhz=mhz,
        milliseconds=_ratio(result.cycles, mhz and mhz * 1000),
        worst_milliseconds=_ratio(result.worst_cycles, mhz and mhz * 1000),
    )


def _check_arguments(on: str | None, samples: int | None, mhz: float | None, connects: bool) -> bool:
    """Whether to time a board."""
    if on not in (None, "emulator", "board"):
        raise UsageError(f"cannot measure on {on!r}: choose emulator or board")
    if on == "emulator" and connects:
        raise UsageError("--port and --emulate need --on board")
    if samples is not None and samples < 1:
        raise UsageError("--samples must be at least 1")
    if mhz is not None and not 0 < mhz < math.inf:
        raise UsageError("--mhz must be a number above 0")
    return on == "board" or connects


def _ratio(cycles: int | None, divisor: float | None) -> float | None:
    return cycles / divisor if cycles is not None and divisor else None


def _inputs(code: Code, typical: Samples | None, count: int) -> Array:
    """Typical samples, if there are any, and last one of dense noise, which lets nothing be skipped."""
    noise = probe_inputs(code.model, 1)
    return (
        np.concatenate([interpreter.quantize_input(code.graph, typical.spread(count).x), noise]) if typical else noise
    )


def _typical(counts: Array) -> Array:
    """The rows for `_inputs` without the noise, unless it is all there is."""
    return counts[: max(len(counts) - 1, 1)]


def _emulate(
    code: Code,
    typical: Samples | None,
    samples: int | None,
    name: str | None,
    board: Board | None,
    build: Build,
    optional: bool,
) -> Benchmark:
    board = board if board and board.target.is_tuned else None
    own_flash, name = board.flash if board and not name else None, name or (board.cpu if board else None)
    cpu, notes = emulated_cpu(code, name).behind(own_flash), []
    with scratch_folder() as scratch:
        try:
            runner = open_emulator(code, Path(scratch, "typical"), build, cpu)
        except McugenError as error:
            if not optional and (name or code.plan.target.is_tuned):
                raise
            return _from_plan(
                code, build, f"flash and RAM are the export's estimates, as nothing could be built: {error}"
            )
        unskipped = replace(build, defines=(f"{code.name.upper()}_WORST_CASE",))
        inputs = _inputs(code, typical, samples or affordable(runner, *TYPICAL_SHARE))
        runs = [(runner, inputs)]
        if runner.code.plan.skips:
            runs.append((open_emulator(code, Path(scratch, "worst"), unskipped, cpu), inputs[-1:]))
        with ThreadPoolExecutor() as pool:
            pending = [pool.submit(_profile, *run) for run in runs]
            footprint, push = runner.footprint(inputs[-1]), None
            profiles = [_waiting(each.result(), own_flash) for each in pending]
        decides = code.interface.result.has_confidence
        decide_cycles = int(runner.time_decide(_typical(inputs), own_flash).mean()) if decides else None
        if code.interface.stream:
            push, stack = emulated_push(runner, inputs, own_flash)
            footprint = replace(footprint, stack=max(footprint.stack, stack))
    if not code.plan.target.is_tuned and not name:
        notes.append(f"portable C has no CPU of its own, so it was built for a {cpu.name}; --cpu picks another")
    if not typical:
        notes.append("the export has no stored samples, so it ran on noise; --data gives typical figures")
    result = _from_profiles(runner.code, profiles, footprint, cpu, build)
    waits = (
        f" and the flash wait states of {own_flash.name}"
        if own_flash and not cpu.emulation.program
        else " and no flash wait states" * bool(cpu.flash)
    )
    notes += notes_on_bounds(runner, result.flash, result.ram)
    result = replace(result, method=result.method + waits, compiler=describe(runner.compiler))
    return replace(result, notes=tuple(notes), push=push, decide_cycles=decide_cycles)


def _waiting(profile: Profile, flash: Flash | None) -> Profile:
    """With this flash's waits among the cycles."""
    return replace(profile, cycles=profile.cycles + profile.waits.get(flash, 0), waits={}) if flash else profile


def _chip_cost(profiles: list[Profile], flash: Flash) -> ChipCost:
    counts = [_waiting(profile, flash).cycles for profile in profiles]
    cycles, worst = int(_typical(counts[0]).sum(axis=1).mean()), int(np.concatenate(counts).max(axis=0).sum())
    return ChipCost(flash.name, flash.mhz, cycles, worst, _ratio(cycles, flash.mhz and flash.mhz * 1000))


def _profile(runner: Emulator, inputs: Array) -> Profile:
    try:
        profile = runner.profile(inputs)
    except CodeFaultError as fault:
        raise McugenError(f"{runner.code.name}_calc {fault}: run `mcugen verify`") from fault
    if compare_outputs(runner.code, inputs, profile.outputs).failures:
        raise McugenError(f"the C and Python differ on the {runner.platform}: `mcugen verify` names the layer")
    return profile


def _layer_costs(code: Code) -> list[LayerCost]:
    """What the plan alone tells."""
    costs = []
    for index, layer in enumerate(code.plan.layers):
        in_use = np.zeros(code.plan.workspace_bytes, bool)  # a layer that works in place has buffers that overlap
        for buffer in code.plan.buffers:
            if buffer.first <= index <= buffer.last:
                in_use[buffer.offset : buffer.offset + buffer.size] = True
        ram = int(np.count_nonzero(in_use))
        costs.append(LayerCost(layer.name, layer.kernel, layer.macs, None, None, None, layer.constant_bytes, ram))
    return costs


def _from_plan(code: Code, build: Build, note: str) -> Benchmark:
    plan = code.plan
    sizes = code.graph.macs(), plan.flash, plan.ram, plan.stack_estimate
    return Benchmark(
        plan.cpu, build.level, "not measured", True, 0, None, None, *sizes, (*_layer_costs(code),), (note,)
    )


def _from_profiles(code: Code, profiles: list[Profile], footprint: Footprint, cpu: Target, build: Build) -> Benchmark:
    profile, typical, layers = profiles[0], _typical(profiles[0].cycles), []
    means = typical.sum(axis=0) // len(typical)
    worst = np.concatenate([each.cycles for each in profiles]).max(axis=0)
    for cost, layer, mean, most in zip(
        _layer_costs(code), code.plan.layers, means.tolist(), worst.tolist(), strict=False
    ):
        own = sum(symbol.size for name, symbol in profile.functions.items() if name.partition(".")[0] == layer.function)
        layers.append(
            replace(
                cost, cycles=mean, worst_cycles=most, cycles_per_mac=_ratio(mean, cost.macs), flash=cost.flash + own
            )
        )
    calc_stack = max(each.stack for each in profiles)
    stack = max(calc_stack, footprint.stack + max(calc_stack - (footprint.calc_stack or calc_stack), 0))
    return Benchmark(
        cpu=profile.chip,
        level=build.level,
        method=cpu.emulation.method,
        estimated=not cpu.emulation.exact,
        samples=len(typical),
        cycles=int(typical.sum()) // len(typical),
        worst_cycles=int(worst.sum()),
        macs=code.graph.macs(),
        flash=footprint.flash,
        ram=footprint.static_ram + stack,
        calc_flash=profile.flash,
        calc_ram=profile.static_ram + calc_stack,
        stack=stack,
        layers=tuple(layers),
        chips=tuple(_chip_cost(profiles, flash) for flash in profile.waits),
    )


def _time_board(result: Benchmark, code: Code, inputs: Array, connection: Connection, emulated: bool) -> Benchmark:
    if code.interface.stream:
        timed = cycles_on_board(code, inputs, connection)
        if result.push and timed:
            result = replace(result, push=result.push.taking(timed, code))
        if "calc" not in connection.interface.functions:
            whose = "only those of push are" if timed else "none of these cycles is"
            return replace(result, notes=(*result.notes, f"the window is large, so {whose} the board's own"))
    if compare_outputs(code, inputs, results_of(connection, code.interface.calc, inputs)).failures:
        raise McugenError("the board and Python differ: `mcugen verify --on board` names the layer")
    if not (counts := connection.cycles):
        return replace(result, notes=(*result.notes, "QEMU counts no cycles, so none of these is the board's own"))
    if result.decide_cycles:
        connection.cycles = []
        connection.run(calls_of(code.interface.functions["decide"], _typical(inputs)))
        result = replace(result, decide_cycles=int(np.mean(connection.cycles)))
    return replace(
        result,
        method=f"counted by the timer of {'a simulated' if emulated else 'the'} {connection.greeting.board}",
        estimated=False,
        samples=len(_typical(np.array(counts))),
        cycles=int(_typical(np.array(counts)).mean()),
        worst_cycles=max(counts),
        notes=(*result.notes, "the worst is the slowest run, one on noise among them; the layers' cycles are emulated"),
    )
