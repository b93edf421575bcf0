"""The C of a Program's layers, with the routines and the prelude that they declare."""

import collections
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mcugen.backend import Program
from mcugen.backend.program import repeated_constants
from mcugen.backend.step import Routine, Step
from mcugen.emit.driver import LayerCall
from mcugen.emit.environment import render
from mcugen.emit.index import Remainder
from mcugen.targets.cost import Work

OWN = "own"  # in a shared body, the prefix of the constants that its caller gives
FORWARDING, MOST_FORWARDING = Work(call=1), 0.01  # to a shared body; the share of a layer's time that it may take


@dataclass(frozen=True)
class LayerCode:
    prelude: str
    routines: list[str]
    layers: list[str]


def render_layers(
    programs: Sequence[Program], calls: Sequence[Sequence[LayerCall]], context: dict[str, object]
) -> LayerCode:
    """The programs share routines and constants, but no function. `calls` has those of each."""
    steps = [step for program in programs for step in program.all_steps]
    symbols = _symbols(routine for step in steps for routine in step.routines)
    context = context | {"symbols": symbols, "repeated": repeated_constants(programs)}
    routines = [
        render(
            f"routines/{routine.name}.c.j2", routine=routine, symbol=symbol, **context, **routine.parameters.by_name()
        )
        for routine, symbol in symbols.items()
    ]
    helpers = {helper for step in steps for helper in step.prelude}
    rings = {"remainders": _remainders(programs), "has_state_rings": any(each.lowered.rings for each in programs)}
    prelude = render("prelude.c.j2", helpers=helpers, **rings, **context)
    return LayerCode(prelude, routines, [text for own in calls for text in _functions(own, context)])


def _symbols(uses: Iterable[Routine]) -> dict[Routine, str]:
    """In order of first use. Routines that would have one name are numbered."""
    names = {routine: routine.symbol or routine.name for routine in dict.fromkeys(uses)}
    alike, seen = collections.Counter(names.values()), collections.Counter[str]()
    for routine, name in names.items():
        seen[name] += 1
        names[routine] = f"{name}_v{seen[name]}" if alike[name] > 1 else name
    return names


def _remainders(programs: Sequence[Program]) -> list[Remainder]:
    most_rows: dict[int, int] = {}
    for storage, ring in (each for program in programs for each in program.rings.items()):
        most_rows[ring] = max(most_rows.get(ring, 0), storage.size // storage.row_size)
    return [each for ring, rows in sorted(most_rows.items()) if not (each := Remainder(ring, rows)).is_mask]


def _functions(calls: Sequence[LayerCall], context: dict[str, object]) -> list[str]:
    """Layers that differ only in their constants share a body. Each keeps its own function, for profilers."""
    contexts = {call: context | {"step": call.step, "granule": call.granule} for call in calls}
    bodies = {
        call: render(f"kernels/{call.step.template}.c.j2", **contexts[call], **call.step.parameters.by_name())
        for call in calls
    }
    groups = collections.defaultdict(list)
    for call in filter(_may_share, calls):
        groups[_anonymous(call.step, bodies[call]), _signature(call), call.step.likeness].append(call)
    sharers: dict[LayerCall, list[Step]] = {}
    for (body, *_), group in groups.items():
        for call in group if len(group) > 1 else ():
            bodies[call], sharers[call] = body, [each.step for each in group]
    return [
        render("function.c.j2", body=bodies[call], sharers=sharers.get(call), OWN=OWN, **contexts[call])
        for call in calls
    ]


def _may_share(call: LayerCall) -> bool:
    step = call.step
    entries = -(-step.rows // call.granule) if call.granule else 1
    return step.may_share and entries * step.job.target.cycles(FORWARDING) < MOST_FORWARDING * step.cycles


def _anonymous(step: Step, text: str) -> str:
    return re.sub(rf"\b{step.job.symbol}_", f"{OWN}_", text)


def _signature(call: LayerCall) -> tuple[object, ...]:
    step = call.step
    tensors = (view.storage for view in (*step.stage.inputs, *step.stage.outputs))
    named = ((_anonymous(step, part.name), part.dtype) for part in (*step.scratch, *step.constants))
    return bool(call.granule), *((part.dtype, part.home == "flash") for part in tensors), *named
