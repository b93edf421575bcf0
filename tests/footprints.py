"""Holds the flash and RAM that a plan states against a real link and a real stack."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mcugen.errors import McugenError
from mcugen.runners import avr
from mcugen.runners.runner import Build
from mcugen.targets.cpus import CPUS
from mcugen.verify.probes import probe_inputs
from mcugen.verify.stream import last_stride
from tests.random_graphs import random_case
from tests.random_streams import random_stream
from tests.support import deciding, generate, open_runner

LEVELS = ("-O2", "-Os")


class Margin(NamedTuple):
    flash_ratio: float  # stated over real
    spare_ram: int
    what: str


def margins(code, place="emulator", chip=None):
    """One for each level. `chip` is an AVR's."""
    code = code.on(CPUS.get(place, code.plan.target))
    sample, plan = probe_inputs(code.model, 1), code.plan
    kernels = ", ".join(layer.kernel for layer in plan.layers)
    for level in LEVELS:
        with tempfile.TemporaryDirectory(prefix="mcugen-") as folder:
            runner = open_runner(code, place, Path(folder), Build(level))
            real = avr.measure_footprint(code, sample[0], [level], chip) if chip else runner.footprint(sample[0])
            if code.plan.stream and not chip:
                pushed = runner.profile_push(*last_stride(code, sample)[1:])
                real, stream = replace(real, stack=max(real.stack, pushed.stack)), code.plan.stream
                what = f"push on {runner.platform} at {level}, flash {pushed.flash}, stack {pushed.stack}: {kernels}"
                yield Margin(stream.flash / pushed.flash, stream.ram - pushed.static_ram - pushed.stack, what)
        what = f"{code.graph.precision} on {chip or runner.platform} at {level}, {real}: {kernels}"
        yield Margin(plan.flash / real.flash, plan.ram - real.ram, what)


def random_margins(choose, cpu):
    """Of a random graph, with or without class names. Portable code goes to a random CPU, and AVR code to a chip."""
    case = random_case(choose, choose.choice(["int8", "int8", "int16", "float32"]), cpu)
    outputs = case.graph.size(case.graph.outputs[0].tensor)
    classes = tuple("c" * choose.randint(1, 20) + str(index) for index in range(outputs)) if 1 < outputs < 30 else ()
    place = cpu if CPUS[cpu].is_tuned else choose.choice([name for name in CPUS if CPUS[name].is_tuned])
    chip = choose.choice(list(avr.CHIPS)) if CPUS[place].isa == "avr" else None
    limits = {"ram_limit": 40_000, "flash_limit": 200_000} if case.roomy else {}
    if chip and place == cpu:
        limits = dict(zip(("flash_limit", "ram_limit"), avr.CHIPS[chip], strict=True))
    try:
        model = deciding(case.graph) if choose.random() < 0.5 else case.graph
        code = generate(model, cpu, case.optimize, constant_time=case.constant_time, classes=classes, **limits)
    except McugenError as error:
        assert "over the limit" in str(error)
        return []
    return list(margins(code, place, chip))


def stream_margins(choose, cpu):
    """Of a random model with `push`."""
    graph, stride = random_stream(choose, choose.choice(["int8", "int8", "int16", "float32"]))
    place = cpu if CPUS[cpu].is_tuned else choose.choice([name for name in CPUS if CPUS[name].is_tuned])
    return list(
        margins(generate(deciding(graph, stride), cpu, choose.choice(["speed", "memory"]), stride=stride), place)
    )
