"""A Program as NAME.c and NAME.h."""

import re
import sys

from mcugen.backend import Program
from mcugen.backend.interface import Interface
from mcugen.emit.api import Api
from mcugen.emit.driver import Driver
from mcugen.emit.environment import folded, render
from mcugen.emit.layers import render_layers
from mcugen.emit.stream import named_segments
from mcugen.errors import UsageError
from mcugen.ir.model import Model

LONGEST_NAME = 40


def check_name(name: str) -> None:
    if not re.fullmatch(rf"(?!layer\d)[A-Za-z]\w{{0,{LONGEST_NAME - 1}}}", name, re.ASCII) or "__" in f"{name}_":
        suggestion = "_".join(re.findall(r"[A-Za-z][A-Za-z0-9]*", re.sub(r"^layer\d", "", name)))[:LONGEST_NAME]
        raise UsageError(
            f"{name!r} cannot be a C name: use up to {LONGEST_NAME} letters, digits and single underscores, "
            f"a letter first, such as {suggestion.rstrip('_') or 'nerve'!r}"
        )
    if sys.platform == "win32" and re.fullmatch(r"(?i)con|prn|aux|nul|com\d|lpt\d", name):
        raise UsageError(f"on Windows, {name}.c names a device and not a file: choose another --name")


def render_source(program: Program, model: Model, name: str) -> dict[str, str]:
    check_name(name)
    main, fallback = _context(program, model, name), program.fallback and _context(program.fallback, model, name)
    bodies = [render("program.c.j2", **context) for context in (main, fallback) if context]
    return {
        f"{name}.c": folded(render("model.c.j2", bodies=bodies, **main)),
        f"{name}.h": render("model.h.j2", fallback=fallback and fallback["interface"], **main),
    }


def _context(program: Program, model: Model, name: str) -> dict[str, object]:
    interface = Interface.of(model, name, program.plan)
    driver = Driver.of(program, [port.name for port in interface.ports])
    segments, own = named_segments(program, interface, driver), program.stream.programs if program.stream else ()
    programs, drivers = [program, *own], [driver, *(segment.driver for segment in segments[: len(own)])]
    shared = {
        "name": name,
        "NAME": name.upper(),
        "target": program.options.target,
        "rings": {storage: rows for each in programs for storage, rows in (each.rings | each.state_rings).items()},
    }
    calls = [[call for block in each.blocks for call in block.calls] for each in drivers]
    calls[0] += filter(None, [driver.decision])
    code = render_layers(programs, calls, shared)
    api = Api(model, interface, driver, program.lowered.scores)
    whole = shared | {"program": program, "model": model, "driver": driver, "interface": interface, "api": api}
    whole |= {"programs": programs, "drivers": drivers, "segments": segments}
    return whole | {"code": code}
