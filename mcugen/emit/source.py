"""A Program as NAME.c and NAME.h."""

import collections
import re

from mcugen.backend import Program
from mcugen.backend.step import Routine
from mcugen.backend.storage import Storage
from mcugen.emit.environment import render
from mcugen.errors import UsageError
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array

LONGEST_NAME = 40
BUILT_IN = ("exp", "log", "tanh")  # routines whose names compilers know


def check_name(name: str) -> None:
    if not re.fullmatch(rf"(?!layer\d)[A-Za-z]\w{{0,{LONGEST_NAME - 1}}}", name, re.ASCII) or "__" in f"{name}_":
        suggestion = "_".join(re.findall(r"[A-Za-z][A-Za-z0-9]*", re.sub(r"^layer\d", "", name)))[:LONGEST_NAME]
        raise UsageError(
            f"{name!r} cannot be a C name: use up to {LONGEST_NAME} letters, digits and single underscores, "
            f"a letter first, such as {suggestion.rstrip('_') or 'nerve'!r}"
        )


def render_source(program: Program, model: Model, name: str) -> dict[str, str]:
    check_name(name)
    symbols = _routine_symbols(program)
    shared = {"name": name, "NAME": name.upper(), "target": program.options.target, "symbols": symbols}
    routines = [
        render(f"routines/{routine.name}.c.j2", symbol=symbol, **shared, **dict(routine.parameters))
        for routine, symbol in symbols.items()
    ]
    layers = [
        render(
            f"kernels/{step.template}.c.j2", step=step, granule=granule * bool(group.turns), **shared, **step.parameters
        )
        for group in program.groups
        for step, granule in zip(group.steps, group.granules, strict=True)
    ]
    whole = shared | {"program": program, "model": model, "graph": model.graph} | _scalings(model.graph)
    return {
        f"{name}.c": render("model.c.j2", routines=routines, layers=layers, **whole),
        f"{name}.h": render("model.h.j2", **whole),
    }


def _scalings(graph: Graph) -> dict[str, list[Storage]]:
    def constants(**arrays: Array) -> list[Storage]:
        return [Storage.constant(name, values.astype("float32")) for name, values in arrays.items()]

    inputs, outputs = graph.input_scaling, graph.output_scaling
    return {
        "scaling": constants(input_means=inputs.mean, input_gains=inputs.gain) if inputs else [],
        "units": constants(output_zero_points=outputs.zero_points, output_scales=outputs.scales) if outputs else [],
    }


def _routine_symbols(program: Program) -> dict[Routine, str]:
    """In order of first use. Variants of one routine are numbered."""
    routines = dict.fromkeys(routine for step in program.steps for routine in step.routines)
    variants = collections.Counter(routine.name for routine in routines)
    seen: collections.Counter[str] = collections.Counter()
    symbols = {}
    for routine in routines:
        seen[routine.name] += 1
        suffix = f"_{seen[routine.name]}" if variants[routine.name] > 1 else "_of" * (routine.name in BUILT_IN)
        symbols[routine] = routine.name + suffix
    return symbols
