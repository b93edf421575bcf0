"""The time and memory that `push` takes."""

from dataclasses import dataclass, replace
from typing import Self

from mcugen.errors import McugenError
from mcugen.ir.numerics import Array
from mcugen.runners.board import Connection
from mcugen.runners.calls import CodeFaultError
from mcugen.runners.code import Code
from mcugen.runners.runner import Emulator
from mcugen.targets.cost import Flash
from mcugen.verify.stream import first_fault, last_stride


@dataclass(frozen=True)
class PushCost:
    """The bytes are of a program that runs the model through `push` alone."""

    stride: int
    cycles: int  # for all the readings of one stride, and so for one result
    cycles_per_second: int | None  # where the readings' rate is known
    flash: int
    ram: int  # with the stack

    def taking(self, cycles: int, code: Code) -> Self:
        rate = code.model.reading.rate_hz
        return replace(self, cycles=cycles, cycles_per_second=round(cycles * rate / self.stride) if rate else None)


def emulated_push(runner: Emulator, inputs: Array, flash: Flash | None) -> tuple[PushCost, int]:
    """With its stack."""
    code, (readings, calls, first) = runner.code, last_stride(runner.code, inputs)
    try:
        profile = runner.profile_push(calls, first)
        fault = first_fault(code, runner, readings, calls, profile.replies)
    except CodeFaultError as error:
        fault = str(error)
    if fault:
        raise McugenError(f"on the {runner.platform}, {code.name}_push {fault}: run `mcugen verify`")
    assert code.plan.stream
    cost = PushCost(code.plan.stream.stride, 0, None, profile.flash, profile.static_ram + profile.stack)
    return cost.taking(profile.cycles + (profile.waits.get(flash, 0) if flash else 0), code), profile.stack


def cycles_on_board(code: Code, inputs: Array, connection: Connection) -> int:
    """For one result; 0 where time means nothing."""
    readings, calls, first = last_stride(code, inputs)
    if first_fault(code, connection, readings, calls, connection.run(calls)):
        raise McugenError("the board and Python differ: `mcugen verify --on board` says how")
    counts, connection.cycles = connection.cycles[first : len(calls)], []
    return sum(counts)
