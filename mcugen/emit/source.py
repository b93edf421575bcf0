"""A Program as NAME.c and NAME.h."""

import collections
import re

from mcugen.backend import Program
from mcugen.backend.step import Routine
from mcugen.emit.api import Api, header_notes
from mcugen.emit.driver import Driver
from mcugen.emit.environment import render
from mcugen.errors import UsageError
from mcugen.ir.model import Model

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
    symbols, driver = _routine_symbols(program), Driver.of(program)
    shared = {
        "name": name,
        "NAME": name.upper(),
        "target": program.options.target,
        "symbols": symbols,
        "rings": program.rings,
    }
    routines = [
        render(f"routines/{routine.name}.c.j2", symbol=symbol, **shared, **dict(routine.parameters))
        for routine, symbol in symbols.items()
    ]
    layers = [
        render(
            f"kernels/{call.step.template}.c.j2", step=call.step, granule=call.granule, **shared, **call.step.parameters
        )
        for block in driver.blocks
        for call in block.calls
    ]
    whole = shared | {"program": program, "model": model, "driver": driver, "api": Api.of(model)}
    return {
        f"{name}.c": render("model.c.j2", routines=routines, layers=layers, **whole),
        f"{name}.h": render("model.h.j2", notes=header_notes(model, name), **whole),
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
