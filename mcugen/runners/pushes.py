"""Readings as calls of `push`, and its results as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcugen.backend.interface import Interface
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import join_rows
from mcugen.runners.calls import Call


class Pushed(NamedTuple):
    """A row for each new result."""

    after: list[int]  # readings
    outputs: Array
    records: Array  # in the layout of NAME_result_t


def pushes(interface: Interface, readings: Array) -> list[Call]:
    """In blocks, but for each reading that should give a result, which goes alone: through `push`, if that is there."""
    assert interface.stream
    stream, block, single = interface.stream, interface.functions["push_block"], interface.functions.get("push")
    due = range(stream.signal.window, len(readings) + 1, stream.stride)
    ends = sorted({*range(0, len(readings), stream.block), *due, *(end - 1 for end in due), len(readings)})
    calls = []
    for part in np.split(readings.astype(stream.dtype), ends[1:-1]):
        if single and len(part) == 1:
            calls.append(Call(single, part.tobytes()))
        else:
            values = part.tobytes().ljust(block.parameters[0].bytes, b"\0")
            calls.append(Call(block, values + len(part).to_bytes(4, "little")))
    return calls


def steps_of(call: Call) -> int:
    return int.from_bytes(call.arguments[-4:], "little") if call.function.name == "push_block" else 1


def read_pushed(interface: Interface, calls: Sequence[Call], replies: Sequence[bytes], has_words: bool) -> Pushed:
    """`has_words`: whether the CPU that replied has a 32-bit `int`."""
    ends = np.cumsum(list(map(steps_of, calls))).tolist()
    new = [(end, reply) for end, reply in zip(ends, replies, strict=True) if any(reply[-4:])]
    records = interface.result.records((reply for _, reply in new), has_words)
    outputs = join_rows([np.array(records[port.name]) for port in interface.outputs]) if new else np.zeros((0, 0))
    return Pushed([end for end, _ in new], outputs, records)
