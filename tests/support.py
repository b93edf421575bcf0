"""From a Graph straight to running C: `assert_exact` checks it, and `measure` counts its cycles and bytes."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mcugen.api.decisions import with_decision
from mcugen.backend import Options, compile_model
from mcugen.emit.source import render_source
from mcugen.ir.decision import EventRule
from mcugen.ir.interpreter import quantize_input
from mcugen.ir.model import Model, Samples
from mcugen.runners.calls import calls_of
from mcugen.runners.code import Code
from mcugen.runners.emulators import emulated_cpu, open_emulator
from mcugen.runners.host import HostRunner
from mcugen.runners.runner import Build
from mcugen.store.export_folder import read_export
from mcugen.targets.cpus import CPUS
from mcugen.verify.check import Trial, run_checks
from mcugen.verify.compare import compare_outputs
from mcugen.verify.probes import probe_inputs
from tests import needs

SAMPLES = 16  # enough for every pair of buffer misalignments
CPU_NAMES = [name for name in CPUS if name != "cortex-m85"]  # which has the M55's C, and its emulator


def generate(graph, cpu="portable", optimize="speed", *, name="nerve", classes=(), **options):
    """The graph's C. `options` go to the backend: constant_time, ram_limit, flash_limit, stride."""
    model = (graph if isinstance(graph, Model) else Model(graph)).with_head(classes=classes)
    program = compile_model(model, Options(cpu=cpu, optimize=optimize, **options))
    files = {file: text.encode() for file, text in render_source(program, model, name).items()}
    return Code(name, files, model, program.plan)


def deciding(graph, stride=0):
    """The graph as a model, with a Decision fitted to noise if it may have one. Extremes are then unknown."""
    model, x = Model(graph), np.random.default_rng(0).normal(0, 1, (24, *graph.input_shape)).astype(np.float32)
    with np.errstate(all="ignore"):
        model = with_decision(replace(model, calibration=Samples(x)))
    events = EventRule(2, 1, 30) if stride else None
    return replace(model, calibration=None, decision=model.decision and replace(model.decision, events=events))


def decided(folder, x):
    """What the export's `decide` gives on the host for samples in natural units, as records."""
    code = Code.of(read_export(folder))
    with tempfile.TemporaryDirectory(prefix="mcugen-") as scratch:
        runner = open_runner(code, "host", Path(scratch), Build())
        calls = calls_of(code.interface.functions["decide"], quantize_input(code.graph, np.asarray(x)))
        return code.interface.result.records(runner.run(calls), has_words=True)


def open_runner(code, place, folder, build):
    """`place` is "host", "emulator" (the code's own CPU), or a CPU to emulate."""
    if place == "host":
        needs.program(build.compiler[0] if build.compiler else "gcc")
        return HostRunner(code, folder, build)
    cpu = emulated_cpu(code, None if place == "emulator" else place)
    needs.program(cpu.compiler)
    needs.program(cpu.emulation.program) if cpu.emulation.program else needs.package("unicorn")
    return open_emulator(code, folder, build, cpu)


def check(code, on=("host", "emulator"), build=None, inputs=None, trace=True):
    """A Check for each place."""
    inputs = probe_inputs(code.model, SAMPLES) if inputs is None else inputs
    with tempfile.TemporaryDirectory(prefix="mcugen-") as folder:
        runners = [open_runner(code, place, Path(folder, place), build or Build()) for place in on]
        return run_checks([Trial(runner, inputs, len(inputs), trace) for runner in runners])


def assert_code_exact(code, on=("host", "emulator"), build=None, inputs=None, trace=True):
    failures = [f"{each.place}: {each.failure}" for each in check(code, on, build, inputs, trace) if each.mismatches]
    kernels = ", ".join(f"{layer.name}: {layer.kernel}" for layer in code.plan.layers)
    assert not failures, "\n".join([*failures, f"kernels: {kernels}"])


def assert_exact(
    graph,
    cpu="portable",
    optimize="speed",
    level="-O2",
    on=("host", "emulator"),
    sanitize=False,
    inputs=None,
    *,
    flags=(),
    trace=True,
    **options,
):
    """Every public function of the graph's C equals the reference, in each place. Gives the Code, with its plan.

    `inputs` are stored integers (or floats), batch first; by default noise and extremes. Without `trace`, layers
    are compared only after a mismatch, which halves the builds.
    """
    code = generate(graph, cpu, optimize, **options)
    assert_code_exact(code, on, Build(level, extra=tuple(flags), sanitize=sanitize), inputs, trace)
    return code


@dataclass(frozen=True)
class Measurement:
    """Means over the inputs. On RV32, `cycles` are instructions."""

    cycles: int
    layers: dict[str, int]
    flash: int
    ram: int  # with the stack
    stack: int
    code: Code

    def __str__(self):
        lines = [
            f"{layer.name:20.20} {layer.kernel:32} {self.layers[layer.name]:>12,}"
            + (f" {self.layers[layer.name] / layer.macs:6.2f} per MAC" if layer.macs else "")
            for layer in self.code.plan.layers
        ]
        return "\n".join(
            [*lines, f"{self.cycles:,} cycles, flash {self.flash:,}, RAM {self.ram:,} ({self.stack} stack)"]
        )


def measure(graph, cpu, inputs=None, optimize="speed", level="-O2", *, worst=False, on="emulator", **options):
    """Cycles, flash and RAM of `nerve_calc`, whose outputs must be right. By default on one input of dense noise."""
    code = generate(graph, cpu, optimize, **options)
    inputs = probe_inputs(code.model, 1) if inputs is None else inputs
    build = Build(level, defines=("NERVE_WORST_CASE",) if worst else ())
    with tempfile.TemporaryDirectory(prefix="mcugen-") as folder:
        profile = open_runner(code, on, Path(folder), build).profile(inputs)
    findings = compare_outputs(code, inputs, profile.outputs)
    assert not findings.failures, str(findings.failures[0])
    by_layer = profile.cycles.sum(axis=0) // len(inputs)
    layers = {layer.name: int(cycles) for layer, cycles in zip(code.plan.layers, by_layer, strict=False)}
    cycles = int(profile.cycles.sum()) // len(inputs)
    return Measurement(cycles, layers, profile.flash, profile.static_ram + profile.stack, profile.stack, code)
